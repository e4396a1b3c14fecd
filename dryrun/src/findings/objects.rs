//! What became of each object, and how each workload would roll out.

use kquota_evaluators::demands;
use rayon::prelude::*;

use super::Run;
use crate::cluster::{Applied, PodCount};
use crate::needs::Trouble;
use crate::plan::{Plan, Pods};
use crate::report::{FailOn, Finding, ObjectReport, Severity};
use crate::rollout::Outcome;
use crate::workload::Controller;

fn about(run: &Run, index: usize, severity: Severity, reason: &'static str, message: String) -> Finding {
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
        let mut refused = |message| findings.push(about(run, index, Severity::Error, "Refused", message));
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
        if let Some(reason) =
            plan.pods.as_ref().filter(|_| applied.refusal.is_none()).and_then(|pods| refusal_of_runs(run, plan, pods))
        {
            findings.push(about(
                run,
                index,
                Severity::Warning,
                "RunRefused",
                format!("every run will be refused: {}", with_hint(&reason)),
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

/// Why a CronJob's pods could not be admitted even to an empty quota.
fn refusal_of_runs(run: &Run, plan: &Plan, pods: &Pods) -> Option<String> {
    let Controller::CronJob = pods.workload.controller else { return None };
    let pod = match &pods.pod {
        Ok(pod) => pod,
        Err(rejection) => return Some(rejection.to_string()),
    };
    let written =
        run.cluster.books.covering(plan.manifest.id.namespace()).filter(|(index, _)| *index < run.policy.quotas.len());
    let asked = demands(written.map(|(index, book)| (index, book.quota)), pod, None);
    asked
        .iter()
        .filter(|demand| demand.is_enforced())
        .find_map(|demand| demand.refusal(&Default::default()))
        .map(|refusal| refusal.to_string())
}

pub fn rollouts(run: &Run, objects: &mut [ObjectReport], refused: bool, findings: &mut Vec<Finding>) {
    let workloads = run.needs.objects().filter(|(index, ..)| objects[*index].pods.is_some());
    let workloads: Vec<_> =
        workloads.filter_map(|(index, plan, record)| Some((index, plan, plan.pods.as_ref()?, record))).collect();
    let troubles: Vec<_> = workloads
        .par_iter()
        .map(|(_, plan, pods, record)| run.needs.trouble(plan, pods, record, run.policy.quotas.len()))
        .collect();
    for ((index, _, _, record), trouble) in workloads.into_iter().zip(troubles) {
        let object = &mut objects[index];
        let outcome = trouble.as_ref().map_or(Outcome::Fits, |trouble| trouble.outcome);
        object.rollout = Some(if object.refusals.is_empty() { outcome } else { Outcome::Stuck });
        let is_actual = record.replaced.is_some();
        // While the release does not even fit, how its next version would roll out is noise.
        let Some(trouble) = trouble.filter(|_| object.refusals.is_empty() && (is_actual || !refused)) else { continue };
        let (severity, reason) = match outcome {
            Outcome::Stuck if is_actual => (Severity::Error, "RolloutStuck"),
            Outcome::Stuck => (run.severity(&[FailOn::Stuck, FailOn::Slow]), "RolloutStuck"),
            _ => (run.severity(&[FailOn::Slow]), "RolloutSlow"),
        };
        findings.push(about(run, index, severity, reason, explain(run, &trouble, is_actual)));
    }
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
