//! Keeps the footprint of a large object small.
//!
//! A tenant can give an object a megabyte of labels, or of extended resources. Only those that some
//! quota names can change a charge, so the others need not be kept.

use std::collections::BTreeSet;

use crate::{Footprint, Limit, Quota, ResourceName};

/// An object with no more labels than this, and no more amounts, is kept whole.
const MOST_KEPT: usize = 64;

/// The label keys and the resource names that are kept of a large object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Abridgement {
    label_keys: BTreeSet<String>,
    resources: BTreeSet<ResourceName>,
}

impl Abridgement {
    /// Keeps all that a charge to this quota depends on, too.
    pub fn keep_for(&mut self, quota: &Quota) {
        let keys = quota.object_selector().keys();
        self.label_keys.extend(keys.map(Into::into));
        let names = quota.limits().iter().map(|limit| limit.canonical.clone());
        self.resources.extend(names);
    }

    /// Whether an object is too large to be kept whole.
    pub fn is_needed_for(object: &Footprint) -> bool {
        object.labels.iter().nth(MOST_KEPT).is_some()
            || object.cost.amounts.names().nth(MOST_KEPT).is_some()
    }

    /// Drops all else from an object.
    pub fn apply(&self, object: &mut Footprint) {
        let labels = object.labels.iter();
        let labels = labels.filter(|(key, _)| self.label_keys.contains(*key));
        object.labels = labels.collect();
        // A new list, since the old one would keep its capacity.
        let amounts = object.cost.amounts.iter();
        let amounts = amounts.filter(|(name, _)| self.resources.contains(name));
        let amounts = amounts.map(|(name, amount)| (name.clone(), amount));
        object.cost.amounts = amounts.collect();
    }

    /// Whether an abridged object is charged under this limit as the whole one would be.
    pub fn serves(&self, quota: &Quota, limit: &Limit) -> bool {
        let mut keys = quota.object_selector().keys();
        self.resources.contains(&limit.canonical) && keys.all(|key| self.label_keys.contains(key))
    }
}
