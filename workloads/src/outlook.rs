//! What a running workload may come to need, without any change to it.

use kquota_evaluators::ResourceList;

use crate::old_pods::OldPods;
use crate::rollout::Rollout;
use crate::{OwnedObjects, Pods, WorkloadUsage};

/// The room that workloads may need beyond what their stored objects use. The parts add up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outlook {
    /// For the replicas that they lack, and for pods that would come back larger.
    pub missing: ResourceList,
    /// For one run of each CronJob.
    pub cron_jobs: ResourceList,
    /// For the ephemeral volumes of Jobs' pods, which stay until those pods are deleted.
    pub ended_pods: ResourceList,
    /// For every autoscaler at its maximum.
    pub autoscalers: ResourceList,
    /// For rollouts at that size, as far as a quota's surge can take them.
    pub surge: ResourceList,
    /// The further surge with which no new pod waits for an old one to shut down.
    pub stopping: ResourceList,
    /// For the rest of those rollouts, such as their pods' claims.
    pub beyond_surge: ResourceList,
}

impl Outlook {
    /// Adds that of other workloads.
    pub fn add(&mut self, other: &Self) {
        self.missing.add(&other.missing);
        self.cron_jobs.add(&other.cron_jobs);
        self.ended_pods.add(&other.ended_pods);
        self.autoscalers.add(&other.autoscalers);
        self.surge.add(&other.surge);
        self.stopping.add(&other.stopping);
        self.beyond_surge.add(&other.beyond_surge);
    }

    /// The same for a workload whose new pods may not count as replacements. They wait for old ones to
    /// shut down, since room for both would double its part of `hard`.
    #[must_use]
    pub fn without_surge(mut self) -> Self {
        self.beyond_surge.add(&std::mem::take(&mut self.surge));
        self.stopping = ResourceList::default();
        self
    }

    /// The same for a CronJob whose Jobs have taken so much already.
    #[must_use]
    pub fn beside_jobs(mut self, taken: &ResourceList) -> Self {
        let left = self.cron_jobs.plus(&self.ended_pods).beyond(taken);
        self.cron_jobs = left.within(&self.cron_jobs);
        self.ended_pods = left.beyond(&self.cron_jobs);
        self
    }

    /// All but the surge.
    pub fn under_hard(&self) -> ResourceList {
        let parts = [
            &self.missing,
            &self.cron_jobs,
            &self.ended_pods,
            &self.autoscalers,
            &self.beyond_surge,
        ];
        parts.into_iter().sum()
    }
}

impl WorkloadUsage {
    /// `pods` and `owned` are those that this was made from, and are a live cluster's.
    pub fn outlook(&self, pods: &Pods, owned: &OwnedObjects) -> Outlook {
        let workload = pods.workload();
        if self.runs_later {
            return Outlook {
                cron_jobs: self.largest_pod.times(self.replicas),
                ended_pods: self.pod_volumes.times(pods.most_ended_pods()),
                ..Outlook::default()
            };
        }
        // A Job starts no more pods than it has work left for, and keeps each that has ended.
        let asked_for = owned.wanted().unwrap_or(self.replicas);
        let work_left = workload.work_left().unwrap_or(asked_for);
        let wanted = asked_for.min(work_left);
        let later_pods = if wanted > 0 { work_left - wanted } else { 0 };
        let most = pods.most_replicas(wanted);

        let with_replicas = |count: u64, pod: &ResourceList| {
            let claims = self.claims.times(count.saturating_sub(self.replicas));
            pod.times(count).plus(&claims)
        };
        let mut whole = with_replicas(wanted, &self.new_pod);
        whole.raise_to(&self.at_rest);

        let pod = &self.largest_pod;
        let old_pods = OldPods::alike(pod.clone(), most);
        let rollout = Rollout::new(workload, most, old_pods, pod.clone(), 0);
        let extra = rollout.peak().beyond(&pod.times(most));
        let surge = extra.only_in(&self.replaceable);
        let stopping = rollout.shutting_down(most).only_in(&self.replaceable);
        Outlook {
            missing: whole.beyond(&self.at_rest),
            cron_jobs: ResourceList::default(),
            ended_pods: self.pod_volumes.times(later_pods),
            autoscalers: with_replicas(most, pod).beyond(&whole),
            beyond_surge: extra.beyond(&surge).plus(&self.revision),
            stopping: stopping.beyond(&surge),
            surge,
        }
    }
}
