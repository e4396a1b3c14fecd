//! The cluster's Meters, from which the leader keeps each quota's record. No charge depends on them
//! until they are recorded.

use kquota_evaluators::{GroupResource, Quota, QuotaKind};

use super::{Cache, Meters, SyncProblem};

impl Cache {
    /// The Meters are watched only while some quota names one.
    pub(crate) fn needs_meters(&self) -> bool {
        self.quotas().any(|quota| names_meters(quota))
    }

    /// All Meters, or why they are not known.
    pub(crate) fn meters(&self) -> Result<&Meters, &SyncProblem> {
        let watch = self.lookups.get(&GroupResource::METERS);
        match watch.ok_or(&SyncProblem::Listing)?.sync_state.reason() {
            Some(problem) => Err(problem),
            None => Ok(&self.meters),
        }
    }

    pub(crate) fn change_meters(&mut self, change: impl FnOnce(&mut Meters)) {
        change(&mut self.meters);
        let concerned = self
            .tracked
            .iter()
            .filter(|(_, it)| names_meters(it.quota()));
        self.changes
            .status
            .extend(concerned.map(|(uid, _)| uid.clone()));
    }
}

fn names_meters(quota: &Quota) -> bool {
    quota.name().kind == QuotaKind::ClusterQuota && quota.meter_names().next().is_some()
}
