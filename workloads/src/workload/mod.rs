//! The kinds that make pods, in one form.

mod decode;
mod labels;
mod stored;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kquota_evaluators::{FieldError, GroupResource, Labels};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::strategy::Strategy;
use crate::{Canary, Fingerprint, Template};

/// Kueue resumes a suspended Job that has this label.
const KUEUE_QUEUE: &str = "kueue.x-k8s.io/queue-name";

/// An object that has not been decoded yet. It need not have its `apiVersion`, `kind` and
/// `metadata`.
pub trait Fields {
    /// As written.
    fn json(&self) -> &Value;
    /// As the Rust type of its kind.
    fn typed<T: DeserializeOwned>(&mut self) -> Result<T, FieldError>;
}

/// For an object from the API server, which has checked it.
impl Fields for &Value {
    fn json(&self) -> &Value {
        self
    }

    fn typed<T: DeserializeOwned>(&mut self) -> Result<T, FieldError> {
        T::deserialize(*self).map_err(|error| FieldError::new("", error.to_string()))
    }
}

/// The controller that makes a workload's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controller {
    /// Through a ReplicaSet for each template.
    Deployment,
    /// Also of a ReplicationController.
    ReplicaSet,
    /// By ordinal, each with its own claims.
    StatefulSet,
    /// One on each node.
    DaemonSet,
    /// Until enough have succeeded.
    Job,
    /// Through a Job for each run.
    CronJob,
}

impl Controller {
    /// Where the pod template stands in such an object, as in `spec.template.`.
    pub fn template_field(self) -> &'static str {
        match self {
            Self::CronJob => "spec.jobTemplate.spec.template.",
            _ => "spec.template.",
        }
    }

    fn template_in(self, object: &Value) -> &Value {
        let path = self.template_field().split_terminator('.');
        path.fold(object, |value, key| &value[key])
    }
}

/// What a controller keeps of a workload's past.
#[derive(Clone)]
pub enum History {
    /// An object for each template that it has had.
    Revisions {
        /// Their resource.
        resource: GroupResource,
        /// How many it keeps beside the present one.
        limit: u64,
    },
    /// A CronJob's Jobs, each with its pods.
    Jobs {
        /// How many of those that succeeded.
        succeeded: u64,
        /// How many of those that failed.
        failed: u64,
    },
}

/// The pods of a Job over its whole run. It keeps them all.
#[derive(Clone, Copy, Default)]
pub struct JobRun {
    /// How many must succeed.
    pub completions: u64,
    /// How many can fail before the Job does.
    pub failures: u64,
    /// How many it has, if its status says that it has ended.
    pub ended_with: Option<u64>,
}

/// An object whose controller makes pods from a template.
pub struct Workload {
    controller: Controller,
    replicas: Option<u64>,
    pub(crate) strategy: Strategy,
    template: Template,
    fingerprint: Fingerprint,
    details: Details,
}

/// What only some controllers have. For the others, the default is what they do.
#[derive(Default)]
struct Details {
    paused: bool,
    claim_templates: Vec<PersistentVolumeClaim>,
    starts_in_parallel: bool,
    first_ordinal: u64,
    /// So many pods, from the first, keep their template.
    partition: u64,
    scheduled: Option<u64>,
    work_left: Option<u64>,
    history: Option<History>,
    run: JobRun,
    job_labels: JobLabels,
    /// How many pods a suspended Job has once it is resumed.
    suspended_pods: u64,
    canary: Canary,
}

/// Which labels a Job's controller gives its pods.
#[derive(Default)]
struct JobLabels {
    /// It does, unless the Job has a `manualSelector`.
    name: bool,
    index: bool,
}

impl Workload {
    /// What makes its pods.
    pub fn controller(&self) -> Controller {
        self.controller
    }

    /// How many pods it asks for; `None` where the manifest leaves that to the cluster.
    pub fn replicas(&self) -> Option<u64> {
        self.replicas
    }

    /// What its pods are made from.
    pub fn template(&self) -> &Template {
        &self.template
    }

    /// Changes when its template does.
    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    /// Whether it is a Deployment that makes no new revision.
    pub fn is_paused(&self) -> bool {
        self.details.paused
    }

    /// Whether it may make new pods from an earlier template.
    pub fn uses_earlier_templates(&self) -> bool {
        self.is_paused() || self.partition() > 0
    }

    /// The claims that a StatefulSet makes for each replica.
    pub fn claim_templates(&self) -> &[PersistentVolumeClaim] {
        &self.details.claim_templates
    }

    /// Whether it is a StatefulSet that does not wait for one pod before it starts the next.
    pub fn starts_in_parallel(&self) -> bool {
        self.details.starts_in_parallel
    }

    /// The number in the name of a StatefulSet's first pod.
    pub fn first_ordinal(&self) -> u64 {
        self.details.first_ordinal
    }

    /// The number of nodes that a DaemonSet runs on, if it was read from a cluster.
    pub fn scheduled(&self) -> Option<u64> {
        self.details.scheduled
    }

    /// The most pods that a Job may still run at once, if it was read from a cluster and that is
    /// bounded.
    pub fn work_left(&self) -> Option<u64> {
        self.details.work_left
    }

    /// What its controller keeps of its past, if anything.
    pub fn history(&self) -> Option<&History> {
        self.details.history.as_ref()
    }

    /// Of a Job, or of each Job of a CronJob.
    pub fn run(&self) -> JobRun {
        self.details.run
    }

    /// For one that stands in for an operator's, which keeps revisions of another kind, or none.
    pub fn keep_revisions_as(&mut self, other: Option<GroupResource>) {
        if let Some(History::Revisions { limit, .. }) = self.details.history {
            self.details.history = other.map(|resource| History::Revisions { resource, limit });
        }
    }

    /// Has it start all the new pods of a rollout before it stops any old one.
    pub fn swap_all_at_once(&mut self) {
        self.strategy = Strategy::Swap;
    }

    /// Has its rollouts go by these steps.
    pub fn roll_out_as(&mut self, canary: Canary) {
        self.details.canary = canary;
    }

    pub(crate) fn canary(&self) -> &Canary {
        &self.details.canary
    }

    /// How many pods Kueue will start, if it is a suspended Job with a queue in its `labels`.
    pub(crate) fn queued_pods(&self, labels: &Labels) -> Option<u64> {
        let is_suspended_job =
            self.controller == Controller::Job && self.details.suspended_pods > 0;
        let is_queued = is_suspended_job && labels.get(KUEUE_QUEUE).is_some();
        is_queued.then_some(self.details.suspended_pods)
    }

    /// Has it make its pods from this template, which has this fingerprint.
    pub fn use_template(&mut self, template: Template, fingerprint: Fingerprint) {
        self.template = template;
        self.fingerprint = fingerprint;
    }

    /// How many of so many pods of earlier templates its controller leaves running.
    pub fn outdated_pods_kept(&self, outdated: u64) -> u64 {
        if self.is_paused() || matches!(self.strategy, Strategy::Never) {
            return outdated;
        }
        outdated.min(self.details.partition)
    }

    /// So many of a StatefulSet's pods, from the first, are made from its earlier template.
    pub(crate) fn partition(&self) -> u64 {
        self.details.partition
    }

    pub(crate) fn is_rolling_deployment(&self) -> bool {
        self.controller == Controller::Deployment
            && matches!(self.strategy, Strategy::Rolling { .. })
    }
}
