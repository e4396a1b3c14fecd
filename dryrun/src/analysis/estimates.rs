//! The figures that rest on a rule, and not on what Kubernetes itself does.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;

use super::Run;
use crate::finding::{Finding, Position, Reason, Severity};
use crate::simulate::{Doubt, Expansion, QuotaId};

#[derive(Default)]
pub(super) struct Estimates {
    pub objects: HashSet<Position>,
    pub quotas: BTreeSet<QuotaId>,
    /// One for each rule.
    pub findings: Vec<Finding>,
}

impl Estimates {
    pub(super) fn of(run: &Run) -> Self {
        let mut estimates = Self::default();
        let mut by_rule = IndexMap::<&str, IndexMap<Position, &Expansion>>::new();
        for expansion in &run.release.objects {
            let mut rules = expansion.doubts.iter().filter_map(rule_of).peekable();
            if rules.peek().is_none() {
                continue;
            }
            let quotas = quotas_that_count(run, expansion);
            // A Secret that nothing limits is not worth a word.
            if quotas.is_empty() && expansion.manifest.body.template().is_none() {
                continue;
            }
            estimates.quotas.extend(quotas);
            estimates.objects.insert(expansion.source_position());
            for rule in rules {
                by_rule
                    .entry(rule)
                    .or_default()
                    .insert(expansion.source_position(), expansion);
            }
        }
        for (rule, objects) in by_rule {
            let Some((_, Expansion { manifest, .. })) = objects.first() else {
                continue;
            };
            let others = match objects.len() {
                1 => String::new(),
                all => format!(" and {} more", all - 1),
            };
            let message = format!(
                "{}{others}: the figures are an estimate, by the rule for {rule}",
                manifest.source()
            );
            let place = manifest.place.clone();
            estimates.findings.push(Finding::new(
                Severity::Note,
                Reason::Estimated,
                place,
                message,
            ));
        }
        estimates
    }
}

fn rule_of(doubt: &Doubt) -> Option<&str> {
    match doubt {
        Doubt::Estimate(rule) => Some(rule),
        Doubt::Uncounted(_) => None,
    }
}

fn quotas_that_count(run: &Run, expansion: &Expansion) -> Vec<QuotaId> {
    let selecting = run
        .quotas()
        .selecting(expansion.namespace(), expansion.labels());
    let counting = selecting
        .into_iter()
        .filter(|usage| !usage.charge_of_all(expansion.objects()).is_empty());
    counting.map(|usage| usage.id).collect()
}
