//! Tells a right that kquota has never had for a quota from one that it has lost.
//!
//! A limit on a resource that kquota may not list cannot be counted. If the limit has been counted
//! before, requests are refused, or else taking the right away would lift the limit. If it never
//! has, it is not in force yet: refusing would let one line in a quota stop every create of that
//! resource. The quota's status records which case it is, for all replicas and across restarts.

use std::collections::BTreeSet;
use std::sync::Arc;

use kquota_evaluators::{GroupResource, Limit, Quota, Uid};

use super::{Cache, SyncProblem, SyncState, TrackedQuota, Unsynced};

/// How many of a quota's kinds are intercepted ahead of their first list, such as a custom resource
/// whose CRD is to come. Each takes a rule in a configuration that all quotas share.
const MOST_AWAITED: usize = 16;

impl Cache {
    /// Whether a limit is not in force, for want of a right that kquota has never had for it.
    pub(crate) fn awaits_right(&self, uid: &Uid, limit: &Limit) -> bool {
        let Some(tracked) = self.quota(uid) else {
            return false;
        };
        let Some(unsynced) = self.unsynced(tracked.quota(), limit) else {
            return false;
        };
        matches!(unsynced.reason, SyncProblem::Forbidden(_))
            && !self.has_enforced(uid, tracked.quota(), limit)
    }

    /// Whether a limit is not in force for requests of some kind: it has never been counted, and
    /// cannot be until somebody changes a right, a CRD or a Meter.
    pub fn is_not_in_force(&self, uid: &Uid, limit: &Limit, asked: &GroupResource) -> bool {
        let Some(quota) = self.quota(uid).map(TrackedQuota::quota) else {
            return false;
        };
        let is_lasting = |unsynced: Unsynced| {
            // Never over: a request of a kind that was not served shows that its CRD has just come.
            let has_come =
                *unsynced.reason == SyncProblem::NotServed && unsynced.resource == *asked;
            let is_forbidden = matches!(unsynced.reason, SyncProblem::Forbidden(_));
            is_forbidden || (limit.meter().is_some() && unsynced.reason.is_lasting() && !has_come)
        };
        let mut of_name = quota.limits().iter().filter(|it| it.name == limit.name);
        of_name.any(|it| self.unsynced(quota, it).is_some_and(is_lasting))
            && !self.has_enforced(uid, quota, limit)
    }

    /// Every valid quota, with the kinds whose requests the API server must send to the webhook.
    pub fn resources_to_intercept(
        &self,
    ) -> impl Iterator<Item = (&Arc<Quota>, BTreeSet<GroupResource>)> {
        self.all_tracked().map(|(uid, tracked)| {
            let mut resources = BTreeSet::new();
            let mut awaited = BTreeSet::new();
            for limit in tracked.quota().limits() {
                if self.awaits_right(uid, limit) {
                    continue;
                }
                let is_synced = *self.sync_state(&limit.resource) == SyncState::Synced;
                if is_synced || self.has_enforced(uid, tracked.quota(), limit) {
                    resources.insert(limit.resource.clone());
                } else {
                    awaited.insert(limit.resource.clone());
                }
            }
            resources.extend(awaited.into_iter().take(MOST_AWAITED));
            (tracked.quota(), resources)
        })
    }

    /// Whether the status of any quota says that a kind has been watched for it.
    pub(crate) fn was_watched_for_any(&self, resource: &GroupResource) -> bool {
        let mut quotas = self.quotas.values();
        quotas.any(|object| object.status.watched_kinds.contains(resource))
    }

    fn has_enforced(&self, uid: &Uid, quota: &Quota, limit: &Limit) -> bool {
        self.quota_object(uid)
            .is_some_and(|object| object.status.has_enforced(quota, &limit.name))
    }
}
