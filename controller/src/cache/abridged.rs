//! Objects that are too large to keep whole.
//!
//! The cache keeps only those of their labels and amounts that some quota has named. When a quota
//! names another, their kind is listed again.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use kquota_evaluators::{Abridgement, GroupResource, Limit, Quota};
use smol_str::SmolStr;

use super::Cache;
use super::kind::Object;

/// How many objects of one kind each namespace has under each abridgement.
#[derive(Default)]
pub(super) struct AbridgedObjects(BTreeMap<(SmolStr, Arc<Abridgement>), usize>);

impl AbridgedObjects {
    pub(super) fn replace(
        &mut self,
        namespace: &SmolStr,
        old: Option<&Object>,
        new: Option<&Object>,
    ) {
        let key = |object: &Object| Some((namespace.clone(), object.abridgement.clone()?));
        if let Some(key) = new.and_then(key) {
            *self.0.entry(key).or_default() += 1;
        }
        if let Some(key) = old.and_then(key)
            && let Entry::Occupied(mut count) = self.0.entry(key)
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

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

    /// Whether any object of a kind was.
    pub(crate) fn has_outdated_objects(&self, kind: &GroupResource) -> bool {
        self.abridged(kind)
            .any(|(_, kept)| *kept != self.abridgement)
    }

    /// Never over: whether an object in the quota's namespaces may be charged too little under a
    /// limit, because the cache has dropped a label or an amount that the limit depends on.
    pub(super) fn has_dropped_part_of(&self, quota: &Quota, limit: &Limit) -> bool {
        let is_covered = |namespace: &str| {
            let labels = self.labels_of(namespace);
            labels.is_none_or(|labels| quota.covers_namespace(namespace, labels))
        };
        let mut abridged = self.abridged(&limit.kind);
        abridged.any(|(namespace, kept)| !kept.serves(quota, limit) && is_covered(namespace))
    }

    fn abridged(&self, kind: &GroupResource) -> impl Iterator<Item = &(SmolStr, Arc<Abridgement>)> {
        let objects = self.kinds.get(kind).into_iter();
        objects.flat_map(|objects| objects.abridged.0.keys())
    }
}
