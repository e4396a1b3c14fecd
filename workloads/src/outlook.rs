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
    /// For every autoscaler at its maximum.
    pub autoscalers: ResourceList,
    /// For rollouts at that size, as far as a quota's surge can take them.
    pub surge: ResourceList,
    /// For the rest of those rollouts, such as their pods' claims.
    pub beyond_surge: ResourceList,
}

impl Outlook {
    /// Adds that of other workloads.
    pub fn add(&mut self, other: &Self) {
        self.missing.add(&other.missing);
        self.cron_jobs.add(&other.cron_jobs);
        self.autoscalers.add(&other.autoscalers);
        self.surge.add(&other.surge);
        self.beyond_surge.add(&other.beyond_surge);
    }

    /// The same for a workload whose new pods may not count as replacements.
    #[must_use]
    pub fn without_surge(mut self) -> Self {
        self.beyond_surge.add(&std::mem::take(&mut self.surge));
        self
    }

    /// All but the surge.
    pub fn under_hard(&self) -> ResourceList {
        let parts = [
            &self.missing,
            &self.cron_jobs,
            &self.autoscalers,
            &self.beyond_surge,
        ];
        parts.into_iter().sum()
    }
}

impl WorkloadUsage {
    /// `pods` and `owned` are those that this was made from, and are a live cluster's.
    pub fn outlook(&self, pods: &Pods, owned: &OwnedObjects) -> Outlook {
        if self.runs_later {
            return Outlook {
                cron_jobs: self.largest_pod.times(self.replicas),
                ..Outlook::default()
            };
        }
        // A Job starts no more pods than it has work left for.
        let work_left = pods.workload().work_left().unwrap_or(u64::MAX);
        let wanted = owned
            .wanted()
            .unwrap_or(0)
            .min(work_left)
            .max(self.replicas);
        let most = pods.most_replicas(wanted);

        let with_replicas = |count: u64, pod: &ResourceList| {
            let claims = self.claims.times(count.saturating_sub(self.replicas));
            pod.times(count).plus(&claims)
        };
        let mut whole = with_replicas(wanted, &self.new_pod);
        whole.raise_to(&self.at_rest);

        let pod = &self.largest_pod;
        let old_pods = OldPods::alike(pod.clone(), most);
        let rollout = Rollout::new(pods.workload(), most, old_pods, pod.clone(), 0);
        let mut extra = rollout.peak().beyond(&pod.times(most));
        extra.raise_to(&self.surge());
        let surge = extra.only_in(&self.replaceable);
        Outlook {
            missing: whole.beyond(&self.at_rest),
            cron_jobs: ResourceList::default(),
            autoscalers: with_replicas(most, pod).beyond(&whole),
            beyond_surge: extra.beyond(&surge).plus(&self.revision),
            surge,
        }
    }
}
