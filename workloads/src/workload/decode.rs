//! Reads each kind of workload, with its controller's defaults.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job, JobSpec, JobStatus};
use k8s_openapi::api::core::v1::{PodTemplateSpec, ReplicationController};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kquota_evaluators::{FieldError, GroupResource};

use super::{Controller, Details, Fields, History, JobLabels, JobRun, KUEUE_QUEUE, Workload};
use crate::strategy::{Portion, Strategy};
use crate::{Fingerprint, Template};

const REPLICA_SETS: GroupResource = GroupResource::from_static("replicasets.apps");
const CONTROLLER_REVISIONS: GroupResource = GroupResource::from_static("controllerrevisions.apps");

/// A workload whose template has not been read yet.
struct Parts {
    controller: Controller,
    replicas: Option<u64>,
    strategy: Strategy,
    template: PodTemplateSpec,
    details: Details,
}

impl Workload {
    /// Reads an object of a built-in kind. `None` for a kind that makes no pods.
    pub fn decode(kind: &str, from: &mut impl Fields) -> Result<Option<Self>, FieldError> {
        let Parts {
            controller,
            replicas,
            strategy,
            template,
            details,
        } = match kind {
            "Deployment" => deployment(from.typed()?)?,
            "StatefulSet" => stateful_set(from.typed()?)?,
            "DaemonSet" => daemon_set(from.typed()?)?,
            "ReplicaSet" => {
                let spec = from.typed::<ReplicaSet>()?.spec;
                replica_set(spec.replicas, spec.template)?
            }
            "ReplicationController" => {
                let spec = from
                    .typed::<ReplicationController>()?
                    .spec
                    .unwrap_or_default();
                replica_set(spec.replicas, spec.template)?
            }
            "Job" => job(from.typed()?)?,
            "CronJob" => cron_job(from.typed()?)?,
            _ => return Ok(None),
        };
        let parent = controller.template_field();
        let fingerprint = Fingerprint::of(controller.template_in(from.json()));
        let template = Template::under(
            parent,
            &template.metadata.unwrap_or_default(),
            &template.spec.unwrap_or_default(),
        )?;
        Ok(Some(Self {
            controller,
            replicas,
            strategy,
            template,
            fingerprint,
            details,
        }))
    }
}

fn deployment(Deployment { spec, .. }: Deployment) -> Result<Parts, FieldError> {
    let written = spec.strategy.unwrap_or_default();
    let strategy = match written.type_.as_deref() {
        Some("Recreate") => Strategy::Recreate,
        None | Some("" | "RollingUpdate") => {
            let rolling = written.rolling_update.unwrap_or_default();
            let surge = portion(rolling.max_surge, "spec.strategy.rollingUpdate.maxSurge")?;
            let unavailable = portion(
                rolling.max_unavailable,
                "spec.strategy.rollingUpdate.maxUnavailable",
            )?;
            Strategy::Rolling {
                surge: surge.unwrap_or(Portion::PercentUp(25)),
                unavailable: unavailable.map_or(Portion::PercentDown(25), Portion::rounded_down),
            }
        }
        Some(other) => {
            let reason = format!("{other:?} is not a strategy; use RollingUpdate or Recreate");
            return Err(FieldError {
                field: "spec.strategy.type".into(),
                reason,
            });
        }
    };
    Ok(Parts {
        controller: Controller::Deployment,
        replicas: count(spec.replicas, "spec.replicas")?,
        strategy,
        template: spec.template,
        details: Details {
            paused: spec.paused == Some(true),
            history: Some(revisions(REPLICA_SETS, spec.revision_history_limit)),
            ..Details::default()
        },
    })
}

fn replica_set(
    replicas: Option<i32>,
    template: Option<PodTemplateSpec>,
) -> Result<Parts, FieldError> {
    Ok(Parts {
        controller: Controller::ReplicaSet,
        replicas: count(replicas, "spec.replicas")?,
        strategy: Strategy::Never,
        template: template.unwrap_or_default(),
        details: Details::default(),
    })
}

fn stateful_set(StatefulSet { spec, .. }: StatefulSet) -> Result<Parts, FieldError> {
    let update = spec.update_strategy.unwrap_or_default();
    let strategy = match update.type_.as_deref() {
        Some("OnDelete") => Strategy::Never,
        _ => Strategy::Rolling {
            surge: Portion::Pods(0),
            unavailable: Portion::Pods(1),
        },
    };
    let mut claim_templates = spec.volume_claim_templates.unwrap_or_default();
    // The controller gives each claim the labels of its selector.
    for claim in &mut claim_templates {
        claim
            .metadata
            .labels
            .get_or_insert_default()
            .extend(spec.selector.match_labels.clone().unwrap_or_default());
    }
    let partition = update.rolling_update.and_then(|rolling| rolling.partition);
    let first_ordinal = spec.ordinals.and_then(|ordinals| ordinals.start);
    let details = Details {
        claim_templates,
        history: Some(revisions(CONTROLLER_REVISIONS, spec.revision_history_limit)),
        starts_in_parallel: spec.pod_management_policy.as_deref() == Some("Parallel"),
        partition: count(partition, "spec.updateStrategy.rollingUpdate.partition")?.unwrap_or(0),
        first_ordinal: count(first_ordinal, "spec.ordinals.start")?.unwrap_or(0),
        ..Details::default()
    };
    Ok(Parts {
        controller: Controller::StatefulSet,
        replicas: count(spec.replicas, "spec.replicas")?,
        strategy,
        template: spec.template,
        details,
    })
}

fn daemon_set(DaemonSet { spec, status, .. }: DaemonSet) -> Result<Parts, FieldError> {
    let update = spec.update_strategy.unwrap_or_default();
    let strategy = match update.type_.as_deref() {
        Some("OnDelete") => Strategy::Never,
        _ => {
            let rolling = update.rolling_update.unwrap_or_default();
            let surge = portion(
                rolling.max_surge,
                "spec.updateStrategy.rollingUpdate.maxSurge",
            )?;
            let unavailable = portion(
                rolling.max_unavailable,
                "spec.updateStrategy.rollingUpdate.maxUnavailable",
            )?;
            Strategy::Rolling {
                surge: surge.unwrap_or(Portion::Pods(0)),
                unavailable: unavailable.unwrap_or(Portion::Pods(1)),
            }
        }
    };
    let scheduled = status.and_then(|status| status.desired_number_scheduled.try_into().ok());
    Ok(Parts {
        controller: Controller::DaemonSet,
        replicas: None,
        strategy,
        template: spec.template,
        details: Details {
            scheduled,
            history: Some(revisions(CONTROLLER_REVISIONS, spec.revision_history_limit)),
            ..Details::default()
        },
    })
}

fn revisions(resource: GroupResource, limit: Option<i32>) -> History {
    History::Revisions {
        resource,
        limit: at_least_zero(limit.unwrap_or(10)),
    }
}

fn job(Job { spec, status, .. }: Job) -> Result<Parts, FieldError> {
    let spec = spec.unwrap_or_default();
    let status = status.unwrap_or_default();
    let work_left = work_left(&spec, &status);
    let mut parts = one_run(Controller::Job, spec, "spec")?;
    parts.details.work_left = work_left;
    if has_ended(&status) {
        let succeeded = at_least_zero(status.succeeded.unwrap_or(0));
        let failed = at_least_zero(status.failed.unwrap_or(0));
        parts.details.run.ended_with = Some(succeeded + failed);
    }
    Ok(parts)
}

fn cron_job(CronJob { spec, .. }: CronJob) -> Result<Parts, FieldError> {
    let mut run = spec.job_template.spec.unwrap_or_default();
    let job_labels = spec.job_template.metadata.and_then(|job| job.labels);
    if job_labels.is_some_and(|labels| labels.contains_key(KUEUE_QUEUE)) {
        run.suspend = None;
    }
    if spec.suspend == Some(true) {
        run.suspend = Some(true);
    }
    let is_deleted_at_once = run.ttl_seconds_after_finished == Some(0);
    let mut parts = one_run(Controller::CronJob, run, "spec.jobTemplate.spec")?;
    if !is_deleted_at_once {
        parts.details.history = Some(History::Jobs {
            succeeded: at_least_zero(spec.successful_jobs_history_limit.unwrap_or(3)),
            failed: at_least_zero(spec.failed_jobs_history_limit.unwrap_or(1)),
        });
    }
    Ok(parts)
}

fn one_run(controller: Controller, spec: JobSpec, field: &str) -> Result<Parts, FieldError> {
    let parallelism = count(spec.parallelism, &format!("{field}.parallelism"))?.unwrap_or(1);
    let completions =
        count(spec.completions, &format!("{field}.completions"))?.unwrap_or(parallelism);
    let at_once = parallelism.min(completions);
    let (pods, suspended_pods) = match spec.suspend {
        Some(true) => (0, at_once),
        _ => (at_once, 0),
    };
    let pod_spec = spec.template.spec.as_ref();
    // Such a pod's containers start again inside it, so a failure leaves no further pod.
    let restarts = pod_spec.and_then(|pod| pod.restart_policy.as_deref()) == Some("OnFailure");
    let failures = if restarts {
        0
    } else {
        at_least_zero(spec.backoff_limit.unwrap_or(6))
    };
    let details = Details {
        run: JobRun {
            completions,
            failures,
            ended_with: None,
        },
        job_labels: JobLabels {
            name: spec.manual_selector != Some(true),
            index: spec.completion_mode.as_deref() == Some("Indexed"),
        },
        suspended_pods,
        ..Details::default()
    };
    Ok(Parts {
        controller,
        replicas: Some(pods),
        // A Job's template cannot be changed, so a tool that upgrades one deletes it first.
        strategy: Strategy::Recreate,
        template: spec.template,
        details,
    })
}

fn has_ended(status: &JobStatus) -> bool {
    let ends = ["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"];
    let mut conditions = status.conditions.iter().flatten();
    status.completion_time.is_some()
        || conditions.any(|met| met.status == "True" && ends.contains(&met.type_.as_str()))
}

fn work_left(spec: &JobSpec, status: &JobStatus) -> Option<u64> {
    let left = match (spec.completions, status.succeeded.unwrap_or(0)) {
        _ if has_ended(status) => 0,
        (_, ..=0) => return None,
        (Some(completions), succeeded) => completions.saturating_sub(succeeded),
        // Without `completions`, the first success stops it from starting pods.
        (None, _) => status.active.unwrap_or(0),
    };
    Some(at_least_zero(left))
}

fn at_least_zero(count: i32) -> u64 {
    count.try_into().unwrap_or(0)
}

fn count(value: Option<i32>, field: &str) -> Result<Option<u64>, FieldError> {
    let negative = |_| FieldError {
        field: field.into(),
        reason: "must be greater than or equal to 0".into(),
    };
    value
        .map(|value| u64::try_from(value).map_err(negative))
        .transpose()
}

fn portion(value: Option<IntOrString>, field: &str) -> Result<Option<Portion>, FieldError> {
    let portion = match value {
        None => return Ok(None),
        Some(IntOrString::Int(pods)) => pods.try_into().ok().map(Portion::Pods),
        Some(IntOrString::String(text)) => text
            .strip_suffix('%')
            .and_then(|percent| percent.parse().ok())
            .map(Portion::PercentUp),
    };
    if portion.is_none() {
        let reason = "must be a number of pods or a percentage, such as 1 or 25%";
        return Err(FieldError {
            field: field.into(),
            reason: reason.into(),
        });
    }
    Ok(portion)
}
