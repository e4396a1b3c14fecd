//! The labels that controllers add to a workload's pods.

use super::{Controller, Workload};

/// For a value that the cluster makes up.
const UNKNOWN: &str = "generated";

impl Workload {
    /// The labels that controllers add whose value is made up by the cluster, or differs from pod
    /// to pod. A selector can be tested only for their presence.
    pub const VARYING_LABELS: [&str; 8] = [
        "apps.kubernetes.io/pod-index",
        "batch.kubernetes.io/controller-uid",
        "batch.kubernetes.io/job-completion-index",
        "controller-revision-hash",
        "controller-uid",
        "pod-template-generation",
        "pod-template-hash",
        "statefulset.kubernetes.io/pod-name",
    ];

    /// Adds the labels that its controller would, if it had this name. All its pods get those of
    /// the first.
    pub fn label_pods(&mut self, name: &str) {
        let first = self.first_ordinal();
        let added = match self.controller {
            Controller::Deployment => vec![("pod-template-hash", UNKNOWN.into())],
            Controller::ReplicaSet => return,
            Controller::StatefulSet => vec![
                ("apps.kubernetes.io/pod-index", first.to_string()),
                ("controller-revision-hash", UNKNOWN.into()),
                (
                    "statefulset.kubernetes.io/pod-name",
                    format!("{name}-{first}"),
                ),
            ],
            Controller::DaemonSet => vec![
                ("controller-revision-hash", UNKNOWN.into()),
                ("pod-template-generation", "1".into()),
            ],
            Controller::Job => self.job_labels(name),
            Controller::CronJob => self.job_labels(&format!("{name}-{UNKNOWN}")),
        };
        let added = added.iter().map(|(key, value)| (*key, value.as_str()));
        // The author's come last, and so count: a stored template has the cluster's real values.
        self.template.labels = added.chain(self.template.labels.iter()).collect();
    }

    fn job_labels(&self, name: &str) -> Vec<(&'static str, String)> {
        let mut added = Vec::new();
        if self.details.job_labels.name {
            added.extend([
                ("batch.kubernetes.io/controller-uid", UNKNOWN.into()),
                ("batch.kubernetes.io/job-name", name.into()),
                ("controller-uid", UNKNOWN.into()),
                ("job-name", name.into()),
            ]);
        }
        if self.details.job_labels.index {
            added.push(("batch.kubernetes.io/job-completion-index", "0".into()));
        }
        added
    }
}
