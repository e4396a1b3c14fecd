//! Tells which template each of a live workload's pods was made from. The webhook's warnings and
//! `check --live` both rebuild a workload's [`OwnedObjects`](crate::OwnedObjects) by this rule.

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::Labels;
use serde_json::Value;

use crate::{Fingerprint, Workload};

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

    /// The template of the pods that were made from this revision.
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
}

/// A workload as a cluster stores it.
pub struct StoredWorkload<'a> {
    /// The name that the workload's revisions are named after.
    pub name: &'a str,
    /// The workload.
    pub workload: &'a Workload,
    /// What its status says of its up-to-date pods.
    pub latest_revision: Option<&'a LatestRevision>,
}

impl StoredWorkload<'_> {
    /// The template that a pod with these labels was made from. `revision` looks up a revision's
    /// template by name. `None` if nothing shows that it is another than the workload's present one.
    pub fn template_of(
        &self,
        pod: &Labels,
        revision: impl FnOnce(&str) -> Option<Fingerprint>,
    ) -> Option<Fingerprint> {
        let name = self.workload.revision_of(self.name, pod);
        let template = name.and_then(|name| revision(&name));
        let Some(latest) = self.latest_revision else {
            return template;
        };
        let is_outdated = pod.get(latest.key).is_some_and(|own| own != latest.value);
        is_outdated.then(|| template.unwrap_or(Fingerprint::UNKNOWN))
    }
}
