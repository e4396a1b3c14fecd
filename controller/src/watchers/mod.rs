//! The tasks that write to the cache, one for each watch.
//!
//! Each has a watcher, which turns the steps of a list-watch into changes to the cache, and makes
//! no calls itself.

mod kinds;
mod metadata;
mod namespaces;
mod objects;
mod quotas;
#[cfg(any(test, feature = "simulation"))]
mod replay;

pub(crate) use kinds::{follow_limited_kinds, release_overdue_pods};
pub(crate) use namespaces::follow_namespaces;
pub(crate) use quotas::follow_quotas;
#[cfg(any(test, feature = "simulation"))]
pub use replay::Replay;
