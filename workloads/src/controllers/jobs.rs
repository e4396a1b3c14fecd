//! A Job keeps every pod that it has had, and each still counts under `count/pods`.

use kquota_evaluators::GroupResource;

use super::{Controllers, OwnedObjects, Pods, finished};
use crate::Controller;

impl Controllers<'_> {
    /// Charges the pods that a Job makes after its first ones, each as it is once it has ended, and
    /// adds them to its history. Returns at how many completions it stops, unless it has no such
    /// pods to make.
    pub fn make_later_pods(&mut self, pods: &Pods, owned: &mut OwnedObjects) -> Option<u64> {
        let running = owned.running();
        if pods.workload.controller() != Controller::Job || running == 0 {
            return None;
        }
        let completions = pods.workload.run().completions;
        let wanted = owned
            .work_left
            .unwrap_or(completions)
            .checked_sub(running)?;
        if wanted == 0 {
            return None;
        }

        let pod = finished(pods.pod().ok()?);
        let admitted = self.repeat(&[&pod], wanted);
        if admitted < wanted {
            // This is refused, and gives the quota's words.
            self.create(&GroupResource::PODS, &Ok(pod.clone()));
        }
        owned.add_history(&pod, admitted);
        Some(completions.saturating_sub(wanted - admitted))
    }

    /// Takes over a Job that has ended, with the pods that it has left.
    pub(super) fn adopt_ended_job(&mut self, pods: &Pods, owned: &mut OwnedObjects) {
        let Some(count) = pods.ended_with else {
            return;
        };
        if !owned.has_revision(pods.template)
            && let Ok(pod) = pods.pod()
        {
            let pod = finished(pod);
            self.quotas.charge(&pod, count);
            owned.add_history(&pod, count);
        }
        owned.add_revision(pods.template);
        owned.work_left = Some(0);
    }
}
