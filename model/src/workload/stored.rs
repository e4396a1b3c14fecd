//! A workload as an API server has it.

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::{FieldError, Labels};
use serde_json::Value;

use super::{Controller, Workload};
use crate::Fingerprint;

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

/// What a ReplicaSet or a ControllerRevision says of a workload's past.
#[derive(Clone, Copy)]
pub struct StoredRevision {
    pub(crate) template: Fingerprint,
    pub(crate) has_available_pods: bool,
    created: Option<Timestamp>,
}

impl StoredRevision {
    /// `None` for an object that holds no pod template. `fingerprint` is one of the two ways to take
    /// a [`Fingerprint`].
    pub fn of(stored: &Value, fingerprint: fn(&Value) -> Fingerprint) -> Option<Self> {
        let places = ["/spec/template", "/data/spec/template"];
        let template = places.into_iter().find_map(|place| stored.pointer(place))?;
        let created = stored["metadata"]["creationTimestamp"].as_str();
        Some(Self {
            template: fingerprint(template),
            has_available_pods: stored["status"]["availableReplicas"].as_u64() > Some(0),
            created: created.and_then(|text| text.parse().ok()),
        })
    }

    /// That of the pods which were made from it.
    pub fn template(&self) -> Fingerprint {
        self.template
    }

    /// Controllers keep revisions in this order.
    pub fn created(&self) -> Option<Timestamp> {
        self.created
    }
}

/// The label by which a stored StatefulSet or DaemonSet knows its up-to-date pods.
pub struct LatestRevision {
    key: &'static str,
    value: String,
}

impl LatestRevision {
    /// `None` for an object that names no such label.
    pub fn of(stored: &Value) -> Option<Self> {
        let annotations = &stored["metadata"]["annotations"];
        let (key, value) = match stored["status"]["updateRevision"].as_str() {
            Some(revision) => ("controller-revision-hash", revision),
            None => (
                "pod-template-generation",
                annotations["deprecated.daemonset.template.generation"].as_str()?,
            ),
        };
        Some(Self {
            key,
            value: value.into(),
        })
    }

    /// The template of a pod with these labels, given that of the `revision` that it names. `None`
    /// if it has the workload's present one.
    pub fn earlier_template(
        &self,
        pod: &Labels,
        revision: Option<Fingerprint>,
    ) -> Option<Fingerprint> {
        let is_outdated = pod.get(self.key).is_some_and(|own| own != self.value);
        is_outdated.then(|| revision.unwrap_or(Fingerprint::UNKNOWN))
    }
}
