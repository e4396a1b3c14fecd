//! How each workload would roll out, in words.

use std::collections::{BTreeMap, HashMap};

use kquota_evaluators::ResourceList;
use kquota_workloads::RolloutOutcome;

use super::diagnoses::{RolloutDiagnosis, diagnoses};
use super::needs::{Holder, Needs};
use super::objects::about;
use super::{Run, later_pods};
use crate::finding::{Finding, Position, Reason, Severity};
use crate::simulate::{Applied, QuotaUsage};

/// Which of a workload's rollouts is meant.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum When {
    /// The input changes its template.
    Now,
    Next,
}

/// The outcome for each workload that has pods. `is_refused` is whether anything of the release is.
pub(super) fn outcomes(
    run: &Run,
    needs: &Needs,
    is_refused: bool,
    findings: &mut Vec<Finding>,
) -> HashMap<Position, RolloutOutcome> {
    let diagnoses = diagnoses(needs, QuotaUsage::can_refuse);
    let with_pods = run
        .actual
        .applied
        .iter()
        .filter(|applied| applied.pods.is_some());
    let actual: HashMap<_, _> = with_pods
        .map(|applied| (applied.expansion.position, applied))
        .collect();

    let mut outcomes = HashMap::new();
    for holder in &needs.objects {
        let Holder {
            expansion, record, ..
        } = *holder;
        let diagnosis = diagnoses.get(&expansion.position);
        if holder.is_bystander() {
            findings.extend(of_bystander(run, holder, diagnosis));
        }
        let Some(applied) = actual.get(&expansion.position) else {
            continue;
        };
        let when = if record.owned.rolls_out() {
            When::Now
        } else {
            When::Next
        };
        let barred = why_new_pods_are_barred(run, applied);
        let has_its_pods = applied.failures.is_empty();

        let outcome = match diagnosis {
            _ if !has_its_pods || barred.is_some() => RolloutOutcome::Stuck,
            Some(diagnosis) => diagnosis.outcome,
            None => RolloutOutcome::Fits,
        };
        outcomes.insert(expansion.position, outcome);

        let message = match (barred, diagnosis) {
            (Some(reason), _) => {
                format!("its next rollout would be stuck: every new pod is refused: {reason}")
            }
            // While the release does not even fit, how its next version would roll out is noise.
            _ if is_refused && when == When::Next => continue,
            (None, Some(diagnosis)) if has_its_pods || outgrows_steady_state(diagnosis) => {
                explain(diagnosis, when)
            }
            (None, _) => continue,
        };
        let reason = reason_for(outcome);
        let severity = match (outcome, when) {
            (RolloutOutcome::Stuck, When::Now) => Severity::Error,
            _ => run.severity_of_forecast(reason),
        };
        findings.push(about(expansion, severity, reason, message));
    }
    outcomes
}

/// What a quota of the input does to a workload that is not in the input. It fails a run only on
/// request.
fn of_bystander(
    run: &Run,
    holder: &Holder,
    diagnosis: Option<&RolloutDiagnosis>,
) -> Option<Finding> {
    let diagnosis = diagnosis?;
    let expansion = holder.expansion;
    // One whose new pods are all refused has been reported.
    let is_barred = later_pods::refusal(run, expansion, later_pods::refuses_bystanders).is_some();
    if is_barred
        || holder.record.owned.running() == 0
        || !later_pods::will_make_pods(run, expansion)
    {
        return None;
    }
    let reason = reason_for(diagnosis.outcome);
    let severity = run.severity_of_forecast(reason);
    let message = explain(diagnosis, When::Next);
    Some(about(expansion, severity, reason, message))
}

/// For a rollout that does not simply fit.
pub(super) fn reason_for(outcome: RolloutOutcome) -> Reason {
    match outcome {
        RolloutOutcome::Stuck => Reason::RolloutStuck,
        _ => Reason::RolloutSlow,
    }
}

/// A workload's pods may be older than the quota or the LimitRange that would now refuse them.
fn why_new_pods_are_barred(run: &Run, applied: &Applied) -> Option<String> {
    if !applied.failures.is_empty() || applied.pods?.admitted == 0 {
        return None;
    }
    let (_, reason) = later_pods::refusal(run, applied.expansion, |usage| usage.can_refuse())?;
    Some(reason)
}

/// Whether raising the quotas to what the release needs at rest would still leave this rollout
/// short.
fn outgrows_steady_state(diagnosis: &RolloutDiagnosis) -> bool {
    diagnosis
        .raises
        .iter()
        .any(|(usage, values)| !usage.used.covers(values))
}

pub(super) fn explain(diagnosis: &RolloutDiagnosis, when: When) -> String {
    let subject = match when {
        When::Now => "this rollout will",
        When::Next => "its next rollout would",
    };
    let mut cure = raise(&diagnosis.raises);
    if let Some(surge) = set_surge(diagnosis) {
        cure = format!("{surge}, or {cure}");
    }
    if diagnosis.outcome != RolloutOutcome::Stuck {
        return format!(
            "{subject} be slow: pods are refused on the way, and the controller backs off; {cure}"
        );
    }
    let or = diagnosis.alternative().map(|cure| format!(", or {cure}"));
    let or = or.unwrap_or_default();
    format!("{subject} be stuck: no old pod may go, and no new one fits; {cure}{or}")
}

fn raise(raises: &[(&QuotaUsage, ResourceList)]) -> String {
    let raises = raises
        .iter()
        .map(|(usage, values)| format!("{} to {values}", usage.name()));
    format!("raise {}", Vec::from_iter(raises).join(" and "))
}

/// The cure that lets nobody grow: a surge for each quota that can have one, and a raise of the rest.
fn set_surge(diagnosis: &RolloutDiagnosis) -> Option<String> {
    // One surge lifts a quota's `hard` and its caps.
    let mut surges = BTreeMap::<_, ResourceList>::new();
    for (usage, cure) in &diagnosis.surges {
        surges
            .entry(usage.quota.name())
            .or_default()
            .raise_to(&cure.surge);
    }
    if surges.is_empty() {
        return None;
    }
    let surges = surges
        .iter()
        .map(|(quota, surge)| format!("spec.surge of {quota} to {surge}"));
    let set = format!("set {}", Vec::from_iter(surges).join(" and "));

    let mut raises = diagnosis.raises.clone();
    for (usage, values) in &mut raises {
        if let Some((_, cure)) = diagnosis.surges.iter().find(|(it, _)| it.id == usage.id) {
            values.clone_from(&cure.raise_to);
        }
    }
    raises.retain(|(_, values)| !values.is_empty());
    if raises.is_empty() {
        return Some(set);
    }
    Some(format!("{set} and {}", raise(&raises)))
}
