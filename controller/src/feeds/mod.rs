//! The tasks that write to the cache, one for each watch.

mod kinds;
mod objects;
mod policy;

pub use kinds::{follow_limited_kinds, release_overdue_pods};
pub use policy::{follow_namespaces, follow_quotas};

use serde_json::value::RawValue;

use crate::Meta;

/// An object whose metadata cannot be read is passed over, and the watch goes on.
fn readable(object: &RawValue) -> Option<Meta> {
    let warn = |_: &_| tracing::warn!("passed over an object whose metadata is malformed");
    Meta::of(object).inspect_err(warn).ok()
}
