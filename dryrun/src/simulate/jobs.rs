//! How Jobs end. A Job keeps every pod that it has had, and each still counts under `count/pods`.

use kquota_workloads::{Controller, finished};

use super::{Applied, Cluster, PodCount};
use crate::input::Body;

impl Cluster<'_> {
    /// Charges the pods that a Job makes after its first ones, and notes them in its peak. Returns
    /// whether there are any.
    pub(super) fn make_later_pods(&mut self, applied: &mut Applied) -> bool {
        let expansion = applied.expansion;
        let Some((pods, id)) = expansion.pods.as_ref().zip(applied.record) else {
            return false;
        };
        // One that cannot start its first pods has been reported already.
        if pods.workload().controller() != Controller::Job || applied.has_failed() {
            return false;
        }
        let mut at_peak = self.record(id).clone();
        let mut completed = None;
        applied.failures = self.control(expansion, |controllers| {
            completed = controllers.make_later_pods(pods, &mut at_peak.owned);
        });
        let Some(admitted) = completed else {
            return false;
        };
        applied.completions = Some(PodCount {
            wanted: pods.workload().run().completions,
            admitted,
        });
        applied.at_peak = Some(at_peak.into());
        true
    }

    /// Runs a Job to its end, or a Pod that is a hook. Anything else goes on.
    pub(super) fn run_to_end(&mut self, applied: &mut Applied) {
        let Some(id) = applied.record else {
            return;
        };
        if self.make_later_pods(applied)
            && let Some(at_peak) = &applied.at_peak
        {
            self.records[id.0].clone_from(at_peak);
        }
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
                record.owned.end_pods(&mut cluster.quotas.of(namespace));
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
