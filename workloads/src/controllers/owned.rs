//! All that controllers have made for one object.

use std::sync::Arc;

use kquota_evaluators::{ChargeContext, Footprint, GroupResource, Labels, Quota, ResourceList};

use super::acting::Quotas;
use super::batches::{Batch, Batches, charge_of, count, finished};
use crate::{Fingerprint, StoredRevision, Workload};

/// The pods of one template.
#[derive(Clone)]
struct Revision {
    template: Fingerprint,
    pods: Batches,
    /// Whether its ReplicaSet says so.
    has_available_pods: bool,
}

impl Revision {
    fn any_pod(&self) -> Option<(Fingerprint, &Arc<Footprint>)> {
        Some((self.template, &self.pods.0.first()?.object))
    }
}

/// Where a rollout that a change starts, or takes over, begins.
#[derive(Clone)]
pub(crate) struct Replaced {
    /// The pods that must go, the last to go first.
    pub old: Vec<Batch>,
    /// A DaemonSet's pods that go with no replacement, but only once no node lacks a pod.
    pub stranded: Vec<Batch>,
    /// Those that have the new template already.
    pub updated: Vec<Batch>,
}

/// What controllers have made for one object. The default is that of an object which is new.
#[derive(Clone, Default)]
pub struct OwnedObjects {
    /// Oldest first.
    revisions: Vec<Revision>,
    /// Pods that are being deleted. They are charged until they have gone.
    pub(super) leaving: Batches,
    /// What was made for the pods, and goes with them.
    pub(super) pod_claims: Batches,
    /// What stays when the pods go: a Service's endpoints, and a StatefulSet's claims.
    pub(super) lasting: Batches,
    /// What its controller keeps of its past: revisions, Jobs, and pods that have ended.
    pub(super) history: Batches,
    pub(super) replicas: Option<u64>,
    /// The most pods that a Job which has begun may still run at once.
    pub(super) work_left: Option<u64>,
    /// Whether it was there before the change.
    pub(super) existed: bool,
    /// Whether it was read from a cluster.
    pub(super) is_live: bool,
    pub(crate) replaced: Option<Replaced>,
}

impl OwnedObjects {
    /// For a workload that was read from a cluster. What it has there is still to be added.
    pub fn of_stored(workload: &Workload) -> Self {
        Self {
            replicas: workload.replicas().or(workload.scheduled()),
            work_left: workload.work_left(),
            existed: true,
            is_live: true,
            ..Self::default()
        }
    }

    /// Takes all that it has now as running, so that another template starts a rollout.
    pub fn settle(&mut self) {
        self.existed = true;
    }

    /// Notes a template that has its ReplicaSet or the like. The oldest comes first.
    pub fn add_revision(&mut self, template: Fingerprint) {
        self.revision(template);
    }

    /// The same, for one that was read from a cluster.
    pub fn add_stored_revision(&mut self, stored: &StoredRevision) {
        self.revision(stored.template).has_available_pods |= stored.has_available_pods;
    }

    /// Adds pods that its controller counts: neither finished nor being deleted.
    pub(crate) fn add_pods(&mut self, template: Fingerprint, pod: &Arc<Footprint>, count: u64) {
        self.revision(template).pods.append(pod, count);
    }

    /// Adds a stored pod that has not ended. A pod without a `template` is on its way out: it is
    /// being deleted, or the workload will not keep it.
    pub fn add_stored_pod(&mut self, pod: &Arc<Footprint>, template: Option<Fingerprint>) {
        match template {
            Some(template) => self.add_pods(template, pod, 1),
            None => self.leaving.append(pod, 1),
        }
    }

    /// Adds a claim that goes when its pod does.
    pub fn add_pod_claim(&mut self, claim: &Arc<Footprint>) {
        self.pod_claims.add(claim, 1);
    }

    /// Adds revisions, Jobs, or pods that have ended.
    pub fn add_history(&mut self, object: &Arc<Footprint>, count: u64) {
        self.history.append(object, count);
    }

    /// How many pods it is meant to have, if that is known.
    pub fn wanted(&self) -> Option<u64> {
        self.replicas
    }

    /// How many pods it has.
    pub fn running(&self) -> u64 {
        count(self.pods())
    }

    /// Whether the change that was applied starts a rollout, or takes one over.
    pub fn rolls_out(&self) -> bool {
        self.replaced.is_some()
    }

    /// Whether it has this template, and no pod of another.
    pub fn is_all_of(&self, template: Fingerprint) -> bool {
        self.has_revision(template) && self.outdated(template).next().is_none()
    }

    /// What it all uses of a quota.
    pub fn charge_of(&self, quota: &Quota, context: &ChargeContext) -> ResourceList {
        charge_of(self.transient().chain(&self.lasting.0), quota, context)
    }

    /// The labels of all that it has, and of the pods that its rollout replaces.
    pub fn labels(&self) -> impl Iterator<Item = &Labels> {
        let replaced = self.replaced.iter();
        let replaced = replaced.flat_map(|it| [&it.old, &it.stranded, &it.updated]);
        let batches = self.transient().chain(&self.lasting.0);
        let all = batches.chain(replaced.flatten());
        all.map(|batch| &batch.object.labels)
    }

    /// What its running pods use of a quota, with the claims that go with them.
    pub fn charge_of_pods(&self, quota: &Quota, context: &ChargeContext) -> ResourceList {
        charge_of(self.pods().chain(&self.pod_claims.0), quota, context)
    }

    /// What its controller keeps of its past uses of a quota.
    pub fn charge_of_history(&self, quota: &Quota, context: &ChargeContext) -> ResourceList {
        charge_of(&self.history.0, quota, context)
    }

    /// Has a Job's running pods end. They stay stored, and so do their claims.
    pub fn end_pods(&mut self, quotas: &mut dyn Quotas) {
        for revision in &mut self.revisions {
            for Batch { object, count } in revision.pods.0.drain(..) {
                let ended = finished(&object);
                quotas.release(&object, count);
                quotas.charge(&ended, count);
                self.history.push(ended, count);
            }
        }
        self.history.0.append(&mut self.pod_claims.0);
        self.work_left = Some(0);
    }

    /// Frees all that goes when the object is deleted. A StatefulSet's claims do not.
    pub fn delete(self, quotas: &mut dyn Quotas) {
        let is_claim =
            |batch: &&Batch| *batch.object.cost.resource() == GroupResource::VOLUME_CLAIMS;
        let lasting = self.lasting.0.iter().filter(|batch| !is_claim(batch));
        for Batch { object, count } in self.transient().chain(lasting) {
            quotas.release(object, *count);
        }
    }

    /// All but what is lasting.
    fn transient(&self) -> impl Iterator<Item = &Batch> {
        let others = [&self.leaving, &self.pod_claims, &self.history];
        self.pods()
            .chain(others.into_iter().flat_map(|batches| &batches.0))
    }

    /// It is added if there is none.
    fn revision(&mut self, template: Fingerprint) -> &mut Revision {
        match self.revisions.iter().position(|it| it.template == template) {
            Some(index) => &mut self.revisions[index],
            None => self.revisions.push_mut(Revision {
                template,
                pods: Batches::default(),
                has_available_pods: false,
            }),
        }
    }

    /// Those with another template than this, the last that a Deployment would scale down first.
    /// It begins with ReplicaSets whose pods are not available, and then with the oldest.
    pub(super) fn outdated_by_survival(&self, template: Fingerprint) -> Vec<Batch> {
        let newest_first = self.revisions.iter().rev();
        let mut others: Vec<_> = newest_first.filter(|it| it.template != template).collect();
        others.sort_by_key(|revision| !revision.has_available_pods);
        let batches = others.into_iter().flat_map(|revision| &revision.pods.0);
        batches.cloned().collect()
    }

    /// A pod of the oldest revision that has any.
    pub(super) fn earliest(&self) -> Option<(Fingerprint, &Arc<Footprint>)> {
        self.revisions.iter().find_map(Revision::any_pod)
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = &Batch> {
        self.revisions.iter().flat_map(|revision| &revision.pods.0)
    }

    /// The pods that have another template than this.
    pub(super) fn outdated(&self, template: Fingerprint) -> impl Iterator<Item = &Batch> {
        let all = self.revisions.iter();
        let others = all.filter(move |revision| revision.template != template);
        others.flat_map(|revision| &revision.pods.0)
    }

    /// The pods that have this template.
    pub(super) fn updated(&self, template: Fingerprint) -> impl Iterator<Item = &Batch> {
        let all = self.revisions.iter();
        let own = all.filter(move |revision| revision.template == template);
        own.flat_map(|revision| &revision.pods.0)
    }

    /// A pod of the newest revision that has any.
    pub(crate) fn latest(&self) -> Option<(Fingerprint, &Arc<Footprint>)> {
        self.revisions.iter().rev().find_map(Revision::any_pod)
    }

    pub(super) fn has_revision(&self, template: Fingerprint) -> bool {
        self.revisions
            .iter()
            .any(|revision| revision.template == template)
    }

    /// Stops up to `most` pods, the newest first, but none with the `spared` template.
    pub(super) fn stop(
        &mut self,
        mut most: u64,
        spared: Option<Fingerprint>,
        quotas: &mut dyn Quotas,
    ) {
        let newest_first = self.revisions.iter_mut().rev();
        for revision in newest_first.filter(|revision| Some(revision.template) != spared) {
            for Batch { object, count } in revision.pods.0.iter_mut().rev() {
                let stopped = most.min(*count);
                quotas.release(object, stopped);
                most -= stopped;
                *count -= stopped;
            }
            revision.pods.0.retain(|batch| batch.count > 0);
        }
        let running = self.running();
        for Batch { object, count } in &mut self.pod_claims.0 {
            quotas.release(object, count.saturating_sub(running));
            *count = running.min(*count);
        }
    }
}
