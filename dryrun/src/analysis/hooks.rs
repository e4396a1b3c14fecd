//! What stops Helm or Argo CD, although all the objects fit.

use kquota_evaluators::Headroom;

use super::Run;
use super::objects::{about, explain};
use crate::Baseline;
use crate::finding::{Finding, Reason, Severity};
use crate::simulate::QuotaUsage;

/// What fails this install or upgrade.
pub(super) fn refusals(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(refusal) = &run.actual.unstored {
        let message = format!("Helm cannot store the Secret for this revision: {refusal}");
        let finding = Finding::new(Severity::Error, Reason::Refused, None, message);
        findings.push(finding.in_brief("Helm cannot store the release".into()));
    }
    findings.extend(run.quotas().iter().filter_map(raised_too_late));
    findings
}

/// A quota that the release itself brings is applied only after the early hooks.
fn raised_too_late(usage: &QuotaUsage) -> Option<Finding> {
    let written = usage.written?;
    let manifest = written.manifest;
    let earlier = &written.earlier?.quota;
    if !manifest.delivery.follows_early_hooks() || !earlier.is_enforced() {
        return None;
    }
    let over = Headroom::new(usage.hard_in(earlier), &usage.early_peak).overdrawn();
    if over.is_empty() {
        return None;
    }
    let id = usage.name();
    let message = format!(
        "{id}: hooks that run before the release raises it need {over}; raise it in a release of \
         its own first"
    );
    let finding = Finding::new(
        Severity::Error,
        Reason::Refused,
        manifest.place.clone(),
        message,
    );
    Some(finding.in_brief(format!("{id} is raised too late for the hooks")))
}

/// The hooks that would fail the next upgrade.
pub(super) fn at_next_upgrade(run: &Run) -> Vec<Finding> {
    let severity = run.severity_of_forecast(Reason::RolloutStuck);
    let mut findings = Vec::new();
    for hook in run.actual.next_upgrade.iter().flat_map(|next| &next.hooks) {
        let Some(why) = explain(run, hook).into_iter().next() else {
            continue;
        };
        let manifest = hook.expansion.manifest;
        let message =
            format!("the next upgrade would fail, as this runs beside the release: {why}");
        let brief = format!("the next upgrade would fail on {}", manifest.source());
        let mut finding =
            about(hook.expansion, severity, Reason::RolloutStuck, message).in_brief(brief);
        // Without a baseline, this very input may be that upgrade.
        if matches!(run.baseline, Baseline::Empty) {
            let cure = "use --live or --previous, to tell whether this is an upgrade";
            finding.message += &format!("; {cure}");
            finding = finding.leaving_out(manifest.gap().cured_by(cure));
        }
        findings.push(finding);
    }
    findings
}
