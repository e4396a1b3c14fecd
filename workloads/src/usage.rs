//! One workload's part in one quota, at rest and on the way there.

use kquota_evaluators::{
    ChargeContext, Footprint, GroupResource, Headroom, MemberHeadroom, Quota, ResourceList,
};

use crate::controllers::{Batch, count};
use crate::diagnosis::SurgeCure;
use crate::old_pods::OldPods;
use crate::rollout::Rollout;
use crate::{Controller, Obstacle, OwnedObjects, Pods, RolloutOutcome};

/// One workload's part in one quota, once its controller has made all that it asks for.
pub struct WorkloadUsage {
    pub(crate) replicas: u64,
    /// As many as an autoscaler may give it.
    most_replicas: u64,
    /// What one new pod uses, with the claims that go with it.
    pub(crate) new_pod: ResourceList,
    /// The same, as large as a vertical autoscaler may make it.
    pub(crate) largest_pod: ResourceList,
    /// A StatefulSet's claims for one more replica.
    pub(crate) claims: ResourceList,
    /// The part of a new pod that is its ephemeral volumes.
    pub(crate) pod_volumes: ResourceList,
    /// What its pods use in the steady state.
    pub(crate) at_rest: ResourceList,
    rollout: Rollout,
    /// The part of a new pod that can go into a surge. Its claims cannot.
    pub(crate) replaceable: ResourceList,
    /// The ReplicaSet or the like that its next rollout adds.
    pub(crate) revision: ResourceList,
    /// Whether its pods are those of a CronJob's next run, and so none of the steady state.
    pub(crate) runs_later: bool,
}

impl WorkloadUsage {
    /// `owned` is what the controllers have made of `pods` with nothing refused.
    pub fn new(quota: &Quota, context: &ChargeContext, pods: &Pods, owned: &OwnedObjects) -> Self {
        let with_claims =
            |pod: &Footprint| quota.charge_of_all(pods.pod_claims.objects().chain([pod]), context);
        let mut at_rest = ResourceList::default();
        for batch in owned.pods() {
            at_rest.add(&with_claims(&batch.object).times(batch.count));
        }
        // Only those of a DaemonSet's pods that are on the nodes of a pool take part in it.
        let is_partly_in_pool =
            pods.workload().controller() == Controller::DaemonSet && quota.node_pool().is_some();
        let takes_part =
            |batch: &&Batch| !is_partly_in_pool || !with_claims(&batch.object).is_empty();
        let of_running = |pod: &Footprint| {
            let mut charge = with_claims(pod);
            if is_partly_in_pool {
                charge.raise_to(&quota.charge_anywhere(&pod.cost, &pod.labels, context));
            }
            charge
        };

        // A running pod may hold more than its template says, such as a sidecar, or less, such as
        // an older default.
        let mut new_pod = pods.pod().map(with_claims).unwrap_or_default();
        let running_pod = owned
            .latest()
            .map_or_else(|| new_pod.clone(), |(_, pod)| of_running(pod));
        new_pod.raise_to(&running_pod);

        let mut largest_pod = pods
            .largest_pod
            .as_deref()
            .map(with_claims)
            .unwrap_or_default();
        largest_pod.raise_to(&new_pod);

        let is_cron_job = pods.workload().controller() == Controller::CronJob;
        let replicas = if is_cron_job {
            owned.wanted().unwrap_or(0)
        } else {
            count(owned.pods().filter(takes_part))
        };
        let most_replicas = pods.most_replicas(replicas);

        let mut old_pods = OldPods::alike(running_pod, replicas);
        let mut updated = 0;
        let mut stranded = ResourceList::default();
        let mut revision = quota.charge_of_all(pods.revision(), context);
        if let Some(replaced) = &owned.replaced {
            old_pods = OldPods::default();
            for batch in replaced.old.iter().filter(takes_part) {
                old_pods.push(with_claims(&batch.object), batch.count);
            }
            for batch in &replaced.stranded {
                stranded.add(&with_claims(&batch.object).times(batch.count));
            }
            updated = count(replaced.updated.iter().filter(takes_part));
            // The template has changed, so the steady state has the new revision already.
            revision = ResourceList::default();
        }
        let rollout = Rollout::new(
            pods.workload(),
            replicas,
            old_pods,
            new_pod.clone(),
            updated,
        )
        .beside(stranded);
        let mut replaceable = new_pod.clone();
        let is_replaced = matches!(
            pods.workload().controller(),
            Controller::Deployment | Controller::StatefulSet | Controller::DaemonSet
        );
        let claims = quota.charge_of_all(pods.pod_claims.objects(), context);
        replaceable.retain(|name, _| is_replaced && claims.get(name).is_none());
        let is_volume = |claim: &&Footprint| *claim.cost.resource() == GroupResource::VOLUME_CLAIMS;
        Self {
            pod_volumes: quota.charge_of_all(pods.pod_claims.objects().filter(is_volume), context),
            replaceable,
            replicas,
            most_replicas,
            new_pod,
            largest_pod,
            claims: quota.charge_of_all(pods.claims(), context),
            at_rest,
            rollout,
            revision,
            runs_later: is_cron_job,
        }
    }

    /// What its pods use in the steady state.
    pub fn at_rest(&self) -> &ResourceList {
        &self.at_rest
    }

    /// The ReplicaSet or the like that its next rollout adds.
    pub fn revision(&self) -> &ResourceList {
        &self.revision
    }

    /// The room that its rollout frees once it has finished.
    pub fn freed(&self) -> ResourceList {
        self.rollout.usage_at_start().beyond(&self.at_rest)
    }

    /// What is in its rollout's way, where `others` use so much of `limits`. Where those are the
    /// `hard` of a quota with shares, `headroom` is that of its member at rest. `surge` is
    /// the quota's, or `None` if it cannot have one.
    pub fn obstacle(
        &self,
        limits: &ResourceList,
        headroom: Option<&MemberHeadroom>,
        others: &ResourceList,
        surge: Option<&ResourceList>,
    ) -> Option<Obstacle> {
        let reach = headroom.map(MemberHeadroom::reach);
        let reach = reach.as_ref().unwrap_or(limits);
        let without_surge = Headroom::new(reach, others);
        // Without room for its next ReplicaSet, it does not even start.
        let can_start = self.replicas == 0 || without_surge.fits(&self.revision);

        let can_surge_in = |name: &_| surge.is_some() && self.replaceable.get(name).is_some();
        let mut usable = surge.cloned().unwrap_or_default();
        usable.retain(|name, _| can_surge_in(name));
        let lifted = |limits: &ResourceList| limits.map(|name, limit| limit + usable.amount(name));
        let outside_surge = self.rollout.usage_outside_surge();
        let ceiling = if without_surge.fits(&outside_surge) {
            lifted(reach)
        } else {
            reach.clone()
        };
        let room = Headroom::new(&ceiling, others);
        let outcome = if can_start {
            self.rollout.outcome(room)
        } else {
            RolloutOutcome::Stuck
        };
        if outcome == RolloutOutcome::Fits {
            return None;
        }

        let mut peak = self.rollout.peak();
        peak.add(&self.revision);
        let total = peak.map(|name, own| others.amount(name) + own);
        // No surge, however large, can stand in for this part of the total.
        let least = total.map(|name, total| {
            if can_surge_in(name) {
                others.amount(name) + outside_surge.amount(name)
            } else {
                total
            }
        });
        let raise_for = |total: &ResourceList| {
            let needed = headroom.map(|headroom| headroom.hard_for(total));
            Headroom::new(limits, needed.as_ref().unwrap_or(total)).overdrawn()
        };
        let raised = reach.map(|name, reach| reach.max(least.amount(name)));
        let with_surge = SurgeCure {
            surge: Headroom::new(&lifted(&raised), &total)
                .overdrawn()
                .beyond(&raised),
            raise_to: raise_for(&least),
        };
        let mut beside_present_surge = total.beyond(&usable);
        beside_present_surge.raise_to(&least);
        Some(Obstacle {
            outcome,
            raise_to: raise_for(&beside_present_surge),
            with_surge: (!with_surge.surge.is_empty()).then_some(with_surge),
            fits_without_surge: can_start && self.rollout.would_fit_without_surge(room),
        })
    }

    /// What its rollout needs beyond the steady state.
    pub fn extra_for_rollout(&self) -> ResourceList {
        if self.runs_later {
            return ResourceList::default();
        }
        let mut extra = self.surge();
        extra.add(&self.revision);
        extra
    }

    /// The surge with which no pod of its rollout is refused, in a quota that is full.
    pub fn surge_for_rollout(&self) -> ResourceList {
        let mut surge = self.surge();
        surge.retain(|name, _| self.replaceable.get(name).is_some());
        surge
    }

    /// What it needs beyond the steady state with its autoscalers at their maximum.
    pub fn extra_when_scaled(&self) -> ResourceList {
        if self.runs_later {
            return ResourceList::default();
        }
        let mut replica = self.largest_pod.clone();
        replica.add(&self.claims);
        let mut extra = replica.times(self.most_replicas - self.replicas);
        extra.add(&self.growth().times(self.replicas));
        extra
    }

    /// The same if all the new pods run, and all the old ones are still shutting down.
    pub fn extra_at_worst(&self) -> ResourceList {
        if self.runs_later {
            return self.largest_pod.times(self.replicas);
        }
        let mut extra = self.rollout.shutting_down(self.most_replicas);
        if extra.iter().any(|(_, amount)| amount.is_positive()) {
            extra.add(&self.growth().times(self.most_replicas));
        }
        extra.add(&self.new_pod.times(self.replicas).beyond(&self.at_rest));
        extra.raise_to(&self.surge());
        extra.add(&self.extra_when_scaled());
        extra
    }

    fn surge(&self) -> ResourceList {
        self.rollout.peak().beyond(&self.at_rest)
    }

    /// What a vertical autoscaler may add to one pod.
    fn growth(&self) -> ResourceList {
        self.largest_pod.beyond(&self.new_pod)
    }
}
