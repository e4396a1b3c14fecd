//! Brings a workload from the pods that it has to those that it asks for.

use std::sync::Arc;

use kquota_evaluators::Footprint;

use super::batches::{Batch, count};
use super::daemon_nodes::DaemonNodes;
use super::made::Replaced;
use super::{Controllers, Made, Pods};
use crate::Controller;

impl Controllers<'_> {
    /// Stops the pods that the workload replaces, and those that it has too many of.
    pub fn stop_pods(&mut self, pods: &Pods, made: &mut Made) {
        // Controllers retry, so this room reaches the new pods in the end.
        for Batch { object, count } in made.leaving.0.drain(..) {
            self.quotas.release(&object, count);
        }
        let Some(wanted) = self.wanted(pods, made) else {
            return;
        };
        let outdated = count(made.outdated(pods.template));
        let kept = pods.workload.outdated_pods_kept(outdated);
        let updated = made.running() - outdated;

        let rolls_out = kept == 0 && updated < wanted.max(1);
        if rolls_out && made.existed && made.replaced.is_none() {
            made.replaced = replaced(pods, made);
        }
        made.stop(outdated - kept, Some(pods.template), self.quotas);
        let surplus = made.running().saturating_sub(wanted);
        made.stop(surplus, None, self.quotas);
    }

    /// Stops those pods, and makes all that the workload lacks, as far as it is admitted.
    pub fn run(&mut self, pods: &Pods, made: &mut Made) {
        self.adopt_ended_job(pods, made);
        self.stop_pods(pods, made);
        made.replicas = self.wanted(pods, made);
        // Its runs come later, and are no part of the steady state.
        if pods.workload.controller() == Controller::CronJob {
            return;
        }

        if made.has_revision(pods.template) {
            self.scale_up(pods, made);
        } else if pods.workload.is_paused() {
            // It makes no new revision, but it still scales the one that it has.
            if let Some((template, pod)) = made.latest() {
                let running = pods.all_like(template, pod.clone());
                self.scale_up(&running, made);
            }
        } else if self.create_revision(pods, made) {
            self.scale_up(pods, made);
        }
    }

    /// Creates an object that stays for as long as its owner does.
    pub fn create_lasting(&mut self, object: &Arc<Footprint>, made: &mut Made) {
        if let Some(object) = self.create(object.cost.kind(), &Ok(object.clone())) {
            made.lasting.add(&object, 1);
        }
    }

    /// How many pods a workload is meant to have; `None` for a DaemonSet when the nodes are
    /// unknown.
    fn wanted(&self, pods: &Pods, made: &Made) -> Option<u64> {
        if pods.workload.controller() == Controller::DaemonSet {
            return match &pods.nodes {
                Some(nodes) => Some(wanted_on_nodes(pods, nodes, made)),
                None if made.is_live => made.replicas.or(self.nodes),
                None => self.nodes,
            };
        }
        let replicas = match (pods.workload.replicas(), made.replicas) {
            (Some(written), _) => written,
            // Someone else scales it, and applying the manifest leaves that as it is.
            (None, Some(present)) if made.is_live || pods.autoscaled.is_some() => present,
            (None, _) => 1,
        };
        if let Some(scaling) = pods.autoscaled
            && (replicas > 0 || scaling.wakes)
        {
            return Some(replicas.max(scaling.min));
        }
        match made.work_left {
            // With another template, a Job starts anew.
            Some(work_left) if made.has_revision(pods.template) => Some(replicas.min(work_left)),
            _ => Some(replicas),
        }
    }

    /// Returns whether pods can then be made from the template.
    fn create_revision(&mut self, pods: &Pods, made: &mut Made) -> bool {
        let Some(revision) = &pods.revision else {
            return true;
        };
        let admitted = self.create(revision.cost.kind(), &Ok(revision.clone()));
        if admitted.is_some() {
            made.add_history(revision, 1);
        }
        admitted.is_some()
    }

    fn scale_up(&mut self, pods: &Pods, made: &mut Made) {
        made.add_revision(pods.template);
        let before = made.running();
        let wanted = made.replicas.unwrap_or(0);
        match &pods.nodes {
            Some(nodes) => self.create_on_nodes(pods, &nodes.groups, made),
            None => self.create_in_order(pods, wanted, made),
        }
        self.create_pod_claims(&pods.pod_claims, made.running() - before, made);
    }

    fn create_in_order(&mut self, pods: &Pods, wanted: u64, made: &mut Made) {
        let partition = pods.workload.partition().min(wanted);
        if let Some((template, pod)) = made.earliest()
            && template != pods.template
        {
            let earlier = pods.all_like(template, pod.clone());
            self.create_replicas(&earlier, made.running()..partition, made);
            if made.running() < partition {
                return;
            }
        }
        self.create_replicas(pods, made.running()..wanted, made);
    }
}

/// `None` if there is no pod to replace.
fn replaced(pods: &Pods, made: &Made) -> Option<Replaced> {
    let mut old = match pods.workload.controller() {
        Controller::Deployment => made.outdated_by_survival(pods.template),
        // A StatefulSet begins with its last pod, which has the latest template.
        _ => made.outdated(pods.template).cloned().collect(),
    };
    let mut stranded = Vec::new();
    // A DaemonSet's pod on a node that it no longer runs on has no replacement to wait for.
    if let Some(nodes) = &pods.nodes {
        (old, stranded) = old.into_iter().partition(|batch| nodes.want(&batch.object));
        stranded.retain(|batch| nodes.put_up_with(&batch.object));
    }
    let updated = made.updated(pods.template).cloned().collect();
    let has_any = !old.is_empty() || !stranded.is_empty();
    has_any.then_some(Replaced {
        old,
        stranded,
        updated,
    })
}

/// A DaemonSet's pod stays on a node that has gained a taint since, until its template changes.
fn wanted_on_nodes(pods: &Pods, nodes: &DaemonNodes, made: &Made) -> u64 {
    let is_elsewhere = |batch: &&Batch| !nodes.want(&batch.object);
    let staying = made.updated(pods.template).filter(is_elsewhere);
    nodes.count() + count(staying)
}
