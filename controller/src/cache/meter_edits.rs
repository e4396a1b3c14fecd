//! Whether an edit of a Meter can be counted.
//!
//! A Meter that has been counted fails closed. So an edit that named a misspelt kind, or one that
//! kquota may not list, would stop every pod that the Meter charges. Such an edit is not recorded, and
//! the earlier terms stay in force.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kquota_api::RecordedMeter;
use kquota_evaluators::{FieldTerm, GroupResource, Limit, Quota};

use super::{Cache, Probe, Probed, SyncProblem};

impl Cache {
    /// The kinds that must be tried before the edits that are waiting can be recorded.
    pub(crate) fn kinds_to_probe(&self) -> BTreeSet<Probe> {
        let mut probes = BTreeSet::new();
        for (quota, stored) in self.counted_meters() {
            if let Some(edited) = self.edit_of(stored) {
                probes.extend(self.probes_for(quota, edited));
            }
        }
        probes
    }

    pub(crate) fn set_probed(&mut self, probed: Probed) {
        if self.probed != probed {
            self.probed = probed;
            self.change_meters(|_| {});
        }
    }

    /// A kind for which a quota could not count the `latest` terms of a Meter, with the reason.
    pub(crate) fn obstacle_to(
        &self,
        quota: &Quota,
        latest: &RecordedMeter,
    ) -> Option<(GroupResource, SyncProblem)> {
        self.probes_for(quota, latest)
            .into_iter()
            .find_map(|probe| {
                let (resource, term) = &probe;
                let problem = match (self.probed.get(&probe), term) {
                    (None, _) => SyncProblem::Listing,
                    (Some(Some(problem)), _) => problem.clone(),
                    (Some(None), Some(term)) if self.is_read_otherwise(term, &latest.name) => {
                        SyncProblem::OtherVersion
                    }
                    (Some(None), _) => return None,
                };
                Some((resource.clone(), problem))
            })
    }

    fn probes_for(&self, quota: &Quota, latest: &RecordedMeter) -> Vec<Probe> {
        let edited = quota.with_meters(&RecordedMeter::to_meters([latest]), self.context.version);
        let limits = edited.limits().iter().filter(|it| it.meter().is_some());
        let probe = |limit: &Limit| (limit.resource.clone(), limit.field_terms().next().cloned());
        limits.map(probe).collect()
    }

    /// Whether another counted Meter than `own` is to read a term's kind at another version. A Meter
    /// goes by its edit if that can be counted, so those that share a kind move to a new version
    /// together, once all have been edited.
    fn is_read_otherwise(&self, term: &FieldTerm, own: &str) -> bool {
        let differs = |other: &Arc<FieldTerm>| {
            other.resource() == term.resource() && other.version() != term.version()
        };
        let others = self.counted_meters().filter(|(_, it)| it.name != own);
        let by_name: BTreeMap<_, _> = others.map(|it| (&it.1.name, it)).collect();
        by_name.into_values().any(|(quota, stored)| {
            let has_passed = |probe: &Probe| self.probed.get(probe) == Some(&None);
            let can_be_counted =
                |edited: &&_| self.probes_for(quota, edited).iter().all(has_passed);
            let next = self
                .edit_of(stored)
                .filter(can_be_counted)
                .unwrap_or(stored);
            next.to_meter()
                .is_ok_and(|it| it.field_terms().any(differs))
        })
    }

    /// Each quota's record of each Meter that it has counted.
    fn counted_meters(&self) -> impl Iterator<Item = (&Quota, &RecordedMeter)> {
        self.all_tracked().flat_map(|(uid, tracked)| {
            let record = self
                .quota_object(uid)
                .map_or(&[][..], |it| &it.status.meters);
            let counted = record.iter().filter(|stored| stored.was_counted);
            counted.map(|stored| (&**tracked.quota(), stored))
        })
    }

    /// The Meter as it now is, if that is later than a record of it.
    fn edit_of(&self, stored: &RecordedMeter) -> Option<&RecordedMeter> {
        let latest = self.meters().ok()?.get(&stored.name)?.as_ref().ok()?;
        (!stored.is_at_least(latest)).then_some(latest)
    }
}
