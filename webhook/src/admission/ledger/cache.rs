//! The controller's cache, as the ledger's state machine sees it.

#![cfg_attr(
    not(feature = "simulation"),
    expect(unreachable_pub, reason = "public for the simulation")
)]

use kquota_controller::{Cache, Notice};
use kquota_evaluators::{
    Baseline, Epoch, GroupResource, Member, ObjectKey, Owner, Quota, ResourceList, Uid, Version,
};
use kquota_ledger::{CachedQuota, CachedShares, Event};

use kquota_controller::ResourceQuotas;

/// What the state machine is told of a change to the cache.
pub fn event_of(notice: Notice) -> Event {
    match notice {
        Notice::Object { key, uid, version } => Event::Observed {
            object: key,
            uid,
            version,
        },
        Notice::Resynced => Event::Resynced,
        Notice::QuotaChanged(quota) => Event::QuotaChanged(quota),
    }
}

/// The cache at one instant, with the ResourceQuotas that Kubernetes enforces.
pub struct ReplicaCache<'a>(pub &'a Cache, pub &'a ResourceQuotas);

impl kquota_ledger::Cache for ReplicaCache<'_> {
    fn quota(&self, quota: &Uid) -> Option<CachedQuota<'_>> {
        let tracked = self.0.quota(quota)?;
        Some(CachedQuota {
            quota: tracked.quota(),
            occupancy: tracked.occupancy(),
            epoch: tracked.epoch(),
            latest_epoch: tracked.latest_epoch(),
            quota_version: tracked.quota_version(),
            namespaces_version: tracked.namespaces_version(),
            spans_namespaces: tracked.namespace_count() > 1,
            shares: tracked.quota().shares().map(|_| CachedShares {
                generation: tracked.generation(),
                floors_revision: tracked.floors_revision(),
                relabelled_version: tracked.relabelled_version(),
                floors_fitted_lately: tracked.floors_fitted_lately(),
            }),
        })
    }

    fn epoch_in(&self, quota: &Uid, namespace: &str) -> Option<Epoch> {
        self.0.quota(quota)?.epoch_in(namespace)
    }

    fn member_of(&self, quota: &Uid, namespace: &str) -> &Member {
        let tracked = self.0.quota(quota);
        tracked.map_or(Member::unlabelled(), |tracked| tracked.member_of(namespace))
    }

    fn baseline(&self, quota: &Uid, namespace: &str, workload: &Owner) -> Option<&Baseline> {
        self.0.quota(quota)?.baseline(namespace, workload)
    }

    fn quotas_of(&self, namespace: &str) -> &[Uid] {
        self.0.quotas_of(namespace)
    }

    fn progress(&self, resource: &GroupResource) -> Option<Version> {
        self.0.progress(resource)
    }

    fn stored(&self, object: &ObjectKey) -> Option<(&Uid, Version)> {
        self.0.stored(object)
    }

    fn in_tree_usage(&self, quota: &Quota) -> ResourceList {
        // The status has a watch of its own, which may not show yet what the ledger takes for
        // counted.
        let mut usage = ResourceList::default();
        let namespace = quota.name().namespace.as_deref().unwrap_or_default();
        for resource in quota.resources() {
            let counted = self.0.usage_under(quota, &resource, namespace);
            usage.add(&counted.unwrap_or_default());
        }
        usage.raise_to(&self.1.used(quota.name()).unwrap_or_default());
        usage
    }
}
