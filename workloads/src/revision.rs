//! Which template each of a stored workload's pods was made from.

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::Labels;
use serde_json::Value;

use crate::Fingerprint;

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
