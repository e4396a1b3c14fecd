//! Pods that the model does not make: a CronJob's, a DaemonSet's on unknown nodes, and the next
//! ones of a running workload.

use std::collections::HashMap;

use kquota_evaluators::{Demand, Footprint, Refusal, ResourceList, demands};
use kquota_model::Controller;

use super::Run;
use super::objects::{about, hint};
use crate::finding::{Finding, Reason, Severity};
use crate::model::{Expansion, QuotaId, QuotaUsage, Role, counted};

/// For each workload that has no pods yet, and would never get one.
pub(super) fn list(run: &Run, is_refused: bool) -> Vec<Finding> {
    let mut lasting = None;
    let mut findings = Vec::new();
    for applied in &run.actual.applied {
        let expansion = applied.expansion;
        if applied.pods.is_some() || applied.rejection.is_some() {
            continue;
        }
        let mut refusal = refusal(run, expansion, |_| true);
        // While the release does not fit, it is not known what will run beside a CronJob.
        if refusal.is_none() && is_cron_job(expansion) && !is_refused {
            let lasting = lasting.get_or_insert_with(|| lasting_usage(run));
            refusal = refusal_of_runs(run, expansion, lasting).map(|why| (Severity::Error, why));
        }
        if let Some((severity, why)) = refusal {
            let message = format!("every pod will be refused: {why}");
            findings.push(about(expansion, severity, Reason::PodsRefused, message));
        }
    }
    findings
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
    let pod = match &pods.pod {
        Ok(pod) => pod,
        Err(rejection) => {
            return Some((Severity::Error, format!("{rejection}{}", hint(rejection))));
        }
    };
    let mut asked = asked_of(run, expansion, pod);
    asked.retain(|demand| among(&run.quotas()[demand.key]));
    let empty = ResourceList::default();
    let (_, refusal) = Demand::first_refusal(&asked, |_| &empty)?;
    let severity = match refusal {
        // It may never be asked for, and raising the quota would cure it.
        Refusal::Exceeded { .. } if !is_cron_job(expansion) => Severity::Warning,
        Refusal::Exceeded { .. } | Refusal::MustSpecify { .. } => Severity::Error,
    };
    Some((severity, refusal.to_string()))
}

fn is_cron_job(expansion: &Expansion) -> bool {
    let pods = expansion.pods.as_ref();
    pods.is_some_and(|pods| pods.workload.controller() == Controller::CronJob && !pods.is_asleep())
}

fn asked_of<'r>(run: &'r Run, by: &Expansion, object: &Footprint) -> Vec<Demand<'r, QuotaId>> {
    let asked = run.quotas().asked(by.namespace());
    let written = asked.filter(|usage| usage.written.is_some());
    demands(written.map(|usage| (usage.id, usage.quota)), object, None)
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
        for usage in quotas.covering(id.namespace()) {
            lasting
                .entry(usage.id)
                .or_default()
                .subtract(&job.share_of_pods(usage));
        }
    }
    lasting
}

/// Why a CronJob gets no Job or no pod beside what always runs, even without its own history.
fn refusal_of_runs(
    run: &Run,
    cron_job: &Expansion,
    lasting: &HashMap<QuotaId, ResourceList>,
) -> Option<String> {
    let record = run.actual.cluster.record_of(&cron_job.manifest.id)?;
    let pod = cron_job.pods.as_ref()?.pod.as_deref().ok()?;
    let job = counted("jobs.batch", &cron_job.manifest.labels);
    let mut asked = asked_of(run, cron_job, &job);
    asked.extend(asked_of(run, cron_job, pod));
    asked
        .iter()
        .filter(|demand| demand.is_enforced())
        .find_map(|demand| {
            let own = record.history.share(&run.quotas()[demand.key]);
            let refusal = demand.refusal(&lasting.get(&demand.key)?.beyond(&own))?;
            Some(format!("beside what always runs, {refusal}"))
        })
}
