//! Pods that the model does not make: a CronJob's, a DaemonSet's on unknown nodes, those of a
//! workload that is woken from zero, and the next ones of a running workload.

use std::cell::LazyCell;
use std::collections::HashMap;

use kquota_evaluators::{Refusal, ResourceList};
use kquota_workloads::{Controller, Pods};

use super::Run;
use super::objects::{about, hint};
use crate::Baseline;
use crate::finding::{Finding, Reason, Severity};
use crate::simulate::{Applied, Expansion, QuotaId, QuotaUsage, Role};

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
        if !has_only_later_pods(applied) {
            continue;
        }
        let refusal = refusal(run, expansion, |usage| usage.can_refuse());
        // Without a baseline this may be an upgrade, so a hook counts if no room would help it.
        let is_hopeless = matches!(refusal, Some((Severity::Error, _)));
        let may_be_upgrade = matches!(run.baseline, Baseline::Empty);
        if applied.is_dormant && !(is_hopeless && may_be_upgrade) {
            continue;
        }
        match refusal {
            Some((severity, why)) => findings.push(never(expansion, severity, why)),
            // While the release does not fit, it is not known what will run beside these pods.
            None if starts_later(expansion) && !is_refused => {
                let why = refusal_of_runs(run, expansion, &lasting, |usage| usage.can_refuse());
                findings.extend(why.map(|why| never(expansion, Severity::Error, why)));
            }
            None => {}
        }
    }

    // What a quota of the input does to others fails a run only on request.
    let severity = run.severity_of_forecast(Reason::PodsRefused);
    for expansion in run
        .release
        .bystanders
        .iter()
        .filter(|other| will_make_pods(run, other))
    {
        let why = refusal_for_good(run, expansion, &lasting, refuses_bystanders);
        findings.extend(why.map(|why| never(expansion, severity, why)));
    }
    findings
}

fn has_only_later_pods(applied: &Applied) -> bool {
    let can_be_woken = applied
        .expansion
        .pods
        .as_ref()
        .is_some_and(Pods::can_be_woken);
    let is_waiting = applied
        .pods
        .is_none_or(|pods| pods.wanted == 0 && can_be_woken);
    is_waiting && applied.rejection.is_none()
}

pub(super) fn refuses_bystanders(usage: &QuotaUsage) -> bool {
    usage.can_refuse() && usage.checks_all_workloads()
}

/// Why a workload would never get its next pod, `among` some of the quotas.
pub(super) fn refusal_for_good(
    run: &Run,
    expansion: &Expansion,
    lasting: &HashMap<QuotaId, ResourceList>,
    among: impl Fn(&QuotaUsage) -> bool + Copy,
) -> Option<String> {
    match refusal(run, expansion, among) {
        Some((_, why)) => Some(why),
        None if is_cron_job(expansion) => refusal_of_runs(run, expansion, lasting, among),
        None => None,
    }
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
            let hint = hint(run, expansion, rejection);
            return Some((Severity::Error, format!("{rejection}{hint}")));
        }
    };
    let quotas = run.quotas();
    let namespace = expansion.namespace();
    let when_empty = |id| quotas.headroom_if(id, namespace, |_| ResourceList::none());
    let mut refusals = Vec::new();
    // A StatefulSet that has pods has their claims already.
    let claims = starts_later(expansion).then(|| pods.claims());
    for object in claims.into_iter().flatten().chain([pod]) {
        let considered = quotas
            .asked(namespace, [&object.labels])
            .filter(|usage| among(usage));
        let asked = quotas.demands(considered, namespace, object, None);
        refusals.extend(
            asked
                .iter()
                .filter_map(|it| it.refusal(&when_empty(it.key))),
        );
    }
    // As in the API server, what a pod leaves out is reported before any excess.
    let is_excess = |refusal: &Refusal| refusal.is_for_lack_of_room();
    let refusal = refusals.into_iter().min_by_key(is_excess)?;
    // A hook that is skipped, or a DaemonSet's pod, may never be asked for.
    let severity = if is_excess(&refusal) && !starts_later(expansion) {
        Severity::Warning
    } else {
        Severity::Error
    };
    Some((severity, refusal.to_string()))
}

/// Whether it is at rest without pods, and will ask for one by itself.
fn starts_later(expansion: &Expansion) -> bool {
    is_cron_job(expansion) || expansion.pods.as_ref().is_some_and(Pods::can_be_woken)
}

fn is_cron_job(expansion: &Expansion) -> bool {
    let pods = expansion.pods.as_ref();
    pods.is_some_and(|pods| {
        pods.workload().controller() == Controller::CronJob && !pods.is_asleep()
    })
}

/// What each quota holds when every Job has ended.
pub(super) fn lasting_usage(run: &Run) -> HashMap<QuotaId, ResourceList> {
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
                .subtract(&job.owned.charge_of_pods(usage.quota, &usage.context));
        }
    }
    lasting
}

/// Why a CronJob's run, or the first pod of a workload that is woken, does not get through beside
/// what always runs, even without its own history.
fn refusal_of_runs(
    run: &Run,
    workload: &Expansion,
    lasting: &HashMap<QuotaId, ResourceList>,
    among: impl Fn(&QuotaUsage) -> bool,
) -> Option<String> {
    let record = run.actual.cluster.record_of(&workload.manifest.id)?;
    let pods = workload.pods.as_ref()?;

    let quotas = run.quotas();
    let namespace = workload.namespace();
    let without_history = |usage: &QuotaUsage| {
        let history = record.owned.charge_of_history(usage.quota, &usage.context);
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
        .asked(namespace, workload.labels())
        .filter(|usage| usage.member.is_none());
    wholes.filter(|usage| among(usage)).find_map(|usage| {
        let (what, amount) = first_demand(run, workload, pods, usage);
        let refusal = quotas
            .headroom_if(usage.id, namespace, used)
            .refusal(&amount)?;
        Some(format!(
            "{what} does not fit beside what always runs: {refusal}"
        ))
    })
}

/// What a workload without pods asks of a quota when it starts, and the words for that.
fn first_demand(
    run: &Run,
    workload: &Expansion,
    pods: &Pods,
    usage: &QuotaUsage,
) -> (&'static str, ResourceList) {
    if is_cron_job(workload) {
        let labels = &workload.manifest.labels;
        return (
            "one run",
            pods.charge_of_one_run(labels, usage.quota, &usage.context),
        );
    }
    let mut pod = usage.charge_of_all(pods.pod());
    // A StatefulSet that has run before has its claims already.
    if matches!(run.baseline, Baseline::Empty) {
        pod.add(&usage.charge_of_all(pods.claims()));
    }
    match pods.when_woken() {
        Some(count @ 2..) => ("its parallelism", pod.times(count)),
        _ => ("one pod", pod),
    }
}
