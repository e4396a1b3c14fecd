//! One workload's part in one quota, at rest and at each level.

use kquota_evaluators::{Footprint, ResourceList};
use kquota_model::{Controller, Rollout};

use super::results::Needed;
use crate::Level;
use crate::model::{Expansion, Pods, QuotaUsage, Record};

pub(super) struct Share {
    pub replicas: u64,
    /// As many as an autoscaler may give it.
    most_replicas: u64,
    /// What one new pod uses, with the claims that go with it.
    new_pod: ResourceList,
    /// The same, as large as a vertical autoscaler may make it.
    largest_pod: ResourceList,
    /// A StatefulSet's claims for one more replica.
    claims: ResourceList,
    /// What its pods use in the steady state.
    pub at_rest: ResourceList,
    pub rollout: Rollout,
    /// The ReplicaSet or the like that its next rollout adds.
    pub revision: ResourceList,
    /// Whether its pods are those of a CronJob's next run, and so none of the steady state.
    runs_later: bool,
}

impl Share {
    pub(super) fn new(
        quota: &QuotaUsage,
        expansion: &Expansion,
        pods: &Pods,
        record: &Record,
    ) -> Self {
        let with_claims =
            |pod: &Footprint| quota.share(expansion.pod_claims.objects().chain([pod]));
        let mut at_rest = ResourceList::default();
        let mut charged_pods = 0;
        for batch in record.pods() {
            let each = with_claims(&batch.object);
            at_rest.add(&each.times(batch.count));
            if !each.is_empty() {
                charged_pods += batch.count;
            }
        }
        // Only those of a DaemonSet's pods that are on the nodes of a pool take part in it.
        let is_partly_in_pool = pods.workload.controller() == Controller::DaemonSet
            && quota.quota.node_pool().is_some();
        let taking_part = |count: u64| {
            if is_partly_in_pool {
                count.min(charged_pods)
            } else {
                count
            }
        };
        let of_running = |pod: &Footprint| {
            let mut share = with_claims(pod);
            if is_partly_in_pool {
                share.raise_to(&quota.quota.share(&pod.cost, &pod.labels));
            }
            share
        };

        // A running pod may hold more than its template says, such as a sidecar, or less, such as
        // an older default.
        let mut new_pod = pods.pod.as_deref().map(with_claims).unwrap_or_default();
        let running_pod = record
            .latest()
            .map_or_else(|| new_pod.clone(), |(_, pod)| of_running(pod));
        new_pod.raise_to(&running_pod);

        let mut largest_pod = pods
            .largest_pod
            .as_deref()
            .map(with_claims)
            .unwrap_or_default();
        largest_pod.raise_to(&new_pod);

        let is_cron_job = pods.workload.controller() == Controller::CronJob;
        let replicas = if is_cron_job {
            record.replicas.unwrap_or(0)
        } else {
            taking_part(record.running())
        };
        let most_replicas = match pods.autoscaled {
            Some(scaling) if replicas > 0 || scaling.wakes => scaling.max.max(replicas),
            _ => replicas,
        };

        let rollout_from =
            |old_pod| Rollout::new(pods.workload, replicas, old_pod, new_pod.clone());
        let (rollout, revision) = match &record.replaced {
            // The input changes the template, so the steady state has the new revision already.
            Some(replaced) => {
                let rollout = rollout_from(of_running(&replaced.old.object));
                (
                    rollout.starting_with(
                        taking_part(replaced.old.count),
                        taking_part(replaced.updated),
                    ),
                    ResourceList::default(),
                )
            }
            None => (
                rollout_from(running_pod),
                quota.share(expansion.companions.iter().map(AsRef::as_ref)),
            ),
        };
        Self {
            replicas,
            most_replicas,
            new_pod,
            largest_pod,
            claims: quota.share(pods.claims()),
            at_rest,
            rollout,
            revision,
            runs_later: is_cron_job,
        }
    }

    /// The room that its rollout frees once it has finished.
    pub(super) fn freed(&self) -> ResourceList {
        self.rollout.usage_at_start().beyond(&self.at_rest)
    }

    /// Adds what its pods need beyond the steady state to each level.
    pub(super) fn add_to(&self, extra: &mut Needed) {
        if self.runs_later {
            extra
                .at_mut(Level::Worst)
                .add(&self.largest_pod.times(self.replicas));
            return;
        }
        let mut replica = self.largest_pod.clone();
        replica.add(&self.claims);
        let growth = self.largest_pod.beyond(&self.new_pod);
        let mut scaled = replica.times(self.most_replicas - self.replicas);
        scaled.add(&growth.times(self.replicas));
        extra.at_mut(Level::Autoscaled).add(&scaled);

        let surge = self.rollout.peak().beyond(&self.at_rest);
        extra.at_mut(Level::Rollout).add(&surge);
        extra.at_mut(Level::Rollout).add(&self.revision);

        // At worst all the new pods run, and all the old ones are still shutting down.
        let mut overlap = self.rollout.shutting_down(self.most_replicas);
        if overlap.iter().any(|(_, amount)| amount.is_positive()) {
            overlap.add(&growth.times(self.most_replicas));
        }
        overlap.add(&self.new_pod.times(self.replicas).beyond(&self.at_rest));
        overlap.raise_to(&surge);
        extra.at_mut(Level::Worst).add(&scaled);
        extra.at_mut(Level::Worst).add(&overlap);
    }
}
