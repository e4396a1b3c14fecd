//! Brings a workload from the pods that it has to those that its manifest asks for.

use super::record::{Record, Replaced};
use super::{Applied, Cluster, PodCount};
use crate::model::plan::{Plan, Pods};
use crate::model::rollout::Strategy;
use crate::model::workload::Controller;

impl Cluster<'_> {
    /// How many pods a workload is meant to have; `None` for a DaemonSet when the nodes are unknown.
    fn wanted(&self, pods: &Pods, record: &Record) -> Option<u64> {
        if let Controller::DaemonSet { .. } = pods.workload.controller {
            return record.replicas.filter(|_| record.live).or(self.nodes);
        }
        let left_as_it_is = record.replicas.filter(|_| record.live || pods.autoscaled.is_some());
        let work_left = record.work_left.filter(|_| record.has_revision(pods.template)).unwrap_or(u64::MAX);
        Some(match (pods.workload.replicas.or(left_as_it_is).unwrap_or(1), pods.autoscaled) {
            (replicas @ 1.., Some((min, _))) => replicas.max(min),
            (replicas, _) => replicas.min(work_left),
        })
    }

    /// Stops the pods that the workload replaces, and those that it has too many of.
    pub(super) fn stop_pods(&mut self, plan: &Plan, pods: &Pods, record: &mut Record) {
        let (Some(wanted), namespace) = (self.wanted(pods, record), plan.manifest.id.namespace()) else { return };
        let outdated = record.outdated(pods.template).map(|(_, count)| count).sum::<u64>();
        let kept = match (&pods.workload.controller, pods.workload.strategy) {
            (Controller::Deployment { paused: true }, _) | (_, Strategy::Never) => outdated,
            (Controller::StatefulSet { partition, .. }, _) => outdated.min(*partition),
            _ => 0,
        };
        let updated = record.running() - outdated;
        if kept == 0 && updated < wanted.max(1) && record.existed && record.replaced.is_none() {
            let old = record.outdated(pods.template).next().map(|(pod, _)| (pod.clone(), outdated));
            record.replaced = old.map(|old| Replaced { old, updated });
        }
        record.stop(outdated - kept, Some(pods.template), namespace, &mut self.books);
        record.stop(record.running().saturating_sub(wanted), None, namespace, &mut self.books);
    }

    pub(super) fn run_workload(&mut self, plan: &Plan, pods: &Pods, record: &mut Record, applied: &mut Applied) {
        self.stop_pods(plan, pods, record);
        let made = pods.claims.iter().map(|(_, claim)| claim).chain([&pods.pod]).flatten();
        made.for_each(|object| self.books.note_applied(plan.manifest.id.namespace(), object));
        record.replicas = self.wanted(pods, record);
        match pods.workload.controller {
            Controller::CronJob => return,
            _ if record.has_revision(pods.template) => self.scale_up(plan, pods, record, applied),
            // It makes no new revision, but it still scales the one that it has.
            Controller::Deployment { paused: true } => {
                if let Some((template, pod)) = record.latest() {
                    let running = Pods { template, pod: Ok(pod.clone()), claims: Vec::new(), ..*pods };
                    self.scale_up(plan, &running, record, applied);
                }
            }
            _ if self.create_companions(plan, record, applied) => self.scale_up(plan, pods, record, applied),
            _ => {}
        }
        applied.pods = record.replicas.map(|wanted| PodCount { wanted, admitted: record.running() });
    }

    fn scale_up(&mut self, plan: &Plan, pods: &Pods, record: &mut Record, applied: &mut Applied) {
        record.revision(pods.template);
        let before = record.running();
        self.create_replicas(plan, pods, before..record.replicas.unwrap_or(0), record, applied);
        self.create_followers(plan, record.running() - before, record, applied);
    }
}
