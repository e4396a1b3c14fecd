//! One quota's running totals.

use std::collections::HashMap;
use std::sync::Arc;

use kquota_evaluators::{Epoch, Quota, ResourceList, Version};
use smol_str::SmolStr;

/// A valid quota with its totals.
pub struct Tracked {
    pub(super) quota: Arc<Quota>,
    pub(super) used: ResourceList,
    pub(super) members: HashMap<SmolStr, Member>,
    pub(super) epoch: Epoch,
    pub(super) quota_version: Version,
    pub(super) namespaces_version: Version,
}

pub(super) struct Member {
    pub joined: Epoch,
    pub used: ResourceList,
}

impl Tracked {
    pub fn quota(&self) -> &Arc<Quota> {
        &self.quota
    }

    /// The total of the cached objects. It is the usage only of kinds that are synced.
    pub fn used(&self) -> &ResourceList {
        &self.used
    }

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

    pub fn namespace_count(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn namespaces(&self) -> impl Iterator<Item = (&SmolStr, &ResourceList)> {
        self.members.iter().map(|(name, member)| (name, &member.used))
    }

    pub(crate) fn joined_after(&self, epoch: Option<Epoch>) -> Vec<SmolStr> {
        self.members.iter().filter(|(_, member)| Some(member.joined) > epoch).map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn adjust(&mut self, namespace: &str, before: &ResourceList, after: &ResourceList) {
        for total in self.members.get_mut(namespace).map(|member| &mut member.used).into_iter().chain([&mut self.used])
        {
            total.add(after);
            total.subtract(before);
        }
    }
}
