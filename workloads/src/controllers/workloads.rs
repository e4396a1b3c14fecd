//! Brings a workload from the pods that it has to those that it asks for.

use std::sync::Arc;

use kquota_evaluators::Footprint;

use super::batches::{Batch, count};
use super::daemon_nodes::DaemonNodes;
use super::owned::Replaced;
use super::{Controllers, OwnedObjects, Pods};
use crate::Controller;

impl Controllers<'_> {
    /// Stops the pods that the workload replaces, and those that it has too many of.
    pub fn stop_pods(&mut self, pods: &Pods, owned: &mut OwnedObjects) {
        // Controllers retry, so this room reaches the new pods in the end.
        for Batch { object, count } in owned.leaving.0.drain(..) {
            self.quotas.release(&object, count);
        }
        let Some(wanted) = self.wanted(pods, owned) else {
            return;
        };
        let outdated = count(owned.outdated(pods.template));
        let kept = pods.workload.outdated_pods_kept(outdated);
        let updated = owned.running() - outdated;

        let rolls_out = kept == 0 && updated < wanted.max(1);
        if rolls_out && owned.existed && owned.replaced.is_none() {
            owned.replaced = replaced(pods, owned);
        }
        owned.stop(outdated - kept, Some(pods.template), self.quotas);
        let surplus = owned.running().saturating_sub(wanted);
        owned.stop(surplus, None, self.quotas);
    }

    /// Stops those pods, and makes all that the workload lacks, as far as it is admitted.
    pub fn run(&mut self, pods: &Pods, owned: &mut OwnedObjects) {
        self.adopt_ended_job(pods, owned);
        self.stop_pods(pods, owned);
        owned.replicas = self.wanted(pods, owned);
        // Its runs come later, and are no part of the steady state.
        if pods.workload.controller() == Controller::CronJob {
            return;
        }

        if owned.has_revision(pods.template) {
            self.scale_up(pods, owned);
        } else if pods.workload.is_paused() {
            // It makes no new revision, but it still scales the one that it has.
            if let Some((template, pod)) = owned.latest() {
                let running = pods.all_like(template, pod.clone());
                self.scale_up(&running, owned);
            }
        } else if self.create_revision(pods, owned) {
            self.scale_up(pods, owned);
        }
    }

    /// Creates an object that stays for as long as its owner does.
    pub fn create_lasting(&mut self, object: &Arc<Footprint>, owned: &mut OwnedObjects) {
        if let Some(object) = self.create(object.cost.resource(), &Ok(object.clone())) {
            owned.lasting.add(&object, 1);
        }
    }

    /// How many pods a workload is meant to have; `None` for a DaemonSet when the nodes are
    /// unknown.
    fn wanted(&self, pods: &Pods, owned: &OwnedObjects) -> Option<u64> {
        if pods.workload.controller() == Controller::DaemonSet {
            return match &pods.nodes {
                Some(nodes) => Some(wanted_on_nodes(pods, nodes, owned)),
                None if owned.is_live => owned.replicas.or(self.nodes),
                None => self.nodes,
            };
        }
        let replicas = match (pods.workload.replicas(), owned.replicas) {
            (Some(written), _) => written,
            // Someone else scales it, and applying the manifest leaves that as it is.
            (None, Some(present)) if owned.is_live || pods.autoscaled.is_some() => present,
            (None, _) => 1,
        };
        if let Some(scaling) = pods.autoscaled
            && (replicas > 0 || scaling.wakes)
        {
            return Some(replicas.max(scaling.min));
        }
        match owned.work_left {
            // With another template, a Job starts anew.
            Some(work_left) if owned.has_revision(pods.template) => Some(replicas.min(work_left)),
            _ => Some(replicas),
        }
    }

    /// Returns whether pods can then be made from the template.
    fn create_revision(&mut self, pods: &Pods, owned: &mut OwnedObjects) -> bool {
        let Some(revision) = &pods.revision else {
            return true;
        };
        let admitted = self.create(revision.cost.resource(), &Ok(revision.clone()));
        if admitted.is_some() {
            owned.add_history(revision, 1);
        }
        admitted.is_some()
    }

    fn scale_up(&mut self, pods: &Pods, owned: &mut OwnedObjects) {
        owned.add_revision(pods.template);
        let before = owned.running();
        let wanted = owned.replicas.unwrap_or(0);
        match &pods.nodes {
            Some(nodes) => self.create_on_nodes(pods, &nodes.groups, owned),
            None => self.create_in_order(pods, wanted, owned),
        }
        self.create_pod_claims(&pods.pod_claims, owned.running() - before, owned);
    }

    fn create_in_order(&mut self, pods: &Pods, wanted: u64, owned: &mut OwnedObjects) {
        let partition = pods.workload.partition().min(wanted);
        if let Some((template, pod)) = owned.earliest()
            && template != pods.template
        {
            let earlier = pods.all_like(template, pod.clone());
            self.create_replicas(&earlier, owned.running()..partition, owned);
            if owned.running() < partition {
                return;
            }
        }
        self.create_replicas(pods, owned.running()..wanted, owned);
    }
}

/// `None` if there is no pod to replace.
fn replaced(pods: &Pods, owned: &OwnedObjects) -> Option<Replaced> {
    let mut old = match pods.workload.controller() {
        Controller::Deployment => owned.outdated_by_survival(pods.template),
        // A StatefulSet begins with its last pod, which has the latest template.
        _ => owned.outdated(pods.template).cloned().collect(),
    };
    let mut stranded = Vec::new();
    // A DaemonSet's pod on a node that it no longer runs on has no replacement to wait for.
    if let Some(nodes) = &pods.nodes {
        (old, stranded) = old.into_iter().partition(|batch| nodes.want(&batch.object));
        stranded.retain(|batch| nodes.put_up_with(&batch.object));
    }
    let updated = owned.updated(pods.template).cloned().collect();
    let has_any = !old.is_empty() || !stranded.is_empty();
    has_any.then_some(Replaced {
        old,
        stranded,
        updated,
    })
}

/// A DaemonSet's pod stays on a node that has gained a taint since, until its template changes.
fn wanted_on_nodes(pods: &Pods, nodes: &DaemonNodes, owned: &OwnedObjects) -> u64 {
    let is_elsewhere = |batch: &&Batch| !nodes.want(&batch.object);
    let staying = owned.updated(pods.template).filter(is_elsewhere);
    nodes.count() + count(staying)
}
