//! Each quota's figures, what it is short of, and the cure.

use std::cmp::Reverse;

use kquota_evaluators::{Demand, Quantity, Quota, ResourceList, ResourceName};

use super::Run;
use super::needs::{Needs, QuotaNeeds};
use super::results::{Consumer, QuotaResult, Shortfall};
use crate::finding::{Finding, Reason, Severity};
use crate::model::QuotaUsage;
use crate::{Baseline, FailOn, Level};

/// How many of its largest consumers a shortfall names.
const LARGEST: usize = 3;

/// `is_refused` is whether anything of the release is.
pub(super) fn results(
    run: &Run,
    needs: &Needs,
    is_refused: bool,
    findings: &mut Vec<Finding>,
) -> Vec<QuotaResult> {
    let mut results = Vec::new();
    for usage in run.quotas().iter() {
        let Some(written) = usage.written else {
            continue;
        };
        let needs = needs.of(usage.id);
        let counted = |amounts: &ResourceList| {
            needs
                .needed
                .at(Level::Steady)
                .map(|name, _| amounts.amount(name))
        };
        let result = QuotaResult {
            name: usage.quota.name().clone(),
            place: written.manifest.place.clone(),
            enforcement: usage.quota.enforcement(),
            hard: usage.quota.hard().clone(),
            before: match run.baseline {
                Baseline::Empty => None,
                Baseline::Previous(_) | Baseline::Live(_) => Some(counted(&usage.before)),
            },
            used: counted(&usage.used),
            needed: needs.needed.clone(),
            short: shortfalls(usage.quota, needs),
        };
        findings.extend(advice(run, usage, &result, is_refused));
        results.push(result);
    }
    results
}

fn advice(run: &Run, usage: &QuotaUsage, result: &QuotaResult, is_refused: bool) -> Vec<Finding> {
    let quota = usage.quota;
    let mut findings = Vec::new();
    let mut say = |severity, reason, message: String| {
        findings.push(Finding::new(
            severity,
            reason,
            result.place.clone(),
            format!("{}: {message}", result.name),
        ));
    };

    let of_refusal = if quota.is_enforced() && is_refused {
        Severity::Error
    } else {
        Severity::Warning
    };
    for shortfall in &result.short {
        say(of_refusal, Reason::Short, describe(shortfall));
    }
    if !usage.unspecified.is_empty() {
        let names: Vec<_> = usage.unspecified.iter().map(ResourceName::as_str).collect();
        let cure = "set them, or give defaults in a LimitRange";
        say(
            of_refusal,
            Reason::MustSpecify,
            format!("every container must set {}; {cure}", names.join(", ")),
        );
    }

    let steady = result.needed.at(Level::Steady);
    let mut scaled = quota.room(result.needed.at(Level::Autoscaled)).overdrawn();
    scaled.retain(|name, amount| amount > steady.amount(name));
    if !scaled.is_empty() {
        let severity = if quota.is_enforced() {
            run.severity(&[FailOn::Autoscaled])
        } else {
            Severity::Warning
        };
        say(
            severity,
            Reason::AutoscaledShort,
            format!("autoscalers cannot reach their maximum; raise it to {scaled}"),
        );
    }

    let everything = Demand {
        key: (),
        quota,
        amount: usage.used.clone(),
        unspecified: None,
    };
    if let Some(message) = everything.near_limit(&ResourceList::default()) {
        say(Severity::Warning, Reason::NearLimit, message);
    }
    for name in quota
        .hard()
        .names()
        .filter(|name| steady.get(name).is_none())
    {
        say(
            Severity::Warning,
            Reason::UnknownResource,
            format!("nothing here counts {name}, so it limits nothing"),
        );
    }
    for name in quota.names_out_of_scope() {
        let message = format!("its scopes select nothing that uses {name}, so it limits nothing");
        say(Severity::Warning, Reason::UnknownResource, message);
    }
    findings
}

/// A resource that the input uses none of is left out, since that does not hold it up.
fn shortfalls(quota: &Quota, needs: &QuotaNeeds) -> Vec<Shortfall> {
    let mut shortfalls = Vec::new();
    for (resource, needed) in quota
        .room(needs.needed.at(Level::Steady))
        .overdrawn()
        .iter()
    {
        let largest = largest_consumers(resource, needs);
        if !largest.is_empty() {
            shortfalls.push(Shortfall {
                resource: resource.clone(),
                hard: quota.hard().amount(resource),
                needed,
                largest,
            });
        }
    }
    shortfalls
}

fn largest_consumers(resource: &ResourceName, needs: &QuotaNeeds) -> Vec<Consumer> {
    let consumers = needs
        .consumers
        .iter()
        .filter_map(|(expansion, share)| Some((expansion, share.get(resource)?)));
    let mut consumers: Vec<(_, Quantity)> = consumers.collect();
    consumers.sort_by_key(|(expansion, amount)| (Reverse(*amount), expansion.position));
    consumers.truncate(LARGEST);
    consumers
        .into_iter()
        .map(|(expansion, amount)| Consumer {
            id: expansion.manifest.id.clone(),
            amount,
        })
        .collect()
}

fn describe(
    Shortfall {
        resource,
        hard,
        needed,
        largest,
    }: &Shortfall,
) -> String {
    let missing = *needed - *hard;
    let named = |Consumer { id, amount }: &Consumer| format!("{}/{} {amount}", id.kind, id.name);
    let largest: Vec<_> = largest.iter().map(named).collect();
    format!(
        "{resource} is short by {missing}; raise it from {hard} to {needed} (largest: {})",
        largest.join(", ")
    )
}
