//! What a workload's controller is going to ask for.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Taint;
use kquota_evaluators::{
    ChargeContext, Footprint, GroupResource, Labels, NodePool, Quota, ResourceList, cost,
};

use super::daemon_nodes::{DaemonNodes, UNKNOWN_NODE};
use super::numbered_claims::prefix_of;
use super::{Candidate, PodClaims, finished};
use crate::{Defaults, Fingerprint, History, Rejection, Workload};

const JOBS: GroupResource = GroupResource::from_static("jobs.batch");

/// The pods of a workload, with all that is made beside them.
pub struct Pods<'a> {
    pub(super) workload: &'a Workload,
    pub(super) template: Fingerprint,
    pub(super) pod: Candidate,
    /// As large as a vertical autoscaler may make it.
    pub(crate) largest_pod: Option<Arc<Footprint>>,
    pub(crate) pod_claims: PodClaims,
    pub(super) ordinal_claims: Vec<OrdinalClaim>,
    /// The ReplicaSet or the like that is made for each version of the template.
    pub(super) revision: Option<Arc<Footprint>>,
    /// Of a DaemonSet, if the nodes are known.
    pub(super) nodes: Option<DaemonNodes>,
    /// The bounds of the autoscaler that scales it.
    pub(crate) autoscaled: Option<Scaling>,
    /// How many pods a suspended Job starts with, if a queue will resume it.
    queued: Option<u64>,
    /// How many pods a Job has left behind, if it is taken to have ended.
    pub(super) ended_with: Option<u64>,
}

/// A claim that a StatefulSet makes for each replica, and that outlives the pod.
#[derive(Clone)]
pub(super) struct OrdinalClaim {
    /// Its name up to the ordinal.
    pub prefix: String,
    pub claim: Candidate,
}

/// The bounds of an autoscaler.
#[derive(Clone, Copy)]
pub struct Scaling {
    pub(crate) min: u64,
    pub(crate) max: u64,
    /// Whether it scales up a workload that is at zero.
    pub(crate) wakes: bool,
}

impl Scaling {
    /// Those of a HorizontalPodAutoscaler, which leaves a workload at zero alone unless its own
    /// minimum is zero.
    pub fn between(min: u64, max: u64) -> Self {
        Self {
            min,
            max,
            wakes: min == 0,
        }
    }

    /// The same for an autoscaler that scales up a workload which is at zero.
    #[must_use]
    pub fn waking(self) -> Self {
        Self {
            wakes: true,
            ..self
        }
    }
}

impl<'a> Pods<'a> {
    /// Those of the workload of this namespace and name, each of which reaches quota as `pod`.
    pub fn new(
        namespace: &str,
        name: &str,
        workload: &'a Workload,
        pod: Candidate,
        defaults: &Defaults,
    ) -> Self {
        let template = workload.template();
        let ordinal_claims = workload.claim_templates().iter().map(|claim| OrdinalClaim {
            prefix: prefix_of(claim, name),
            claim: defaults.admit_claim(namespace, claim).map(Arc::new),
        });
        let revision = match workload.history() {
            Some(History::Revisions { resource, .. }) => {
                Some(cost::counted(resource.clone(), template.labels().clone()).into())
            }
            _ => None,
        };
        Self {
            workload,
            template: workload.fingerprint(),
            pod_claims: PodClaims::of(namespace, template, &pod, defaults),
            pod,
            largest_pod: None,
            ordinal_claims: ordinal_claims.collect(),
            revision,
            nodes: None,
            autoscaled: None,
            queued: None,
            ended_with: None,
        }
    }

    /// Adds what autoscalers may do to their number and to their size.
    pub fn autoscale(&mut self, bounds: Option<Scaling>, largest_pod: Option<Arc<Footprint>>) {
        self.autoscaled = bounds;
        self.largest_pod = largest_pod;
    }

    /// Notes whether Kueue will resume the workload, which has these `labels`.
    pub fn note_queue(&mut self, labels: &Labels) {
        self.queued = self.workload.queued_pods(labels);
    }

    /// Takes a Job to have ended, if its status says so.
    pub fn believe_status(&mut self) {
        self.ended_with = self.workload.run().ended_with;
    }

    /// Gives a DaemonSet a pod on each of these nodes that it may run on. Each comes with its name,
    /// its labels and its taints.
    pub fn place_on<'n>(
        &mut self,
        nodes: impl Iterator<Item = (&'n str, &'n Labels, &'n [Taint])>,
        pools: &[&NodePool],
    ) {
        self.nodes = match &self.pod {
            Ok(pod) => Some(DaemonNodes::of(pod, nodes, pools)),
            // A pod that no node wants is never sent, so it is not rejected either.
            Err(_) => {
                let template = self.workload.template();
                let written = template.shape.footprint(template.labels.clone());
                Some(DaemonNodes::of(&written, nodes, pools)).filter(|nodes| nodes.count() == 0)
            }
        };
        self.place_anywhere();
    }

    /// Has each of a DaemonSet's pods name a node that could be in any pool.
    pub fn place_anywhere(&mut self) {
        for pod in self.pod.iter_mut().chain(&mut self.largest_pod) {
            *pod = pod.for_node(UNKNOWN_NODE).into();
        }
    }

    /// What they are made for.
    pub fn workload(&self) -> &'a Workload {
        self.workload
    }

    /// One of them as it reaches quota, or why none does.
    pub fn pod(&self) -> Result<&Footprint, &Rejection> {
        self.pod.as_deref()
    }

    /// The ReplicaSet or the like that is made for each version of the template.
    pub fn revision(&self) -> Option<&Footprint> {
        self.revision.as_deref()
    }

    /// Whether they are a DaemonSet's, on nodes that are known.
    pub fn are_placed(&self) -> bool {
        self.nodes.is_some()
    }

    /// The most replicas that an autoscaler may make of so many.
    pub(crate) fn most_replicas(&self, replicas: u64) -> u64 {
        match self.autoscaled {
            Some(scaling) if replicas > 0 || scaling.wakes => scaling.max.max(replicas),
            _ => replicas,
        }
    }

    /// The most pods that have ended, in the Jobs that a CronJob keeps and the one that runs.
    pub fn most_ended_pods(&self) -> u64 {
        if self.is_asleep() {
            return 0;
        }
        let (succeeded, failed) = match self.workload.history() {
            Some(History::Jobs { succeeded, failed }) => (*succeeded, *failed),
            _ => (0, 0),
        };
        let run = self.workload.run();
        let running = self.workload.replicas().unwrap_or(0);
        let of_succeeded = succeeded.saturating_mul(run.completions);
        let of_failed = failed.saturating_mul(run.completions.saturating_add(run.failures));
        let of_running = run.completions.saturating_sub(running);
        of_succeeded
            .saturating_add(of_failed)
            .saturating_add(of_running)
    }

    /// Whether it is at zero, and nothing would wake it.
    pub fn is_asleep(&self) -> bool {
        self.ended_with.is_some() || (self.workload.replicas() == Some(0) && !self.can_be_woken())
    }

    /// Whether something scales it up from zero.
    pub fn can_be_woken(&self) -> bool {
        self.when_woken().is_some()
    }

    /// How many pods it asks for at once, if something scales it up from zero.
    pub fn when_woken(&self) -> Option<u64> {
        let is_scaled = self
            .autoscaled
            .is_some_and(|bounds| bounds.wakes && bounds.max > 0);
        self.queued.or(is_scaled.then_some(1))
    }

    /// One replica's pod and its own claims, as far as they get to quota.
    pub fn objects(&self) -> impl Iterator<Item = &Footprint> {
        self.claims().chain(self.pod().ok())
    }

    /// The least room in which one run of a CronJob gets through. Its Job has these labels.
    pub fn charge_of_one_run(
        &self,
        labels: &Labels,
        quota: &Quota,
        context: &ChargeContext,
    ) -> ResourceList {
        let mut charge = quota.charge_of(&cost::counted(JOBS, labels.clone()), context);
        if let Ok(pod) = self.pod() {
            // Its last pod comes beside all those that have ended.
            let ended = self.workload.run().completions.saturating_sub(1);
            charge.add(&quota.charge_of(pod, context));
            charge.add(&quota.charge_of(&finished(pod), context).times(ended));
        }
        charge
    }

    /// One replica's own claims, as far as they get to quota.
    pub fn claims(&self) -> impl Iterator<Item = &Footprint> {
        self.ordinal_claims
            .iter()
            .filter_map(|ordinal| ordinal.claim.as_deref().ok())
    }

    /// The same workload, if it made only such pods.
    pub(super) fn all_like(&self, template: Fingerprint, pod: Arc<Footprint>) -> Self {
        Self {
            template,
            pod: Ok(pod),
            largest_pod: None,
            pod_claims: self.pod_claims.clone(),
            ordinal_claims: self.ordinal_claims.clone(),
            revision: None,
            nodes: None,
            ..*self
        }
    }
}
