//! Keeps the footprint of a large object small.
//!
//! A tenant can give an object a megabyte of labels, or of extended resources. Only those that some
//! quota names can change a charge, so the others need not be kept.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use crate::cost::footprint::Traits;
use crate::cost::placement::Constraints;
use crate::{Footprint, GroupResource, Limit, Quota, ResourceName};

/// A footprint of up to about this size is kept whole. An ordinary pod's is a quarter of it.
const MOST_BYTES: usize = 8 << 10;

/// What is kept of a large object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeptFields {
    label_keys: BTreeSet<String>,
    /// Of those that a tenant can make up. All others are kept too.
    pod_resources: BTreeSet<ResourceName>,
    /// Whether what a pod asks of its node is kept. Only node pools go by that.
    has_constraints: bool,
}

impl KeptFields {
    /// Keeps all that a charge to this quota depends on, too.
    pub fn keep_for(&mut self, quota: &Quota) {
        let keys = quota.object_selector().keys();
        self.label_keys.extend(keys.map(Into::into));
        for limit in quota.limits() {
            let names = limit.counted.iter();
            let names = names.filter(|name| can_be_made_up(&limit.resource, name));
            self.pod_resources.extend(names.cloned());
        }
        self.has_constraints |= quota.node_pool().is_some();
    }

    /// Whether an object is too large to be kept whole.
    pub fn is_needed_for(object: &Footprint) -> bool {
        let mut size = Size::default();
        (&object.cost, &object.labels, &object.placement).hash(&mut size);
        size.0 > MOST_BYTES
    }

    /// Drops all else from an object.
    pub fn apply(&self, object: &mut Footprint) {
        let labels = object.labels.iter();
        let labels = labels.filter(|(key, _)| self.label_keys.contains(*key));
        object.labels = labels.collect();

        // A new list, since the old one would keep its capacity.
        let amounts = object.cost.amounts.iter();
        let amounts = amounts.filter(|(name, _)| self.keeps(object.cost.resource(), name));
        let amounts = amounts.map(|(name, amount)| (name.clone(), amount));
        object.cost.amounts = amounts.collect();

        if let Traits::Pod(pod) = &mut object.cost.traits
            && !self.has_constraints
        {
            pod.constraints = Constraints::default();
            object.placement.named = Vec::new();
        }
    }

    /// Whether a trimmed object is charged under this limit as the whole one would be.
    pub fn serves(&self, quota: &Quota, limit: &Limit) -> bool {
        let mut keys = quota.object_selector().keys();
        let mut names = limit.counted.iter();
        keys.all(|key| self.label_keys.contains(key))
            && names.all(|name| self.keeps(&limit.resource, name))
            && (self.has_constraints || quota.node_pool().is_none())
    }

    fn keeps(&self, resource: &GroupResource, name: &ResourceName) -> bool {
        !can_be_made_up(resource, name) || self.pod_resources.contains(name)
    }
}

/// Never over: only a pod can have any number of amounts. A claim's must all stay, since what it is
/// charged under other names is worked out from them later.
fn can_be_made_up(resource: &GroupResource, name: &ResourceName) -> bool {
    *resource == GroupResource::PODS && name.requested().is_some_and(|name| !name.is_compute())
}

/// Estimates the memory of a value from all that it gives to a hash, so that no field is left out.
#[derive(Default)]
struct Size(usize);

impl Hasher for Size {
    /// A string is two writes, and takes 24 bytes beside its letters.
    fn write(&mut self, bytes: &[u8]) {
        self.0 += bytes.len() + 12;
    }

    fn finish(&self) -> u64 {
        0
    }
}
