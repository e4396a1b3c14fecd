//! Each quota's figures, what it is short of, and the cure.

use std::cmp::Reverse;

use kquota_evaluators::{Demand, Quantity, ResourceList, ResourceName};

use super::Run;
use crate::finding::{Finding, Reason, Severity};
use crate::options::{FailOn, Level};
use crate::report::{Consumer, Needed, QuotaReport, Shortfall};

const LARGEST: usize = 3;

pub fn reports(run: &Run, levels: Vec<Needed>, refused: bool, findings: &mut Vec<Finding>) -> Vec<QuotaReport> {
    let books = &run.cluster.books.books;
    let consumers = run.needs.consumers(|index| !books[index].quota.hard().covers(levels[index].at(Level::Steady)));
    let mut reports = Vec::new();
    for (index, (source, needed)) in run.policy.quotas.values().zip(levels).enumerate() {
        let (book, name, hard) = (&books[index], source.quota.name(), source.quota.hard());
        let mut say = |severity, reason, message: String| {
            findings.push(Finding::new(severity, reason, source.manifest.place.clone(), format!("{name}: {message}")));
        };
        let enforced = source.quota.is_enforced();
        let (steady, consumers) = (needed.at(Level::Steady), consumers.get(&index).map_or(&[][..], Vec::as_slice));
        let over = source.quota.room(steady).overdrawn();
        let short: Vec<_> = over
            .iter()
            .filter_map(|(name, amount)| shortfall(run, name, hard.amount(name), amount, consumers))
            .collect();
        for Shortfall { resource, hard, needed, largest } in &short {
            let largest: Vec<_> =
                largest.iter().map(|user| format!("{}/{} {}", user.id.kind, user.id.name, user.amount)).collect();
            let message = format!(
                "{resource} is short by {}; raise it from {hard} to {needed} (largest: {})",
                *needed - *hard,
                largest.join(", ")
            );
            say(if enforced && refused { Severity::Error } else { Severity::Warning }, Reason::Short, message);
        }
        if !book.unspecified.is_empty() {
            let names: Vec<_> = book.unspecified.iter().map(ResourceName::as_str).collect();
            let message =
                format!("every container must set {}; set them, or give defaults in a LimitRange", names.join(", "));
            say(if enforced && refused { Severity::Error } else { Severity::Warning }, Reason::MustSpecify, message);
        }
        let mut scaled = needed.at(Level::Autoscaled).clone();
        scaled.retain(|name, amount| amount > hard.amount(name).max(steady.amount(name)));
        if !scaled.is_empty() {
            let severity = if enforced { run.severity(&[FailOn::Autoscaled]) } else { Severity::Warning };
            say(
                severity,
                Reason::AutoscaledShort,
                format!("autoscalers cannot reach their maximum; raise it to {scaled}"),
            );
        }
        let everything = Demand { key: (), quota: source.quota, amount: book.used.clone(), unspecified: None };
        everything
            .near_limit(&ResourceList::default())
            .into_iter()
            .for_each(|message| say(Severity::Warning, Reason::NearLimit, message));
        for name in hard.names().filter(|name| steady.get(name).is_none()) {
            say(
                Severity::Warning,
                Reason::UnknownResource,
                format!("nothing here counts {name}, so it limits nothing"),
            );
        }
        for name in source.quota.names_out_of_scope() {
            say(
                Severity::Warning,
                Reason::UnknownResource,
                format!("its scopes select nothing that uses {name}, so it limits nothing"),
            );
        }
        let counted = |usage: &ResourceList| steady.map(|name, _| usage.amount(name));
        let (used, before) = (counted(&book.used), run.before.map(|before| counted(&before[index])));
        let (place, enforcement) = (source.manifest.place.clone(), source.quota.enforcement());
        reports.push(QuotaReport {
            name: name.clone(),
            place,
            enforcement,
            hard: hard.clone(),
            before,
            used,
            needed,
            short,
        });
    }
    reports
}

/// `None` if the input uses none of the resource, and so is not held up by it.
fn shortfall(
    run: &Run,
    resource: &ResourceName,
    hard: Quantity,
    needed: Quantity,
    consumers: &[(usize, ResourceList)],
) -> Option<Shortfall> {
    let mut users: Vec<_> =
        consumers.iter().filter_map(|(index, share)| Some((Reverse(share.get(resource)?), *index))).collect();
    users.sort();
    let consumer = |(Reverse(amount), index): (_, usize)| Consumer { id: run.plans[index].manifest.id.clone(), amount };
    let largest: Vec<_> = users.into_iter().take(LARGEST).map(consumer).collect();
    (!largest.is_empty()).then(|| Shortfall { resource: resource.clone(), hard, needed, largest })
}
