//! The grants of the input and of the cluster, and the limits that they put in force.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::{Grant, GrantPhase, InvalidGrant, Quota, RecordedGrant, Schedule};

use super::{Environment, WrittenQuota};
use crate::Options;
use crate::input::{Baseline, Body, Input, Manifest};

#[derive(Default)]
pub(crate) struct Grants<'a> {
    /// By the name of the ClusterQuota, whether or not that has any.
    by_quota: BTreeMap<&'a str, QuotaGrants<'a>>,
    /// The grants that do not count, each with the manifest at fault.
    pub invalid: Vec<(&'a Manifest, &'a Grant, InvalidGrant)>,
}

/// The valid grants of one ClusterQuota.
pub(crate) struct QuotaGrants<'a> {
    /// Those that have not ended yet.
    pub scheduled: Vec<&'a Grant>,
    /// Those of them that a file gives, each with its manifest.
    pub given: Vec<(&'a Manifest, &'a Grant)>,
    /// What is left of those that are draining in a live cluster.
    draining: Vec<Grant>,
    /// The quota at the time that is judged.
    pub in_force: Quota,
}

impl<'a> Grants<'a> {
    pub(crate) fn new(
        input: &'a Input,
        baseline: &'a Baseline,
        environment: &Environment<'a>,
        options: &Options,
    ) -> Self {
        // Of two grants with one name, the later counts.
        let mut given = IndexMap::new();
        for manifest in baseline.manifests().into_iter().chain(&input.manifests) {
            if let Body::Grant { quota, grant } = &manifest.body {
                given.insert(&manifest.id.name, (quota.as_str(), (manifest, &**grant)));
            }
        }
        let mut by_quota = BTreeMap::<_, Vec<_>>::new();
        for (quota, grant) in given.into_values() {
            by_quota.entry(quota).or_default().push(grant);
        }

        let mut grants = Self::default();
        let written = environment.quotas.values();
        for written in written.filter(|written| written.is_cluster_quota()) {
            let name = written.manifest.id.name.as_str();
            let given = by_quota.remove(name).unwrap_or_default();
            let of_quota = grants.judge(written, baseline, given, options);
            grants.by_quota.insert(name, of_quota);
        }
        for (quota, given) in by_quota {
            let unknown =
                |(manifest, grant)| (manifest, grant, InvalidGrant::UnknownQuota(quota.into()));
            grants.invalid.extend(given.into_iter().map(unknown));
        }
        grants
    }

    /// Judges the `given` grants of one quota beside those that a live cluster has.
    fn judge(
        &mut self,
        written: &WrittenQuota<'a>,
        baseline: &Baseline,
        given: Vec<(&'a Manifest, &'a Grant)>,
        options: &Options,
    ) -> QuotaGrants<'a> {
        // A file can have a status too, but only a cluster's is in force.
        let stored = baseline.snapshot().and(written.earlier);
        let record = stored.map_or(&[][..], |stored| &stored.grants);
        let is_replaced = |name: &str| given.iter().any(|(_, grant)| grant.name == name);
        let recorded = record
            .iter()
            .filter(|it| it.phase.is_scheduled() && !is_replaced(&it.grant.name));
        // It is the quota that is at fault if a stored grant stops being valid.
        let mut all: Vec<_> = recorded.map(|it| (written.manifest, &it.grant)).collect();

        let from = options.now.min(options.judged_time());
        all.retain(|(_, grant)| grant.ends() > from);
        let recorded = all.len();
        for (manifest, grant) in given {
            if grant.ends() > from {
                all.push((manifest, grant));
            } else {
                let why = InvalidGrant::AlreadyEnded(grant.ends());
                self.invalid.push((manifest, grant, why));
            }
        }

        let own = &written.body.quota;
        let grants: Vec<_> = all.iter().map(|(_, grant)| *grant).collect();
        let (recorded, new) = grants.split_at(recorded);
        let results = Schedule::judge(own, recorded, new, from);
        let draining = record.iter().filter(|it| it.phase == GrantPhase::Draining);
        let mut grants = QuotaGrants {
            scheduled: Vec::new(),
            given: Vec::new(),
            draining: draining.map(left_to_drain).collect(),
            in_force: own.clone(),
        };
        for ((manifest, grant), result) in all.into_iter().zip(results) {
            match result {
                Ok(()) => {
                    grants.scheduled.push(grant);
                    if matches!(manifest.body, Body::Grant { .. }) {
                        grants.given.push((manifest, grant));
                    }
                }
                Err(why) => self.invalid.push((manifest, grant, why)),
            }
        }
        grants.in_force = grants.limits_at(options.judged_time());
        grants
    }

    /// `None` unless it is a ClusterQuota.
    pub(crate) fn of(&self, written: &WrittenQuota) -> Option<&QuotaGrants<'a>> {
        if !written.is_cluster_quota() {
            return None;
        }
        self.by_quota.get(written.manifest.id.name.as_str())
    }
}

impl QuotaGrants<'_> {
    /// The quota with the grants that are in force at some time.
    pub(crate) fn limits_at(&self, time: Timestamp) -> Quota {
        let scheduled = self.scheduled.iter().map(|it| (*it, it.phase_at(time)));
        let draining = self.draining.iter().map(|it| (it, GrantPhase::Draining));
        self.in_force.with_grants(scheduled.chain(draining))
    }

    /// The names of all its grants.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let all = self.scheduled.iter().copied().chain(&self.draining);
        all.map(|grant| grant.name.as_str())
    }
}

fn left_to_drain(entry: &RecordedGrant) -> Grant {
    let mut grant = entry.grant.clone();
    grant.hard = entry.excess.clone().unwrap_or(grant.hard);
    grant
}
