//! What the watchers have in common.

use kquota_client::Collection;
use kquota_evaluators::GroupResource;
use kquota_evaluators::stored::Meta;
use serde_json::value::RawValue;

/// The metadata of the CRD of a kind.
pub(super) fn definition_of(resource: &GroupResource) -> Collection {
    Collection::definition_of(resource).metadata_only(true)
}

/// An object whose metadata cannot be read is passed over, and the watch goes on.
pub(super) fn readable(object: &RawValue) -> Option<Meta> {
    let warn = |_: &_| tracing::warn!("passed over an object whose metadata is malformed");
    Meta::of(object).inspect_err(warn).ok()
}
