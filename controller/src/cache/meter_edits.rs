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
        for (uid, tracked) in self.all_tracked() {
            let record = self
                .quota_object(uid)
                .map_or(&[][..], |it| &it.status.meters);
            for stored in record.iter().filter(|stored| stored.was_counted) {
                if let Some(latest) = self.latest_of(&stored.name)
                    && !stored.is_at_least(latest)
                {
                    probes.extend(self.probes_for(tracked.quota(), latest));
                }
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
                    (Some(None), Some(term)) if self.is_read_otherwise(term) => {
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

    /// Whether a counted Meter reads a term's kind at another version, and is not being edited to the
    /// term's. So Meters that share a kind move to a new version once all of them have been edited.
    fn is_read_otherwise(&self, term: &FieldTerm) -> bool {
        let differs = |other: &Arc<FieldTerm>| {
            other.resource() == term.resource() && other.version() != term.version()
        };
        let reads_otherwise = |meter: &RecordedMeter| {
            meter
                .to_meter()
                .is_ok_and(|it| it.field_terms().any(differs))
        };
        if !self.field_terms(term.resource()).iter().any(differs) {
            return false;
        }
        let records = self.quotas.values().flat_map(|it| &it.status.meters);
        let counted: BTreeMap<_, _> = records
            .filter(|it| it.was_counted)
            .map(|it| (&it.name, it))
            .collect();
        counted.into_values().any(|stored| {
            reads_otherwise(stored) && self.latest_of(&stored.name).is_none_or(reads_otherwise)
        })
    }

    fn latest_of(&self, name: &str) -> Option<&RecordedMeter> {
        self.meters().ok()?.get(name)?.as_ref().ok()
    }
}
