//! The kinds that make pods, in one form.

mod decode;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kquota_evaluators::FieldError;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::strategy::Strategy;
use crate::{Fingerprint, Template};

/// An object that has not been decoded yet. It need not have its `apiVersion`, `kind` and
/// `metadata`.
pub trait Fields {
    /// As written.
    fn json(&self) -> &Value;
    /// As the Rust type of its kind.
    fn typed<T: DeserializeOwned>(&mut self) -> Result<T, FieldError>;
}

/// The controller that makes a workload's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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

    /// How many of so many pods of earlier templates its controller leaves running.
    pub fn outdated_pods_kept(&self, outdated: u64) -> u64 {
        if self.is_paused() || matches!(self.strategy, Strategy::Never) {
            return outdated;
        }
        outdated.min(self.details.partition)
    }

    pub(crate) fn is_rolling_deployment(&self) -> bool {
        self.controller == Controller::Deployment
            && matches!(self.strategy, Strategy::Rolling { .. })
    }
}
