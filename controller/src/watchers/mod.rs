//! The tasks that write to the cache, one for each watch.
//!
//! Each has a watcher, which turns the steps of a list-watch into changes to the cache, and makes
//! no calls itself.

mod clock;
mod device_classes;
mod lookup;
mod metadata;
mod meter_edits;
mod meters;
mod namespaces;
mod nodes;
mod objects;
mod quotas;
#[cfg(any(test, feature = "simulation"))]
mod replay;
mod resources;
mod version;
mod workloads;

pub(crate) use clock::keep_time;
pub(crate) use lookup::follow_lookup;
pub(crate) use meter_edits::probe_edits;
pub(crate) use meters::StoredMeter;
pub(crate) use namespaces::{date_bindings, follow_namespaces};
pub(crate) use nodes::follow_nodes;
pub(crate) use quotas::{follow_in_tree_quotas, follow_quotas};
#[cfg(any(test, feature = "simulation"))]
pub use replay::Replay;
pub(crate) use resources::follow_resources;
pub(crate) use version::follow_version;
pub(crate) use workloads::follow_workloads;
