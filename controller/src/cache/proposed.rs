//! What the cache can tell of a quota that is not stored yet.

use std::sync::Arc;

use kquota_evaluators::{GroupResource, Member, Meter, Quota, QuotaKind, ResourceList};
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

    /// The first so many ClusterQuotas that name a Meter, each as it is and as it would be with these terms.
    pub fn quotas_with(&self, meter: &Arc<Meter>, most: usize) -> Vec<(Arc<Quota>, Quota)> {
        let names_it = |quota: &Quota| {
            quota
                .meter_names()
                .any(|it| Some(it) == meter.name().meter())
        };
        let all = self
            .all_tracked()
            .map(|(uid, tracked)| (tracked.quota(), uid));
        let mut naming: Vec<_> = all
            .filter(|(quota, _)| quota.name().kind == QuotaKind::ClusterQuota && names_it(quota))
            .collect();
        naming.sort_by_key(|(quota, _)| quota.name());
        let with_edit = |(quota, uid): (&Arc<Quota>, _)| {
            let meters: Vec<_> = quota.meters().chain([meter]).cloned().collect();
            let edited = quota.with_meters(&meters, self.context.version);
            Some((
                quota.clone(),
                edited.with_record(&self.quota_object(uid)?.status.grants),
            ))
        };
        naming
            .into_iter()
            .take(most)
            .filter_map(with_edit)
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
