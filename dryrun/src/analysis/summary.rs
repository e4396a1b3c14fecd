//! Puts the parts of the analysis together.

use serde::Serialize;
use serde_json::Value;

use super::estimates::Estimates;
use super::needs::Needs;
use super::results::{MeterResult, ObjectResult, QuotaResult, Uncounted};
use super::{
    Run, asking, blind_spots, default_classes, grants, hooks, later_pods, lint, meter_gaps, meters,
    notes, objects, quotas, rollouts, sizing, uncovered, under_deny, unread,
};
use crate::{AllowUncounted, Finding, Severity};

#[derive(Serialize)]
pub(crate) struct Analysis {
    pub passed: bool,
    /// The objects that are no prerequisites, in the order given.
    pub objects: Vec<ObjectResult>,
    pub quotas: Vec<QuotaResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub meters: Vec<MeterResult>,
    /// The most severe first.
    pub findings: Vec<Finding>,
    /// What makes the run incomplete.
    pub uncounted: Vec<Uncounted>,
    /// Quotas sized for the input or grants that it needs, if they were asked for.
    #[serde(skip)]
    pub manifests: Vec<Value>,
}

impl Analysis {
    pub(crate) fn of(run: &Run) -> Self {
        let needs = Needs::new(run);
        let estimates = Estimates::of(run);
        let mut findings = run.input.findings.clone();
        findings.extend(objects::refusals(run));
        findings.extend(hooks::refusals(run));
        findings.extend(later_pods::list(run, has_error(&findings)));
        let is_refused = has_error(&findings);

        let quotas = quotas::results(run, &needs, &estimates.quotas, is_refused, &mut findings);
        findings.extend(lint::list(run));
        findings.extend(meter_gaps::list(run));
        findings.extend(grants::list(run, &needs));
        let rollouts = rollouts::outcomes(run, &needs, is_refused, &mut findings);
        if !is_refused {
            findings.extend(hooks::at_next_upgrade(run));
        }
        findings.extend(under_deny::list(run, &needs));
        findings.extend(unread::list(run));
        findings.extend(uncovered::list(run));
        findings.extend(notes::list(run, &findings));
        findings.extend(blind_spots::list(run));
        findings.extend(default_classes::list(run));
        findings.extend(estimates.findings);
        let mut manifests = Vec::new();
        if let Some(level) = run.options.size_for {
            manifests = sizing::manifests(run, &needs, level);
            findings.extend(sizing::left_out(run));
        }
        if let Some(level) = run.options.ask_for {
            manifests = asking::manifests(run, &needs, level, &mut findings);
        }

        let allowed = &run.options.allow_uncounted;
        for finding in &mut findings {
            if finding
                .uncounted
                .iter()
                .any(|gap| !allowed.allows(&gap.kind))
            {
                finding.severity = Severity::Error;
            }
        }
        findings.sort_by_key(Finding::severity);

        Self {
            passed: !has_error(&findings),
            objects: objects::results(run, &rollouts, &estimates.objects),
            quotas,
            meters: meters::results(run),
            uncounted: uncounted(&findings, allowed),
            findings,
            manifests,
        }
    }
}

fn has_error(findings: &[Finding]) -> bool {
    findings
        .iter()
        .any(|finding| finding.severity == Severity::Error)
}

fn uncounted(findings: &[Finding], allowed: &AllowUncounted) -> Vec<Uncounted> {
    let mut all = Vec::new();
    for finding in findings {
        all.extend(finding.uncounted.iter().map(|gap| Uncounted {
            allowed: allowed.allows(&gap.kind),
            gap: gap.clone(),
            message: finding.message.clone(),
        }));
    }
    all
}
