//! What the formats for people have in common: the verdict, the summary, and each quota's table.

use kquota_evaluators::{Quantity, ResourceName};

use crate::analysis::{Analysis, QuotaResult};
use crate::finding::Reason;
use crate::{Level, Severity};

pub(super) fn verdict(report: &Analysis) -> &'static str {
    if report.passed { "PASS" } else { "FAIL" }
}

pub(super) fn summary(
    Analysis {
        objects, findings, ..
    }: &Analysis,
) -> String {
    let allowed = objects.iter().filter(|object| object.allowed).count();
    let mut summary = format!("{allowed} of {} objects", objects.len());

    let pods = || objects.iter().filter_map(|object| object.pods);
    let wanted: u128 = pods().map(|pods| u128::from(pods.wanted)).sum();
    let admitted: u128 = pods().map(|pods| u128::from(pods.admitted)).sum();
    if wanted > 0 {
        summary += &format!(" and {admitted} of {wanted} workload pods");
    }
    summary += " admitted";

    let warnings = findings
        .iter()
        .filter(|finding| finding.severity == Severity::Warning)
        .count();
    let skipped = findings
        .iter()
        .filter(|finding| finding.reason == Reason::Skipped)
        .count();
    for (count, what) in [(warnings, "warning"), (skipped, "skipped file")] {
        match count {
            0 => {}
            1 => summary += &format!(", 1 {what}"),
            _ => summary += &format!(", {count} {what}s"),
        }
    }
    summary
}

pub(super) struct Table<'a> {
    pub header: Vec<&'static str>,
    pub rows: Vec<(&'a ResourceName, Vec<Cell>)>,
}

pub(super) enum Cell {
    Within(Quantity),
    AboveHard(Quantity),
    NotCounted,
}

impl<'a> Table<'a> {
    pub(super) fn of(quota: &'a QuotaResult) -> Self {
        let mut columns = Vec::from_iter(quota.before.as_ref().map(|before| ("BEFORE", before)));
        columns.extend([
            ("USED", &quota.used),
            ("HARD", &quota.hard),
            ("STEADY", quota.needed.at(Level::Steady)),
            ("ROLLOUT", quota.needed.at(Level::Rollout)),
            ("AUTOSCALED", quota.needed.at(Level::Autoscaled)),
            ("WORST", quota.needed.at(Level::Worst)),
        ]);
        let rows = quota.hard.iter().map(|(name, hard)| {
            let cells = columns.iter().map(|(_, amounts)| match amounts.get(name) {
                Some(amount) if amount > hard => Cell::AboveHard(amount),
                Some(amount) => Cell::Within(amount),
                None => Cell::NotCounted,
            });
            (name, cells.collect())
        });
        let titles = columns.iter().map(|(title, _)| *title);
        Self {
            header: ["RESOURCE"].into_iter().chain(titles).collect(),
            rows: rows.collect(),
        }
    }
}
