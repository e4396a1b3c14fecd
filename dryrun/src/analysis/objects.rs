//! What became of each object.

use kquota_evaluators::{Demand, Refusal, ResourceList, demands};
use kquota_model::{Rejection, RolloutOutcome};

use super::Run;
use super::results::ObjectResult;
use crate::finding::{Finding, Reason, Severity};
use crate::model::{Applied, Expansion, Failure, PodCount};

pub(super) fn result(applied: &Applied, rollout: Option<RolloutOutcome>) -> ObjectResult {
    let Expansion {
        position,
        manifest,
        own,
        ..
    } = applied.expansion;
    let mut id = manifest.id.clone();
    // Only its CRD showed that it is cluster-scoped.
    if own.is_none() {
        id.namespace = None;
    }
    ObjectResult {
        position: *position,
        id,
        place: manifest.place.clone(),
        allowed: applied.rejection.is_none(),
        message: applied.refusal(),
        pods: applied.pods,
        refusals: applied.failures.clone(),
        rollout,
    }
}

/// What is refused of an object, or of those that controllers make for it.
pub(super) fn refusals(run: &Run, applied: &Applied) -> Vec<Finding> {
    let expansion = applied.expansion;
    let refused = |message| about(expansion, Severity::Error, Reason::Refused, message);
    if let (Some(rejection), Some(message)) = (&applied.rejection, applied.refusal()) {
        return vec![refused(format!("{message}{}", hint(rejection)))];
    }

    let progress = match applied.pods {
        Some(PodCount { wanted, admitted }) if admitted < wanted => {
            format!("{admitted} of {wanted} pods admitted; ")
        }
        _ => String::new(),
    };
    let mut findings = Vec::new();
    for Failure {
        resource,
        rejection,
    } in &applied.failures
    {
        findings.push(refused(format!(
            "{progress}{resource} refused: {rejection}{}",
            hint(rejection)
        )));
    }
    if applied.pods.is_none()
        && let Some((severity, reason)) = refusal_of_later_pods(run, expansion)
    {
        findings.push(about(
            expansion,
            severity,
            Reason::PodsRefused,
            format!("every pod will be refused: {reason}"),
        ));
    }
    findings
}

/// Why even an empty quota would refuse pods that the model does not make: a CronJob's, a
/// DaemonSet's on unknown nodes, or the next ones of a running workload.
pub(super) fn refusal_of_later_pods(
    run: &Run,
    expansion: &Expansion,
) -> Option<(Severity, String)> {
    let pods = expansion.pods.as_ref()?;
    if pods.workload.replicas() == Some(0) {
        return None;
    }
    let pod = match &pods.pod {
        Ok(pod) => pod,
        Err(rejection) => {
            return Some((Severity::Error, format!("{rejection}{}", hint(rejection))));
        }
    };
    let written = run
        .quotas()
        .covering(expansion.namespace())
        .filter(|usage| usage.written.is_some());
    let asked = demands(written.map(|usage| ((), usage.quota)), pod, None);
    let empty = ResourceList::default();
    let (_, refusal) = Demand::first_refusal(&asked, |()| &empty)?;
    let severity = match refusal {
        // The steady state does not need it, and raising the quota would cure it.
        Refusal::Exceeded { .. } => Severity::Warning,
        Refusal::MustSpecify { .. } => Severity::Error,
    };
    Some((severity, refusal.to_string()))
}

pub(super) fn about(
    expansion: &Expansion,
    severity: Severity,
    reason: Reason,
    message: String,
) -> Finding {
    let manifest = expansion.manifest;
    let finding = Finding::new(
        severity,
        reason,
        manifest.place.clone(),
        format!("{}: {message}", manifest.id),
    );
    Finding {
        object: Some(expansion.position),
        ..finding
    }
}

/// The cluster's classes are not in the input unless the user put them there.
fn hint(rejection: &Rejection) -> &'static str {
    match rejection {
        Rejection::UnknownClass(_) => " (add the class to the input, or use --live)",
        _ => "",
    }
}
