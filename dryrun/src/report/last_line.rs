//! The verdict in one line: why a run failed, what it did not see, and what was admitted.

use indexmap::IndexSet;

use crate::analysis::{Analysis, Uncounted};
use crate::finding::{Finding, Reason, Severity};

/// How many causes, warnings and uncounted things it names.
const NAMED: usize = 3;

pub(super) fn verdict(report: &Analysis) -> &'static str {
    if report.passed { "PASS" } else { "FAIL" }
}

/// It holds the user's text.
pub(super) fn summary(report: &Analysis) -> String {
    let mut parts = Vec::new();
    let causes = briefs(&report.findings, Severity::Error);
    if !causes.is_empty() {
        parts.push(some_of(causes));
    }
    parts.extend(incompleteness(&report.uncounted));
    let mut counts = counts(report);
    let warnings = briefs(&report.findings, Severity::Warning);
    if report.passed && !warnings.is_empty() {
        counts += &format!("; found: {}", some_of(warnings));
    }
    parts.push(counts);
    parts.join("; ")
}

/// What is wrong with a quota says more than each object that it then refuses.
fn briefs(findings: &[Finding], severity: Severity) -> IndexSet<&str> {
    let all = || {
        findings
            .iter()
            .filter(|finding| finding.severity == severity)
    };
    let is_of_quota =
        |finding: &Finding| matches!(finding.reason, Reason::Short | Reason::MustSpecify);
    let has_quota_cause = all().any(is_of_quota);
    all()
        .filter(|finding| !has_quota_cause || is_of_quota(finding))
        .filter_map(|finding| finding.brief.as_deref())
        .collect()
}

/// Names what was not counted. If that fails the run, it names the cures and the flag too.
fn incompleteness(uncounted: &[Uncounted]) -> Vec<String> {
    let failing: Vec<_> = uncounted
        .iter()
        .filter(|it| !it.allowed)
        .map(|it| &it.gap)
        .collect();
    if failing.is_empty() {
        let allowed: IndexSet<_> = uncounted.iter().map(|it| it.gap.what.as_str()).collect();
        let any = !allowed.is_empty();
        return Vec::from_iter(any.then(|| format!("incomplete, uncounted: {}", some_of(allowed))));
    }
    let names: IndexSet<_> = failing.iter().map(|gap| gap.what.as_str()).collect();
    let cures: IndexSet<_> = failing
        .iter()
        .filter_map(|gap| gap.cure.as_deref())
        .collect();
    let kinds: IndexSet<_> = failing.iter().map(|gap| gap.kind.as_str()).collect();

    let mut parts = vec![format!("incomplete, uncounted: {}", some_of(names))];
    parts.extend(cures.iter().take(NAMED).map(ToString::to_string));
    let or = if cures.is_empty() { "" } else { "or " };
    let kinds = Vec::from_iter(kinds).join(",");
    parts.push(format!("{or}pass --allow-uncounted={kinds} to accept that"));
    parts
}

fn some_of(all: IndexSet<&str>) -> String {
    let named: Vec<_> = all.iter().take(NAMED).copied().collect();
    match all.len() - named.len() {
        0 => named.join(", "),
        more => format!("{}, and {more} more", named.join(", ")),
    }
}

fn counts(
    Analysis {
        objects,
        quotas,
        findings,
        ..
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
    let quotas = quotas.iter().filter(|quota| quota.applies).count();
    if objects.is_empty() && quotas > 0 {
        summary = format!("{} checked", so_many(quotas, "quota"));
    }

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
        if count > 0 {
            summary += &format!(", {}", so_many(count, what));
        }
    }
    summary
}

fn so_many(count: usize, what: &str) -> String {
    match count {
        1 => format!("1 {what}"),
        _ => format!("{count} {what}s"),
    }
}
