//! The reservation protocol that keeps any number of replicas from overrunning a quota.
//!
//! There is no I/O here. [`Event`]s and the time go into a [`ReservationManager`], and [`Action`]s
//! come out.
//!
//! - `protocol` has the rules that "never over" rests on, and imports nothing from the others.
//! - `prefetch` suggests how much room to take before any request asks for it.
//! - `throttle` makes a request wait, or turns it away, for the sake of other requests.
//! - `manager` queues the requests, and runs the other three for each quota. The two calls that
//!   it must make in time are marked "Never over".
//!
//! A mistake in `prefetch` or `throttle` can cost time or refuse what fits, but cannot overrun a
//! quota. Neither can change the protocol's state.

mod manager;
mod prefetch;
mod protocol;
mod throttle;

pub use manager::ReservationManager;
pub use protocol::cache::{Cache, CachedQuota, CachedShares};
pub use protocol::message::{
    Action, Charge, Event, Failure, InTreeCharge, ListScope, Request, RequestId, StoredLedger,
};
pub use protocol::outcome::{Cause, Holders, Outcome, RetryReason};
pub use protocol::replacements::workload_of_new_pod;
