//! How Jobs end. A Job keeps every pod that it has had, and each still counts under `count/pods`.

use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupResource};
use kquota_model::Controller;

use super::{Applied, Cluster, PodCount, Pods, Record, finished};
use crate::input::Body;

impl Cluster<'_> {
    /// Takes over a Job that a dump shows as ended, with the pods that it has left.
    pub(super) fn adopt_ended_job(&mut self, namespace: &str, pods: &Pods, record: &mut Record) {
        let Some(count) = pods.ended_with else {
            return;
        };
        if !record.has_revision(pods.template)
            && let Ok(pod) = &pods.pod
        {
            let pod = finished(pod);
            self.quotas.charge(namespace, &pod, count);
            record.history.push(pod, count);
        }
        record.add_revision(pods.template);
        record.work_left = Some(0);
    }

    /// Charges the pods that a Job makes after its first ones, each as it is once it has ended.
    /// Returns them, unless there are none.
    pub(super) fn make_later_pods(
        &mut self,
        applied: &mut Applied,
    ) -> Option<(Arc<Footprint>, u64)> {
        let pods = applied.expansion.pods.as_ref()?;
        let record = self.record(applied.record?);
        let running = record.running();
        // One that cannot start its first pods has been reported already.
        if pods.workload.controller() != Controller::Job || running == 0 || applied.has_failed() {
            return None;
        }
        let completions = pods.workload.run().completions;
        let wanted = record
            .work_left
            .unwrap_or(completions)
            .checked_sub(running)?;
        if wanted == 0 {
            return None;
        }
        let mut at_peak = record.clone();

        let namespace = applied.expansion.namespace();
        let pod = finished(pods.pod.as_deref().ok()?);
        let admitted = self.repeat(namespace, &[&pod], wanted);
        if admitted < wanted {
            // This is refused, and gives the quota's words.
            self.create(&GroupResource::PODS, &Ok(pod.clone()), applied);
        }
        applied.completions = Some(PodCount {
            wanted: completions,
            admitted: completions.saturating_sub(wanted - admitted),
        });
        at_peak.history.push(pod.clone(), admitted);
        applied.at_peak = Some(at_peak.into());
        Some((pod, admitted))
    }

    /// Runs a Job to its end, or a Pod that is a hook. Anything else goes on.
    pub(super) fn run_to_end(&mut self, applied: &mut Applied) {
        let Some(id) = applied.record else {
            return;
        };
        let later = self.make_later_pods(applied);
        let manifest = applied.expansion.manifest;
        let namespace = manifest.id.namespace();
        let is_hook = manifest.delivery.hook.is_some();
        let is_job = manifest
            .body
            .workload()
            .is_some_and(|own| own.controller() == Controller::Job);
        if is_hook || is_job {
            applied
                .at_peak
                .get_or_insert_with(|| self.record(id).clone().into());
        }
        self.with_record(id, |cluster, record| {
            if is_job {
                record.end_pods(namespace, &mut cluster.quotas);
                record.work_left = Some(0);
            }
            if let Some((pod, count)) = later {
                record.history.push(pod, count);
            }
            if is_hook
                && let Body::Pod(_) = manifest.body
                && let Some(pod) = record.own.take()
            {
                let ended = finished(&pod);
                cluster.quotas.release(namespace, &pod, 1);
                cluster.quotas.charge(namespace, &ended, 1);
                record.own = Some(ended);
            }
        });
    }
}
