//! One quota's running totals.

use std::collections::HashMap;
use std::sync::Arc;

use kquota_evaluators::{Epoch, Quota, ResourceList, Version};
use smol_str::SmolStr;

/// A valid quota with its totals.
pub struct Tracked {
    quota: Arc<Quota>,
    used: ResourceList,
    pub(super) members: HashMap<SmolStr, Member>,
    pub(super) epoch: Epoch,
    quota_version: Version,
    pub(super) namespaces_version: Version,
}

pub(super) struct Member {
    pub joined: Epoch,
    pub used: ResourceList,
}

impl Tracked {
    /// Before any namespace has joined it.
    pub(super) fn new(quota: Arc<Quota>, quota_version: Version, epoch: Epoch) -> Self {
        Self {
            quota,
            used: ResourceList::default(),
            members: HashMap::new(),
            epoch,
            quota_version,
            namespaces_version: Version(0),
        }
    }

    /// Its spec, as last seen.
    pub fn quota(&self) -> &Arc<Quota> {
        &self.quota
    }

    /// The total of the cached objects. It is the usage only of kinds that are synced.
    pub fn used(&self) -> &ResourceList {
        &self.used
    }

    /// The present state of its spec and its namespaces.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// A version of the quota object that has this spec.
    pub fn quota_version(&self) -> Version {
        self.quota_version
    }

    /// A namespace version by which all its namespaces had joined.
    pub fn namespaces_version(&self) -> Version {
        self.namespaces_version
    }

    /// How many namespaces it covers.
    pub fn namespace_count(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn namespaces(&self) -> impl Iterator<Item = (&SmolStr, &ResourceList)> {
        self.members
            .iter()
            .map(|(name, member)| (name, &member.used))
    }

    /// Moves the totals by the difference between two charges in one namespace.
    pub(super) fn adjust(&mut self, namespace: &str, before: &ResourceList, after: &ResourceList) {
        self.used.add(after);
        self.used.subtract(before);
        if let Some(member) = self.members.get_mut(namespace) {
            member.used.add(after);
            member.used.subtract(before);
        }
    }
}
