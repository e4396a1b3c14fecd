//! Brings a workload from the pods that it has to those that its manifest asks for.

use kquota_model::Controller;

use super::node_group::NodeGroup;
use super::record::{Batch, Replaced};
use super::{Applied, Cluster, PodCount, Pods, Record, Role, counted};

impl Cluster<'_> {
    /// How many pods a workload is meant to have; `None` for a DaemonSet when the nodes are
    /// unknown.
    fn wanted(&self, pods: &Pods, record: &Record) -> Option<u64> {
        if pods.workload.controller() == Controller::DaemonSet {
            return match &pods.node_groups {
                Some(groups) => Some(wanted_on_nodes(pods, groups, record)),
                None if record.live => record.replicas.or(self.nodes),
                None => self.nodes,
            };
        }
        let replicas = match (pods.workload.replicas(), record.replicas) {
            (Some(written), _) => written,
            // Someone else scales it, and applying the manifest leaves that as it is.
            (None, Some(present)) if record.live || pods.autoscaled.is_some() => present,
            (None, _) => 1,
        };
        if let Some(scaling) = pods.autoscaled
            && (replicas > 0 || scaling.wakes)
        {
            return Some(replicas.max(scaling.min));
        }
        match record.work_left {
            // With another template, a Job starts anew.
            Some(work_left) if record.has_revision(pods.template) => Some(replicas.min(work_left)),
            _ => Some(replicas),
        }
    }

    /// Stops the pods that the workload replaces, and those that it has too many of.
    pub(super) fn stop_pods(&mut self, namespace: &str, pods: &Pods, record: &mut Record) {
        let Some(wanted) = self.wanted(pods, record) else {
            return;
        };
        let outdated = record
            .outdated(pods.template)
            .map(|batch| batch.count)
            .sum();
        let kept = pods.workload.outdated_pods_kept(outdated);
        let updated = record.running() - outdated;

        let rolls_out = kept == 0 && updated < wanted.max(1);
        if rolls_out && record.existed && record.replaced.is_none() {
            let old_pod = record
                .outdated(pods.template)
                .next()
                .map(|batch| batch.object.clone());
            record.replaced = old_pod.map(|object| Replaced {
                old: Batch {
                    object,
                    count: outdated,
                },
                updated,
            });
        }
        record.stop(
            outdated - kept,
            Some(pods.template),
            namespace,
            &mut self.quotas,
        );
        let surplus = record.running().saturating_sub(wanted);
        record.stop(surplus, None, namespace, &mut self.quotas);
    }

    pub(super) fn run_workload(&mut self, pods: &Pods, record: &mut Record, applied: &mut Applied) {
        let namespace = applied.expansion.namespace();
        if pods.workload.controller() == Controller::Job {
            record.role = Role::Job;
            self.adopt_ended_job(namespace, pods, record);
        }
        self.stop_pods(namespace, pods, record);
        for object in pods.objects() {
            self.quotas.note_applied(namespace, object);
        }
        record.replicas = self.wanted(pods, record);
        // Its runs come later, and are no part of the steady state.
        if pods.workload.controller() == Controller::CronJob {
            let job = counted("jobs.batch", &applied.expansion.manifest.labels);
            self.quotas.note_applied(namespace, &job);
            return;
        }

        if record.has_revision(pods.template) {
            self.scale_up(pods, record, applied);
        } else if pods.workload.is_paused() {
            // It makes no new revision, but it still scales the one that it has.
            if let Some((template, pod)) = record.latest() {
                let running = pods.all_like(template, pod.clone());
                self.scale_up(&running, record, applied);
            }
        } else if self.create_companions(record, applied) {
            self.scale_up(pods, record, applied);
        }
        applied.pods = record.replicas.map(|wanted| PodCount {
            wanted,
            admitted: record.running(),
        });
    }

    fn scale_up(&mut self, pods: &Pods, record: &mut Record, applied: &mut Applied) {
        record.add_revision(pods.template);
        let before = record.running();
        let wanted = record.replicas.unwrap_or(0);
        match &pods.node_groups {
            Some(groups) => self.create_on_nodes(pods, groups, record, applied),
            None => self.create_replicas(pods, before..wanted, record, applied),
        }
        self.create_pod_claims(record.running() - before, record, applied);
    }
}

/// A DaemonSet's pod stays on a node that has gained a taint since, until its template changes.
fn wanted_on_nodes(pods: &Pods, groups: &[NodeGroup], record: &Record) -> u64 {
    let is_elsewhere = |batch: &&Batch| !groups.iter().any(|group| group.has(&batch.object));
    let staying = record.updated(pods.template).filter(is_elsewhere);
    let staying: u64 = staying.map(|batch| batch.count).sum();
    groups.iter().map(NodeGroup::size).sum::<u64>() + staying
}
