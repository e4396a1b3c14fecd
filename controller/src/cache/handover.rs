//! Hands baselines on: through a quota's status to a replica that starts, and across a recount.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kquota_api::WorkloadBaseline;
use kquota_evaluators::{Baseline, Owner, PublishedBaseline, Quota, Rule, Uid};
use smol_str::SmolStr;

use super::Cache;
use super::baselines::Replacing;

/// Some baselines by namespace and workload, with the spec that they were counted under.
pub(super) struct Handover {
    quota: Arc<Quota>,
    baselines: Vec<(SmolStr, Owner, PublishedBaseline)>,
}

impl Cache {
    /// The baselines of a quota that its stored pods do not show, in the order of their names.
    pub(crate) fn baselines_to_publish(&self, uid: &Uid) -> Vec<WorkloadBaseline> {
        let entry = |Replacing {
                         namespace,
                         workload,
                         baseline,
                         ..
                     }| {
            let published = Baseline::published(baseline);
            // One that was only presumed must not take the place of one that another replica knows.
            (published.is_known || !self.workloads.is_adopting()).then(|| WorkloadBaseline {
                namespace: SmolStr::to_string(namespace),
                workload: Owner::to_string(workload),
                amount: published.amount,
                pod: published.pod,
                kept_until: published.kept_until.map(Time),
            })
        };
        let tracked = self.quota(uid).into_iter();
        tracked
            .flat_map(|it| it.replacing())
            .filter_map(entry)
            .collect()
    }

    /// The baselines in some of a quota's namespaces, to be adopted once those are counted anew.
    pub(super) fn save_baselines(&self, uid: &Uid, namespaces: &[SmolStr]) -> Option<Handover> {
        let tracked = self.quota(uid)?;
        let mut baselines = Vec::new();
        for namespace in namespaces {
            let all = tracked
                .covered(namespace)
                .into_iter()
                .flat_map(|it| &it.baselines);
            for (workload, baseline) in all {
                baselines.push((namespace.clone(), workload.clone(), baseline.published()));
            }
        }
        let quota = tracked.quota().clone();
        Some(Handover { quota, baselines })
    }

    /// Takes over the baselines in a quota's status, if this replica has only just started.
    pub(super) fn adopt_published_baselines(&mut self, uid: &Uid) {
        let (Some(object), Some(tracked)) = (self.quotas.get(uid), self.quota(uid)) else {
            return;
        };
        if !self.workloads.is_adopting() {
            return;
        }
        let read = |entry: &WorkloadBaseline| {
            let published = PublishedBaseline {
                amount: entry.amount.clone(),
                pod: entry.pod.clone(),
                kept_until: entry.kept_until.as_ref().map(|until| until.0),
                is_known: true,
            };
            Some((
                entry.namespace.as_str().into(),
                Owner::parse(&entry.workload)?,
                published,
            ))
        };
        let handover = Handover {
            quota: tracked.quota().clone(),
            baselines: object
                .published_baselines()
                .iter()
                .filter_map(read)
                .collect(),
        };
        self.adopt_baselines(uid, Some(handover));
    }

    /// Takes over baselines, if they were counted from the pods that the quota counts now.
    pub(super) fn adopt_baselines(&mut self, uid: &Uid, handover: Option<Handover>) {
        let (Some(Handover { quota, baselines }), Some(tracked)) = (handover, self.quota(uid))
        else {
            return;
        };
        let counts_the_same = quota.selects_objects_like(tracked.quota());
        if !counts_the_same || !self.knows_baselines() || !Rule::AdoptBaselines.applies() {
            return;
        }
        let now = self.workloads.now;
        for (namespace, workload, published) in baselines {
            // The workload's own event may be yet to come, and the next status will say this again.
            if self.workloads.desired(&namespace, &workload) > 0 {
                self.change_baseline(uid, &namespace, &workload, |it| {
                    it.adopt(&published, &quota, now);
                });
            }
        }
    }
}
