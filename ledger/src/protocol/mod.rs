//! The rules that "never over" rests on. `docs/guarantee.md` gives the argument with an example.
//!
//! A webhook admits an object before it is stored, and a watch shows the object later still. So a
//! replica first records the room in the quota's ledger, as its *hold*, by compare-and-swap. When
//! its watch shows the object, the replica takes the room out of its hold, and in the same write
//! raises the ledger's `seen` to the object's resource version.
//!
//! Each admitted object is therefore covered by a hold, or stored at a version up to `seen`, or can
//! no longer be stored. A cache that has reached `seen` counts every object of the second sort, so
//! its usage plus all holds is never less than what can be stored. A replica takes more room only
//! with such a cache, and only while that sum stays within the limits.
//!
//! A request that must wait for other replicas' room is noted in its replica's hold as a *want*.
//! Each write gives the hold a new *serial*, by which other replicas see that it is alive. In a quota
//! with shares, room is *tested* if it was taken under the present floors and members.
//!
//! Read `state` first, then `write`, `grow` and `draft`. A comment that starts with "Never over"
//! gives the reason for a condition that the argument needs.

mod allotments;
pub(crate) mod cache;
pub(crate) mod cached_ledger;
pub(crate) mod context;
pub(crate) mod draft;
pub(crate) mod grow;
mod lists;
pub(crate) mod members;
pub(crate) mod message;
pub(crate) mod outcome;
pub(crate) mod pending;
mod prefetched;
pub(crate) mod replacements;
pub(crate) mod reservations;
mod seen_checks;
pub(crate) mod state;
pub(crate) mod timing;
pub(crate) mod write;
mod writer;
