//! What became of each object.

use std::collections::{HashMap, HashSet};

use kquota_workloads::{Rejection, RolloutOutcome};

use super::Run;
use super::results::ObjectResult;
use crate::finding::{Finding, Position, Reason, Severity};
use crate::simulate::{Applied, Expansion, Failure, PodCount};

/// One for each object that was written, with all that a rule makes of it.
pub(super) fn results(
    run: &Run,
    rollouts: &HashMap<Position, RolloutOutcome>,
    estimated: &HashSet<Position>,
) -> Vec<ObjectResult> {
    let mut results = Vec::<ObjectResult>::new();
    for applied in &run.actual.applied {
        let expansion = applied.expansion;
        let rollout = rollouts.get(&expansion.position).copied();
        if !expansion.manifest.is_made() {
            results.push(result(applied, rollout, estimated));
        } else if let Some(whole) = results.last_mut()
            && whole.position == expansion.source_position()
        {
            whole.add_part(applied, rollout);
        }
    }
    results
}

fn result(
    applied: &Applied,
    rollout: Option<RolloutOutcome>,
    estimated: &HashSet<Position>,
) -> ObjectResult {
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
        estimated: estimated.contains(position),
        skipped: applied.is_dormant,
    }
}

impl ObjectResult {
    fn add_part(&mut self, part: &Applied, rollout: Option<RolloutOutcome>) {
        // A pod that only serves the rollout is none of the workload's.
        if let Some(more) = part.pods
            && !part.expansion.manifest.is_temporary()
        {
            let pods = self.pods.get_or_insert(PodCount {
                wanted: 0,
                admitted: 0,
            });
            pods.wanted += more.wanted;
            pods.admitted += more.admitted;
        }
        self.rollout = self.rollout.max(rollout);
        for failure in part.all_failures() {
            if self
                .refusals
                .iter()
                .all(|known| known.resource != failure.resource)
            {
                self.refusals.push(failure);
            }
        }
    }
}

/// What is refused of each object, or of those that controllers make for it.
pub(super) fn refusals(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    // An operator's many parts are mostly refused alike.
    let mut said = HashSet::new();
    for applied in &run.actual.applied {
        let expansion = applied.expansion;
        for (failure, message) in applied.all_failures().zip(explain(run, applied)) {
            if said.insert((expansion.source_position(), failure.resource)) {
                findings.push(about(expansion, Severity::Error, Reason::Refused, message));
            }
        }
    }
    findings
}

/// A message for each of [`Applied::all_failures`].
pub(super) fn explain(run: &Run, applied: &Applied) -> Vec<String> {
    if let (Some(rejection), Some(message)) = (&applied.rejection, applied.refusal()) {
        let hint = hint(run, applied.expansion, rejection);
        return vec![format!("{message}{hint}")];
    }
    let progress = match (applied.pods, applied.completions) {
        (Some(PodCount { wanted, admitted }), _) if admitted < wanted => {
            format!("{admitted} of {wanted} pods admitted; ")
        }
        (_, Some(PodCount { wanted, admitted })) if admitted < wanted => {
            format!("it keeps its finished pods, and stops at {admitted} of {wanted} completions; ")
        }
        _ => String::new(),
    };
    let message = |failure: &Failure| {
        let rejection = &failure.rejection;
        let hint = hint(run, applied.expansion, rejection);
        format!("{progress}{} refused: {rejection}{hint}", failure.resource)
    };
    applied.failures.iter().map(message).collect()
}

pub(super) fn about(
    expansion: &Expansion,
    severity: Severity,
    reason: Reason,
    message: String,
) -> Finding {
    let manifest = expansion.manifest;
    let source = manifest.source();
    let message = match manifest.id.name.rsplit_once('/') {
        _ if !manifest.is_made() => format!("{source}: {message}"),
        Some((_, part)) if manifest.is_stand_in() => format!("{source}, {part}: {message}"),
        _ => format!(
            "{source}, {} {}: {message}",
            manifest.id.kind, manifest.id.name
        ),
    };
    let brief = match reason {
        Reason::RolloutStuck => format!("a rollout of {source} would be stuck"),
        Reason::RolloutSlow => format!("a rollout of {source} would be slow"),
        Reason::PodsRefused => format!("{source} would never get a pod"),
        _ => format!("{source} is not fully admitted"),
    };
    let finding = Finding::new(severity, reason, manifest.place.clone(), message);
    Finding {
        // A bystander is no object of the report.
        object: manifest
            .place
            .is_some()
            .then(|| expansion.source_position()),
        ..finding.in_brief(brief)
    }
}

/// What to do about a class that does not exist when the pod is made.
pub(super) fn hint(run: &Run, expansion: &Expansion, rejection: &Rejection) -> &'static str {
    let is_for_a_class = |rejection: &Rejection| matches!(rejection, Rejection::UnknownClass(_));
    let Some(template) = expansion.manifest.body.template() else {
        return "";
    };
    if !is_for_a_class(rejection) {
        return "";
    }
    let after_release = run
        .environment
        .defaults
        .admit_pod(expansion.namespace(), template);
    if after_release.is_err_and(|later| is_for_a_class(&later)) {
        return " (add the class to the input, or use --live)";
    }
    " (the class comes after this hook; make the class a hook that runs earlier, or apply it first)"
}
