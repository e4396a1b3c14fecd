//! The kinds that make pods, in one form.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job, JobSpec, JobStatus};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodSpec, PodTemplateSpec, ReplicationController};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kquota_evaluators::cost::PodShape;
use kquota_evaluators::{FieldError, Labels};

use crate::input::manifest::Decode;
use crate::model::fingerprint::Fingerprint;
use crate::model::rollout::{Portion, Strategy};

/// A pod as written, before any default.
pub struct Template {
    pub shape: PodShape,
    pub labels: Labels,
    /// Where the pod's `spec` stands in its object.
    pub field: String,
    pub priority: Option<i32>,
    pub runtime_class: Option<String>,
    pub ephemeral_volumes: Vec<PersistentVolumeClaim>,
    /// The names of its ResourceClaimTemplates.
    pub device_claims: Vec<String>,
    /// A label or annotation that asks a mutating webhook for a sidecar.
    pub injection: Option<String>,
}

pub struct Workload {
    pub controller: Controller,
    /// `None` where the manifest leaves it to the cluster.
    pub replicas: Option<u64>,
    pub strategy: Strategy,
    pub template: Template,
    pub fingerprint: Fingerprint,
}

pub enum Controller {
    Deployment {
        paused: bool,
    },
    /// Also a ReplicationController.
    ReplicaSet,
    StatefulSet {
        claims: Vec<PersistentVolumeClaim>,
        parallel: bool,
        first_ordinal: u64,
        /// So many pods, from the first, keep their template.
        partition: u64,
    },
    /// With the number of nodes it runs on, if it was read from a cluster.
    DaemonSet {
        scheduled: Option<u64>,
    },
    /// With the most pods that it may still run at once, if it was read from a cluster and that is bounded.
    Job {
        work_left: Option<u64>,
    },
    CronJob,
}

/// The label or annotation, if any, by which a service mesh or the like is asked to inject a container.
pub fn injection<'a>(mut marks: impl Iterator<Item = (&'a str, &'a str)>) -> Option<String> {
    let asks = |key: &str| key.contains("inject") || ["dapr.io/enabled", "istio.io/rev"].contains(&key);
    marks.find(|(key, value)| asks(key) && !["false", "disabled"].contains(value)).map(|(key, _)| key.to_owned())
}

impl Template {
    pub fn new(metadata: Option<&ObjectMeta>, spec: Option<&PodSpec>, parent: &str) -> Result<Self, FieldError> {
        let empty = PodSpec::default();
        let spec = spec.unwrap_or(&empty);
        let marks =
            metadata.into_iter().flat_map(|metadata| metadata.labels.iter().chain(&metadata.annotations).flatten());
        let volumes =
            spec.volumes.iter().flatten().filter_map(|volume| volume.ephemeral.as_ref()?.volume_claim_template.clone());
        Ok(Self {
            shape: PodShape::of(spec)
                .map_err(|error| FieldError { field: format!("{parent}{}", error.field), ..error })?,
            labels: metadata.into_iter().flat_map(|metadata| metadata.labels.iter().flatten()).collect(),
            field: format!("{parent}spec"),
            priority: spec.priority,
            runtime_class: spec.runtime_class_name.clone().filter(|name| !name.is_empty()),
            ephemeral_volumes: volumes
                .map(|volume| PersistentVolumeClaim {
                    metadata: volume.metadata.unwrap_or_default(),
                    spec: Some(volume.spec),
                    status: None,
                })
                .collect(),
            device_claims: spec
                .resource_claims
                .iter()
                .flatten()
                .filter_map(|claim| claim.resource_claim_template_name.clone())
                .collect(),
            injection: injection(marks.map(|(key, value)| (key.as_str(), value.as_str()))),
        })
    }
}

type Parts = (Controller, Option<u64>, Strategy, Option<PodTemplateSpec>);

impl Workload {
    /// `None` for a kind that makes no pods.
    pub fn decode(kind: &str, from: &mut impl Decode) -> Result<Option<Self>, FieldError> {
        let (controller, replicas, strategy, template) = match kind {
            "Deployment" => deployment(from.typed()?)?,
            "StatefulSet" => stateful_set(from.typed()?)?,
            "DaemonSet" => daemon_set(from.typed()?)?,
            "ReplicaSet" => {
                let spec = from.typed::<ReplicaSet>()?.spec;
                (Controller::ReplicaSet, count(spec.replicas, "spec.replicas")?, Strategy::Never, spec.template)
            }
            "ReplicationController" => {
                let spec = from.typed::<ReplicationController>()?.spec.unwrap_or_default();
                (Controller::ReplicaSet, count(spec.replicas, "spec.replicas")?, Strategy::Never, spec.template)
            }
            "Job" => {
                let Job { spec, status, .. } = from.typed()?;
                let spec = spec.unwrap_or_default();
                job(Controller::Job { work_left: status.and_then(|status| work_left(&spec, &status)) }, spec, "spec")?
            }
            "CronJob" => {
                let spec = from.typed::<CronJob>()?.spec;
                let run = spec.job_template.spec.unwrap_or_default();
                job(
                    Controller::CronJob,
                    JobSpec { suspend: run.suspend.max(spec.suspend), ..run },
                    "spec.jobTemplate.spec",
                )?
            }
            _ => return Ok(None),
        };
        let parent = if kind == "CronJob" { "spec.jobTemplate.spec.template." } else { "spec.template." };
        let written = parent.split_terminator('.').fold(from.json(), |value, key| &value[key]);
        let template = template.unwrap_or_default();
        let template = Template::new(template.metadata.as_ref(), template.spec.as_ref(), parent)?;
        Ok(Some(Self { controller, replicas, strategy, template, fingerprint: Fingerprint::of(written) }))
    }
}

fn deployment(deployment: Deployment) -> Result<Parts, FieldError> {
    let spec = deployment.spec;
    let strategy = spec.strategy.unwrap_or_default();
    let (rolling, field) = (strategy.rolling_update.unwrap_or_default(), "spec.strategy.rollingUpdate");
    let strategy = match strategy.type_.as_deref() {
        Some("Recreate") => Strategy::Recreate,
        None | Some("" | "RollingUpdate") => Strategy::Rolling {
            surge: portion(rolling.max_surge, field, "maxSurge")?.unwrap_or(Portion::PercentUp(25)),
            unavailable: portion(rolling.max_unavailable, field, "maxUnavailable")?
                .unwrap_or(Portion::PercentUp(25))
                .rounded_down(),
        },
        Some(other) => {
            return Err(FieldError {
                field: "spec.strategy.type".into(),
                reason: format!("{other:?} is not a strategy; use RollingUpdate or Recreate"),
            });
        }
    };
    let controller = Controller::Deployment { paused: spec.paused == Some(true) };
    Ok((controller, count(spec.replicas, "spec.replicas")?, strategy, Some(spec.template)))
}

fn stateful_set(set: StatefulSet) -> Result<Parts, FieldError> {
    let spec = set.spec;
    let update = spec.update_strategy.unwrap_or_default();
    let partition = count(
        update.rolling_update.and_then(|rolling| rolling.partition),
        "spec.updateStrategy.rollingUpdate.partition",
    )?;
    let strategy = match update.type_.as_deref() {
        Some("OnDelete") => Strategy::Never,
        _ => Strategy::Rolling { surge: Portion::Pods(0), unavailable: Portion::Pods(1) },
    };
    let mut claims = spec.volume_claim_templates.unwrap_or_default();
    for claim in &mut claims {
        claim.metadata.labels.get_or_insert_default().extend(spec.selector.match_labels.clone().unwrap_or_default());
    }
    let first_ordinal = count(spec.ordinals.and_then(|ordinals| ordinals.start), "spec.ordinals.start")?.unwrap_or(0);
    let controller = Controller::StatefulSet {
        claims,
        parallel: spec.pod_management_policy.as_deref() == Some("Parallel"),
        first_ordinal,
        partition: partition.unwrap_or(0),
    };
    Ok((controller, count(spec.replicas, "spec.replicas")?, strategy, Some(spec.template)))
}

fn daemon_set(set: DaemonSet) -> Result<Parts, FieldError> {
    let spec = set.spec;
    let strategy = spec.update_strategy.unwrap_or_default();
    let (rolling, field) = (strategy.rolling_update.unwrap_or_default(), "spec.updateStrategy.rollingUpdate");
    let strategy = match strategy.type_.as_deref() {
        Some("OnDelete") => Strategy::Never,
        _ => Strategy::Rolling {
            surge: portion(rolling.max_surge, field, "maxSurge")?.unwrap_or(Portion::Pods(0)),
            unavailable: portion(rolling.max_unavailable, field, "maxUnavailable")?.unwrap_or(Portion::Pods(1)),
        },
    };
    let scheduled = set.status.and_then(|status| status.desired_number_scheduled.try_into().ok());
    Ok((Controller::DaemonSet { scheduled }, None, strategy, Some(spec.template)))
}

fn job(controller: Controller, spec: JobSpec, field: &str) -> Result<Parts, FieldError> {
    let parallelism = count(spec.parallelism, &format!("{field}.parallelism"))?.unwrap_or(1);
    let completions = count(spec.completions, &format!("{field}.completions"))?.unwrap_or(parallelism);
    let pods = if spec.suspend == Some(true) { 0 } else { parallelism.min(completions) };
    // A Job's template cannot be changed, so a tool that upgrades one deletes it first.
    Ok((controller, Some(pods), Strategy::Recreate, Some(spec.template)))
}

fn work_left(spec: &JobSpec, status: &JobStatus) -> Option<u64> {
    let ends = ["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"];
    let ended =
        status.conditions.iter().flatten().any(|met| met.status == "True" && ends.contains(&met.type_.as_str()));
    let left = match (spec.completions, status.succeeded.unwrap_or(0)) {
        _ if ended => 0,
        (Some(completions), succeeded) => completions.saturating_sub(succeeded),
        // Without `completions`, the first success stops it from starting pods.
        (None, 1..) => status.active.unwrap_or(0),
        (None, _) => return None,
    };
    Some(left.try_into().unwrap_or(0))
}

fn count(value: Option<i32>, field: &str) -> Result<Option<u64>, FieldError> {
    let negative = |_| FieldError { field: field.into(), reason: "must be greater than or equal to 0".into() };
    value.map(|value| u64::try_from(value).map_err(negative)).transpose()
}

fn portion(value: Option<IntOrString>, parent: &str, field: &str) -> Result<Option<Portion>, FieldError> {
    let parsed = value.map(|value| match value {
        IntOrString::Int(pods) => pods.try_into().ok().map(Portion::Pods),
        IntOrString::String(text) => text.strip_suffix('%')?.parse().ok().map(Portion::PercentUp),
    });
    let reason = "must be a number of pods or a percentage, such as 1 or 25%";
    parsed
        .map(|portion| portion.ok_or_else(|| FieldError { field: format!("{parent}.{field}"), reason: reason.into() }))
        .transpose()
}
