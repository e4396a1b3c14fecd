//! A workload as an API server has it.

use kquota_evaluators::{FieldError, FieldTerms, GroupResource, Labels};
use serde_json::Value;

use super::{Controller, Workload};
use crate::{Fingerprint, with_defaults};

impl Workload {
    /// Reads an object that the API server has stored, or is about to store. `None` for a kind that
    /// makes no pods.
    pub fn of_stored(kind: &str, mut object: &Value) -> Result<Option<Self>, FieldError> {
        let Some(mut workload) = Self::decode(kind, &mut object)? else {
            return Ok(None);
        };
        workload.fingerprint = Fingerprint::of_stored(workload.controller.template_in(object));
        workload.label_pods(object["metadata"]["name"].as_str().unwrap_or_default());
        Ok(Some(workload))
    }

    /// Reads its pod template with the terms that are for pods. `object` is what it was decoded from.
    pub fn read_fields(&mut self, terms: &FieldTerms, object: &Value) {
        let terms = terms.of_kind(&GroupResource::PODS, "v1");
        let template = self.controller.template_in(object);
        self.template
            .set_readings(terms.read_value(|| with_defaults("Pod", template.clone())));
    }

    /// Whether its controller may make a pod that it would not have made for the `stored` one.
    pub fn asks_more_than(&self, stored: &Self) -> bool {
        let outdated_kept = |workload: &Self| workload.outdated_pods_kept(u64::MAX);
        let makes_other_pods = self.fingerprint != stored.fingerprint
            || outdated_kept(self) < outdated_kept(stored)
            || self.run().completions > stored.run().completions;
        self.replicas > stored.replicas
            || (makes_other_pods && self.replicas != Some(0) && !self.is_paused())
    }

    /// Whether room for all its pods, beside all that runs now, is sure to be enough.
    pub fn needs_only_own_pods(&self, stored: &Self) -> bool {
        // These have the controller make more pods of an earlier template.
        let grows_in_a_rollout =
            self.replicas > stored.replicas && self.fingerprint != stored.fingerprint;
        !self.is_paused() && self.partition() == 0 && !grows_in_a_rollout
    }

    /// The name of the ReplicaSet or the ControllerRevision that a pod with these labels was made
    /// from, if the workload has this name.
    pub fn revision_of(&self, name: &str, pod: &Labels) -> Option<String> {
        let hash = || pod.get("controller-revision-hash");
        match self.controller {
            Controller::Deployment => Some(format!("{name}-{}", pod.get("pod-template-hash")?)),
            Controller::DaemonSet => Some(format!("{name}-{}", hash()?)),
            Controller::StatefulSet => hash().map(Into::into),
            _ => None,
        }
    }
}
