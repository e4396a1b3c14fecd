//! Objects that are too large to keep whole.
//!
//! The cache keeps only the parts of them that some quota has needed. When a quota that covers such
//! an object needs another part, their kind is listed again.

use std::sync::Arc;

use kquota_evaluators::{GroupResource, KeptFields, Limit, Quota};
use smol_str::SmolStr;

use super::Cache;
use super::resource::Object;

impl Cache {
    /// What to keep of a large object now. It only grows.
    pub(crate) fn kept_fields(&self) -> &Arc<KeptFields> {
        &self.kept_fields
    }

    /// Whether an object was trimmed before some quota came to need more of its fields.
    pub(crate) fn is_outdated(&self, object: &Object) -> bool {
        let kept = object.kept_fields.as_ref();
        kept.is_some_and(|kept| *kept != self.kept_fields)
    }

    /// Whether any object was, of any kind.
    pub(super) fn has_outdated_objects(&self) -> bool {
        let mut trimmed = self
            .resources
            .values()
            .flat_map(|resource| resource.trimmed.iter());
        trimmed.any(|(kept, _)| *kept != self.kept_fields)
    }

    /// Whether some quota needs what only a new list of a kind can show.
    pub(crate) fn needs_dropped_parts(&self, resource: &GroupResource) -> bool {
        let is_needed_by = |quota: &Arc<Quota>| {
            let mut limits = quota.limits().iter();
            limits
                .any(|limit| limit.resource == *resource && self.has_dropped_part_of(quota, limit))
        };
        self.has_outdated_objects() && self.quotas().any(is_needed_by)
    }

    /// Never over: whether an object in the quota's namespaces may be charged too little under a
    /// limit, because the cache has dropped a part of it that the limit depends on.
    pub(super) fn has_dropped_part_of(&self, quota: &Quota, limit: &Limit) -> bool {
        let is_covered = |namespace: &SmolStr| {
            let labels = self.labels_of(namespace);
            labels.is_none_or(|labels| quota.covers_namespace(namespace, labels))
        };
        let objects = self.resources.get(&limit.resource).into_iter();
        let trimmed = objects.flat_map(|objects| objects.trimmed.iter());
        let lacking = trimmed.filter(|(kept, _)| !kept.serves(quota, limit));
        lacking
            .flat_map(|(_, namespaces)| namespaces)
            .any(is_covered)
    }
}
