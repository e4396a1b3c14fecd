//! A workload as an API server has it.

use kquota_evaluators::Labels;
use serde_json::Value;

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

    /// Whether a pod with these labels is of another revision.
    pub fn outdates(&self, pod: &Labels) -> bool {
        pod.get(self.key).is_some_and(|own| own != self.value)
    }
}
