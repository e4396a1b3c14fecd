//! What the cache can tell of a quota that is not stored yet.

use kquota_evaluators::{GroupResource, Member, Quota, ResourceList};
use smol_str::SmolStr;

use super::Cache;

impl Cache {
    /// The namespaces that a quota would cover, each with its member.
    pub fn namespaces_under(&self, quota: &Quota) -> Vec<(SmolStr, Member)> {
        let all = self.namespaces.iter();
        let covered = all.filter(|(name, known)| quota.covers_namespace(name, &known.labels));
        covered
            .map(|(name, known)| (name.clone(), quota.member_of(&known.labels)))
            .collect()
    }

    /// What one namespace's objects of a kind would use of a quota. `None` unless they are being
    /// counted, with all that their charge depends on.
    pub fn usage_under(
        &self,
        quota: &Quota,
        resource: &GroupResource,
        namespace: &str,
    ) -> Option<ResourceList> {
        let mut limits = quota
            .limits()
            .iter()
            .filter(|limit| limit.resource == *resource);
        let is_observed = limits.all(|limit| self.unsynced(quota, limit).is_none());
        is_observed.then(|| self.count_resource(quota, resource, namespace).used)
    }
}
