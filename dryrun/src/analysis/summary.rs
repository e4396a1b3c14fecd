//! Puts the parts of the analysis together.

use serde::Serialize;
use serde_json::Value;

use super::needs::Needs;
use super::results::{ObjectResult, QuotaResult};
use super::{Run, gaps, objects, quotas, rollouts, sizing};
use crate::{Finding, Severity};

#[derive(Serialize)]
pub(crate) struct Analysis {
    pub passed: bool,
    /// The objects that are no prerequisites, in the order given.
    pub objects: Vec<ObjectResult>,
    pub quotas: Vec<QuotaResult>,
    /// The most severe first.
    pub findings: Vec<Finding>,
    /// Quotas sized for the input, if they were asked for.
    #[serde(skip)]
    pub sized: Vec<Value>,
}

impl Analysis {
    pub(crate) fn of(run: &Run) -> Self {
        let needs = Needs::new(run);
        let mut findings = run.input.findings.clone();
        findings.extend(
            run.actual
                .applied
                .iter()
                .flat_map(|applied| objects::refusals(run, applied)),
        );
        let is_refused = has_error(&findings);

        let quotas = quotas::results(run, &needs, is_refused, &mut findings);
        let rollouts = rollouts::outcomes(run, &needs, is_refused, &mut findings);
        findings.extend(gaps::list(run, has_error(&findings)));
        findings.sort_by_key(Finding::severity);

        let objects = run.actual.applied.iter().map(|applied| {
            let rollout = rollouts.get(&applied.expansion.position).copied();
            objects::result(applied, rollout)
        });
        let sized = run
            .options
            .size_for
            .map(|level| sizing::manifests(run, &needs, level));
        Self {
            passed: !has_error(&findings),
            objects: objects.collect(),
            quotas,
            findings,
            sized: sized.unwrap_or_default(),
        }
    }
}

fn has_error(findings: &[Finding]) -> bool {
    findings
        .iter()
        .any(|finding| finding.severity == Severity::Error)
}
