//! What piles up over many releases and runs, and the quotas that it will outgrow.

use kquota_evaluators::{Footprint, ResourceList, ResourceName};
use kquota_workloads::{Controller, History, Pods, finished};

use crate::simulate::{Expansion, QuotaUsage, Record, counted};

/// The most that a workload's past adds to what it has at rest.
pub(super) fn growth(
    quota: &QuotaUsage,
    expansion: &Expansion,
    pods: &Pods,
    record: &Record,
) -> ResourceList {
    let most = match (pods.workload().history(), pods.pod()) {
        // The old ones are deleted only once a rollout is over, so the present and the next are
        // there beside them.
        (Some(History::Revisions { limit, .. }), _) => {
            let revision = quota.charge_of_all(pods.revision());
            revision.times(limit + 2)
        }
        (_, Ok(pod))
            if pods.workload().controller() == Controller::CronJob && !pods.is_asleep() =>
        {
            of_cron_job(quota, expansion, pods, pod)
        }
        _ => return ResourceList::default(),
    };
    most.beyond(&record.owned.charge_of_history(quota.quota, &quota.context))
}

/// The Jobs that it keeps and the one that runs, with all their pods that have ended.
fn of_cron_job(
    quota: &QuotaUsage,
    cron_job: &Expansion,
    pods: &Pods,
    pod: &Footprint,
) -> ResourceList {
    let (succeeded, failed) = match pods.workload().history() {
        Some(History::Jobs { succeeded, failed }) => (*succeeded, *failed),
        _ => (0, 0),
    };
    let ended_pod = quota.charge_of(&finished(pod));
    let job = quota.charge_of(&counted("jobs.batch", &cron_job.manifest.labels));

    let mut most = job.times(succeeded + failed + 1);
    most.add(&ended_pod.times(pods.most_ended_pods()));
    most
}

/// What piles up under a quota's name, and what then happens.
pub(super) fn explain(name: &ResourceName) -> &'static str {
    match name.as_str().trim_start_matches("count/") {
        "secrets" => {
            "Helm keeps a Secret for each revision, and fails without room for it (Argo CD keeps none)"
        }
        "jobs.batch" | "pods" => {
            "a CronJob keeps its last Jobs with their pods, and stops without room for the next"
        }
        _ => "a workload keeps its old revisions, and cannot roll out without room for the next",
    }
}
