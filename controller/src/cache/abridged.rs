//! Objects that are too large to keep whole.
//!
//! The cache keeps only the parts of them that some quota has needed. When a quota that covers such
//! an object needs another part, their kind is listed again.

use std::sync::Arc;

use kquota_evaluators::{Abridgement, GroupResource, Limit, Quota};
use smol_str::SmolStr;

use super::Cache;
use super::kind::Object;

impl Cache {
    /// What to keep of a large object now. It only grows.
    pub(crate) fn abridgement(&self) -> &Arc<Abridgement> {
        &self.abridgement
    }

    /// Whether an object was abridged before some quota named more.
    pub(crate) fn is_outdated(&self, object: &Object) -> bool {
        let kept = object.abridgement.as_ref();
        kept.is_some_and(|kept| *kept != self.abridgement)
    }

    /// Whether any object was, of any kind.
    pub(super) fn has_outdated_objects(&self) -> bool {
        let mut abridged = self.kinds.values().flat_map(|kind| kind.abridged.iter());
        abridged.any(|(kept, _)| *kept != self.abridgement)
    }

    /// Whether some quota needs what only a new list of a kind can show.
    pub(crate) fn needs_dropped_parts(&self, kind: &GroupResource) -> bool {
        let is_needed_by = |quota: &Arc<Quota>| {
            let mut limits = quota.limits().iter();
            limits.any(|limit| limit.kind == *kind && self.has_dropped_part_of(quota, limit))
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
        let objects = self.kinds.get(&limit.kind).into_iter();
        let abridged = objects.flat_map(|objects| objects.abridged.iter());
        let lacking = abridged.filter(|(kept, _)| !kept.serves(quota, limit));
        lacking
            .flat_map(|(_, namespaces)| namespaces)
            .any(is_covered)
    }
}
