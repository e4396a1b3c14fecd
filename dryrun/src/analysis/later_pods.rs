//! Pods that the model does not make: a CronJob's, a DaemonSet's on unknown nodes, and the next
//! ones of a running workload.

use std::cell::LazyCell;
use std::collections::HashMap;

use kquota_evaluators::{PlacedDemand, Refusal, ResourceList};
use kquota_model::Controller;

use super::Run;
use super::objects::{about, hint};
use crate::finding::{Finding, Reason, Severity};
use crate::model::{Expansion, QuotaId, QuotaUsage, Role};
use crate::{Baseline, FailOn};

/// For each workload that has no pods yet, and would never get one.
pub(super) fn list(run: &Run, is_refused: bool) -> Vec<Finding> {
    let lasting = LazyCell::new(|| lasting_usage(run));
    let never = |expansion, severity, why| {
        let message = format!("every pod will be refused: {why}");
        about(expansion, severity, Reason::PodsRefused, message)
    };
    let mut findings = Vec::new();
    for applied in &run.actual.applied {
        let expansion = applied.expansion;
        if applied.pods.is_some() || applied.rejection.is_some() {
            continue;
        }
        let refusal = refusal(run, expansion, |_| true);
        // Without a baseline this may be an upgrade, so a hook counts if no room would help it.
        let is_hopeless = matches!(refusal, Some((Severity::Error, _)));
        let may_be_upgrade = matches!(run.baseline, Baseline::Empty);
        if applied.is_dormant && !(is_hopeless && may_be_upgrade) {
            continue;
        }
        match refusal {
            Some((severity, why)) => findings.push(never(expansion, severity, why)),
            // While the release does not fit, it is not known what will run beside a CronJob.
            None if is_cron_job(expansion) && !is_refused => {
                let why = refusal_of_runs(run, expansion, &lasting, |_| true);
                findings.extend(why.map(|why| never(expansion, Severity::Error, why)));
            }
            None => {}
        }
    }

    // What a changed quota does to others fails a run only on request.
    let severity = run.severity(&[FailOn::Stuck, FailOn::Slow]);
    for expansion in run
        .release
        .bystanders
        .iter()
        .filter(|other| will_make_pods(run, other))
    {
        let mut why = refusal(run, expansion, |usage| usage.is_changed()).map(|(_, why)| why);
        if why.is_none() && is_cron_job(expansion) {
            why = refusal_of_runs(run, expansion, &lasting, |usage| usage.is_changed());
        }
        findings.extend(why.map(|why| never(expansion, severity, why)));
    }
    findings
}

/// Whether a bystander is a workload of its own, whose next pods would get as far as quota.
pub(super) fn will_make_pods(run: &Run, bystander: &Expansion) -> bool {
    let record = run.actual.cluster.record_of(&bystander.manifest.id);
    record.is_some_and(|record| record.role == Role::Lasting)
        && bystander
            .pods
            .as_ref()
            .is_some_and(|pods| pods.pod().is_ok())
}

/// Why a workload's pods would be refused even if the quotas were empty, `among` some of them.
pub(super) fn refusal(
    run: &Run,
    expansion: &Expansion,
    among: impl Fn(&QuotaUsage) -> bool,
) -> Option<(Severity, String)> {
    let pods = expansion.pods.as_ref()?;
    if pods.is_asleep() {
        return None;
    }
    let pod = match pods.pod() {
        Ok(pod) => pod,
        Err(rejection) => {
            return Some((Severity::Error, format!("{rejection}{}", hint(rejection))));
        }
    };
    let quotas = run.quotas();
    let namespace = expansion.namespace();
    let written = quotas
        .asked(namespace, [&pod.labels])
        .filter(|usage| usage.written.is_some() && among(usage));
    let asked = quotas.demands(written, namespace, pod, None);
    let when_empty = |id: &QuotaId| quotas.standing_if(*id, namespace, |_| ResourceList::none());
    let (_, denial) = PlacedDemand::first_denial(&asked, when_empty)?;
    let severity = match denial.refusal() {
        // It may never be asked for, and raising the quota would cure it.
        Refusal::Exceeded { .. } if !is_cron_job(expansion) => Severity::Warning,
        Refusal::Exceeded { .. } | Refusal::MustSpecify { .. } => Severity::Error,
    };
    Some((severity, denial.to_string()))
}

fn is_cron_job(expansion: &Expansion) -> bool {
    let pods = expansion.pods.as_ref();
    pods.is_some_and(|pods| {
        pods.workload().controller() == Controller::CronJob && !pods.is_asleep()
    })
}

/// What each quota holds when every Job has ended.
fn lasting_usage(run: &Run) -> HashMap<QuotaId, ResourceList> {
    let quotas = run.quotas();
    let mut lasting: HashMap<_, _> = quotas
        .iter()
        .map(|usage| (usage.id, usage.used.clone()))
        .collect();
    let records = run.actual.cluster.records();
    for (id, job) in records.filter(|(_, record)| record.role == Role::Job) {
        for usage in quotas.selecting(id.namespace(), job.labels()) {
            lasting
                .entry(usage.id)
                .or_default()
                .subtract(&job.made.share_of_pods(usage.quota, &usage.nodes));
        }
    }
    lasting
}

/// Why a CronJob's run does not get through beside what always runs, even without its own history.
fn refusal_of_runs(
    run: &Run,
    cron_job: &Expansion,
    lasting: &HashMap<QuotaId, ResourceList>,
    among: impl Fn(&QuotaUsage) -> bool,
) -> Option<String> {
    let record = run.actual.cluster.record_of(&cron_job.manifest.id)?;
    let pods = cron_job.pods.as_ref()?;

    let quotas = run.quotas();
    let namespace = cron_job.namespace();
    let without_history = |usage: &QuotaUsage| {
        let history = record.made.share_of_history(usage.quota, &usage.nodes);
        let others = lasting.get(&usage.id)?.beyond(&history);
        Some((usage.id, others))
    };
    let beside: HashMap<_, _> = quotas
        .selecting(namespace, record.labels())
        .into_iter()
        .filter_map(without_history)
        .collect();
    let used = |id| {
        beside
            .get(&id)
            .or(lasting.get(&id))
            .unwrap_or(ResourceList::none())
    };

    let wholes = quotas
        .asked(namespace, cron_job.labels())
        .filter(|usage| usage.member.is_none());
    wholes
        .filter(|usage| usage.can_refuse() && among(usage))
        .find_map(|usage| {
            let amount =
                pods.share_of_one_run(&cron_job.manifest.labels, usage.quota, &usage.nodes);
            let denial = quotas
                .standing_if(usage.id, namespace, used)
                .denial(&amount)?;
            Some(format!(
                "one run does not fit beside what always runs: {denial}"
            ))
        })
}
