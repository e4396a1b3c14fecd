//! What became of each object, and how each workload would roll out.

use kquota_evaluators::{Demand, Refusal, ResourceList, demands};

use super::Run;
use crate::analysis::needs::Trouble;
use crate::finding::{Finding, Reason, Severity};
use crate::model::cluster::{Applied, PodCount};
use crate::model::plan::{Plan, Pods};
use crate::model::rollout::Outcome;
use crate::options::FailOn;
use crate::report::ObjectReport;

fn about(run: &Run, index: usize, severity: Severity, reason: Reason, message: String) -> Finding {
    let manifest = run.plans[index].manifest;
    let finding = Finding::new(severity, reason, manifest.place.clone(), format!("{}: {message}", manifest.id));
    Finding { object: Some(index), ..finding }
}

/// The cluster's classes are not in the input unless the user put them there.
fn with_hint(message: &str) -> String {
    let missing = message.contains("no PriorityClass with name") || message.contains("pod rejected: RuntimeClass");
    format!("{message}{}", if missing { " (add the class to the input, or use --live)" } else { "" })
}

pub fn outcomes(run: &Run, applied: Vec<Applied>, findings: &mut Vec<Finding>) -> Vec<ObjectReport> {
    let report = |(index, (plan, applied)): (usize, (&Plan, Applied))| {
        let mut refused = |message| findings.push(about(run, index, Severity::Error, Reason::Refused, message));
        applied.refusal.iter().for_each(|message| refused(with_hint(message)));
        for failure in &applied.failures {
            let progress = match applied.pods {
                Some(PodCount { wanted, admitted }) if admitted < wanted => {
                    format!("{admitted} of {wanted} pods admitted; ")
                }
                _ => String::new(),
            };
            refused(format!("{progress}{} refused: {}", failure.resource, with_hint(&failure.message)));
        }
        let later = plan.pods.as_ref().filter(|_| applied.refusal.is_none() && applied.pods.is_none());
        if let Some((severity, reason)) = later.and_then(|pods| refusal_of_later_pods(run, plan, pods)) {
            findings.push(about(
                run,
                index,
                severity,
                Reason::PodsRefused,
                format!("every pod will be refused: {}", with_hint(&reason)),
            ));
        }
        let mut id = plan.manifest.id.clone();
        id.namespace.take_if(|_| plan.own.is_none());
        let Applied { refusal, pods, failures, .. } = applied;
        ObjectReport {
            id,
            place: plan.manifest.place.clone(),
            allowed: refusal.is_none(),
            message: refusal,
            pods,
            refusals: failures,
            rollout: None,
        }
    };
    run.plans.iter().zip(applied).enumerate().map(report).collect()
}

/// Why even an empty quota would refuse pods that the model does not make: a CronJob's, a DaemonSet's on unknown nodes,
/// or the next ones of a running workload. A pod that is merely too large is a warning, since the steady state does
/// not need it.
fn refusal_of_later_pods(run: &Run, plan: &Plan, pods: &Pods) -> Option<(Severity, String)> {
    let pod = match &pods.pod {
        _ if pods.workload.replicas == Some(0) => return None,
        Ok(pod) => pod,
        Err(rejection) => return Some((Severity::Error, rejection.to_string())),
    };
    let written =
        run.cluster.books.covering(plan.manifest.id.namespace()).filter(|(index, _)| *index < run.policy.quotas.len());
    let (asked, empty) =
        (demands(written.map(|(index, book)| (index, book.quota)), pod, None), ResourceList::default());
    let (_, refusal) = Demand::first_refusal(&asked, |_| &empty)?;
    Some((
        if matches!(refusal, Refusal::Exceeded { .. }) { Severity::Warning } else { Severity::Error },
        refusal.to_string(),
    ))
}

pub fn rollouts(run: &Run, objects: &mut [ObjectReport], refused: bool, findings: &mut Vec<Finding>) {
    let mut troubles = run.needs.troubles(run.policy.quotas.len());
    for (index, plan, record) in run.needs.objects() {
        let (object, trouble) = (&mut objects[index], troubles.remove(&index));
        let (Some(count), Some(pods)) = (object.pods, &plan.pods) else { continue };
        let (admitted, is_actual) = (object.refusals.is_empty(), record.replaced.is_some());
        // Its pods may be older than the quota or the LimitRange that would now refuse them.
        let barred = (admitted && count.admitted > 0).then(|| refusal_of_later_pods(run, plan, pods)).flatten();
        let outcome = trouble.as_ref().map_or(Outcome::Fits, |trouble| trouble.outcome);
        let outcome = if admitted && barred.is_none() { outcome } else { Outcome::Stuck };
        object.rollout = Some(outcome);
        let message = match (barred, trouble) {
            (Some((_, reason)), _) => {
                format!("its next rollout would be stuck: every new pod is refused: {}", with_hint(&reason))
            }
            // While the release does not even fit, how its next version would roll out is noise.
            (_, Some(_)) if refused && !is_actual => continue,
            (_, Some(trouble)) if admitted || outgrows_steady_state(run, &trouble) => explain(run, &trouble, is_actual),
            _ => continue,
        };
        let (severity, reason) = match outcome {
            Outcome::Stuck if is_actual => (Severity::Error, Reason::RolloutStuck),
            Outcome::Stuck => (run.severity(&[FailOn::Stuck, FailOn::Slow]), Reason::RolloutStuck),
            _ => (run.severity(&[FailOn::Slow]), Reason::RolloutSlow),
        };
        findings.push(about(run, index, severity, reason, message));
    }
}

/// Whether raising the quotas to what the release needs at rest would still leave this rollout short.
fn outgrows_steady_state(run: &Run, trouble: &Trouble) -> bool {
    trouble.raise.iter().any(|(index, values)| !run.needs.cluster.books.books[*index].used.covers(values))
}

fn explain(run: &Run, trouble: &Trouble, is_actual: bool) -> String {
    let subject = if is_actual { "this rollout will" } else { "its next rollout would" };
    let raise = trouble
        .raise
        .iter()
        .map(|(index, values)| format!("{} to {values}", run.cluster.books.books[*index].quota.name()));
    let raise = raise.collect::<Vec<_>>().join(" and ");
    match trouble.outcome {
        Outcome::Stuck => {
            let or = if trouble.one_unavailable_would_do { ", or set maxUnavailable: 1" } else { "" };
            format!("{subject} be stuck: no old pod may go, and no new one fits; raise {raise}{or}")
        }
        _ => format!("{subject} be slow: pods are refused on the way, and the controller backs off; raise {raise}"),
    }
}
