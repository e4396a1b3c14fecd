//! The verdict in one line: why a run failed, what was admitted, and what a pass did not see.

use indexmap::IndexSet;

use crate::analysis::Analysis;
use crate::finding::{Finding, Reason, Severity};

/// How many causes, and how many uncounted things, it names.
const NAMED: usize = 3;

pub(super) fn verdict(report: &Analysis) -> &'static str {
    if report.passed { "PASS" } else { "FAIL" }
}

/// It holds the user's text.
pub(super) fn summary(report: &Analysis) -> String {
    let mut parts = Vec::new();
    let causes = causes(&report.findings);
    if !causes.is_empty() {
        parts.push(some_of(&causes));
    }
    let uncounted: IndexSet<_> = report
        .uncounted
        .iter()
        .map(|gap| &*gap.subject.what)
        .collect();
    if !uncounted.is_empty() {
        parts.push(format!("incomplete, uncounted: {}", some_of(&uncounted)));
    }
    parts.push(counts(report));
    parts.join("; ")
}

/// What is wrong with a quota says more than each object that it then refuses.
fn causes(findings: &[Finding]) -> IndexSet<&str> {
    let errors = || {
        findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
    };
    let is_of_quota =
        |finding: &Finding| matches!(finding.reason, Reason::Short | Reason::MustSpecify);
    let has_quota_cause = errors().any(is_of_quota);
    errors()
        .filter(|finding| !has_quota_cause || is_of_quota(finding))
        .filter_map(|finding| finding.brief.as_deref())
        .collect()
}

fn some_of(all: &IndexSet<&str>) -> String {
    let named: Vec<_> = all.iter().take(NAMED).copied().collect();
    match all.len() - named.len() {
        0 => named.join(", "),
        more => format!("{}, and {more} more", named.join(", ")),
    }
}

fn counts(
    Analysis {
        objects, findings, ..
    }: &Analysis,
) -> String {
    let objects: Vec<_> = objects.iter().filter(|object| !object.skipped).collect();
    let allowed = objects.iter().filter(|object| object.allowed).count();
    let mut summary = format!("{allowed} of {} objects", objects.len());

    let pods = || objects.iter().filter_map(|object| object.pods);
    let wanted: u128 = pods().map(|pods| u128::from(pods.wanted)).sum();
    let admitted: u128 = pods().map(|pods| u128::from(pods.admitted)).sum();
    if wanted > 0 {
        summary += &format!(" and {admitted} of {wanted} workload pods");
    }
    summary += " admitted";

    let estimates = objects.iter().filter(|object| object.estimated).count();
    let warnings = findings
        .iter()
        .filter(|finding| finding.severity == Severity::Warning)
        .count();
    let skipped = findings
        .iter()
        .filter(|finding| finding.reason == Reason::Skipped)
        .count();
    for (count, what) in [
        (estimates, "estimate"),
        (warnings, "warning"),
        (skipped, "skipped file"),
    ] {
        match count {
            0 => {}
            1 => summary += &format!(", 1 {what}"),
            _ => summary += &format!(", {count} {what}s"),
        }
    }
    summary
}
