//! Each quota's figures, what it is short of, and the cure.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use kquota_evaluators::{MemberHeadroom, Quantity, ResourceList, ResourceName};

use super::needs::{Needs, QuotaNeeds};
use super::results::{Consumer, QuotaResult, Shortfall};
use super::{Run, history};
use crate::finding::{Finding, Reason, Severity};
use crate::simulate::{QuotaId, QuotaUsage};
use crate::{Baseline, FailOn, Level};

/// How many of its largest consumers a shortfall names.
const LARGEST: usize = 3;

/// `is_refused` is whether anything of the release is.
pub(super) fn results(
    run: &Run,
    needs: &Needs,
    estimated: &BTreeSet<QuotaId>,
    is_refused: bool,
    findings: &mut Vec<Finding>,
) -> Vec<QuotaResult> {
    let mut advised = |usage: &QuotaUsage| {
        let needs = needs.of(usage.id);
        let result = result_of(run, usage, needs, estimated)?;
        if result.applies {
            let mut advice = Advice {
                usage,
                result: &result,
                findings,
            };
            advice.on_refusals(is_refused);
            advice.on_growth(run, needs);
            advice.on_nearness();
        }
        Some(result)
    };
    let mut results = Vec::new();
    for whole in run.quotas().wholes() {
        let Some(mut result) = advised(whole) else {
            continue;
        };
        for part in run.quotas().parts_of(whole) {
            // A quota that changes has all its members in play, and most are no news.
            let member = advised(part).filter(|member| part.applied || !member.short.is_empty());
            result.members.extend(member);
        }
        results.push(result);
    }
    results
}

/// `None` for a quota that is only proposed.
fn result_of(
    run: &Run,
    usage: &QuotaUsage,
    needs: &QuotaNeeds,
    estimated: &BTreeSet<QuotaId>,
) -> Option<QuotaResult> {
    let manifest = usage.written?.manifest;
    let steady = needs.needed.at(Level::Steady);
    let counted = |amounts: &ResourceList| steady.map(|name, _| amounts.amount(name));
    Some(QuotaResult {
        id: manifest.id.clone(),
        place: manifest.place.clone(),
        member: usage.member.clone(),
        enforcement: usage.quota.enforcement(),
        floor: usage.floor().clone(),
        hard: usage.hard().clone(),
        granted: usage.granted(),
        before: match run.baseline {
            Baseline::Empty => None,
            Baseline::Previous(_) | Baseline::Live(_) => Some(counted(&usage.before)),
        },
        used: counted(&usage.used),
        needed: needs.needed.clone(),
        short: shortfalls(usage, needs),
        applies: run.applies(usage.id),
        estimated: estimated.contains(&usage.id),
        kept_for_floors: needs.kept_for_floors.clone(),
        members: Vec::new(),
    })
}

/// What there is to say of one quota.
struct Advice<'a> {
    usage: &'a QuotaUsage<'a>,
    result: &'a QuotaResult,
    findings: &'a mut Vec<Finding>,
}

impl Advice<'_> {
    fn say(&mut self, severity: Severity, reason: Reason, message: &str) -> &mut Finding {
        let message = format!("{}: {message}", self.result.subject());
        let place = self.result.place.clone();
        self.findings
            .push_mut(Finding::new(severity, reason, place, message))
    }

    /// What the advice says to raise.
    fn limit(&self) -> String {
        self.usage.field().unwrap_or("it".into())
    }

    /// Only a quota that refuses can fail a run.
    fn if_enforced(&self, severity: Severity) -> Severity {
        if self.usage.quota.is_enforced() {
            severity
        } else {
            Severity::Warning
        }
    }

    fn on_refusals(&mut self, is_refused: bool) {
        let id = self.result.subject();
        let fails_if = |condition| {
            if condition {
                Severity::Error
            } else {
                Severity::Warning
            }
        };
        // An overdrawn quota of the input fails the run even if nothing of the input is refused,
        // since it refuses the next pods of its namespaces.
        let severity = self.if_enforced(fails_if(is_refused || self.usage.checks_all_workloads()));
        for shortfall in &self.result.short {
            let missing = shortfall.needed - shortfall.hard;
            let brief = format!("{id} is short of {} by {missing}", shortfall.resource);
            let message = describe(shortfall, self.result);
            self.say(severity, Reason::Short, &message).brief = Some(brief);
        }
        if !self.usage.unspecified.is_empty() {
            let names: Vec<_> = self
                .usage
                .unspecified
                .iter()
                .map(ResourceName::as_str)
                .collect();
            let names = names.join(", ");
            let message = format!(
                "every container must set {names}; set them, or give defaults in a LimitRange"
            );
            let severity = self.if_enforced(fails_if(is_refused));
            self.say(severity, Reason::MustSpecify, &message).brief =
                Some(format!("{id} demands {names} of every container"));
        }
    }

    fn on_growth(&mut self, run: &Run, needs: &QuotaNeeds) {
        let usage = self.usage;
        let id = self.result.subject();
        let limit = self.limit();
        let steady = needs.needed.at(Level::Steady);
        let outgrown = |level: &ResourceList| {
            let mut over = usage.headroom(level).overdrawn();
            over.retain(|name, amount| amount > steady.amount(name));
            over
        };
        let scaled = outgrown(needs.needed.at(Level::Autoscaled));
        if !scaled.is_empty() {
            let severity = self.if_enforced(run.severity(&[FailOn::Autoscaled]));
            let message =
                format!("autoscalers cannot reach their maximum; raise {limit} to {scaled}");
            self.say(severity, Reason::AutoscaledShort, &message).brief =
                Some(format!("autoscalers outgrow {id}"));
        }
        for name in outgrown(&needs.piled_up).names() {
            let hard = usage.hard().amount(name);
            let state = if steady.amount(name) < hard {
                "will run out"
            } else {
                "is full"
            };
            let message = format!(
                "{name} {state}: {}; raise {limit} from {hard} to {}",
                history::explain(name),
                needs.needed.at(Level::Worst).amount(name)
            );
            self.say(Severity::Warning, Reason::HistoryShort, &message);
        }
    }

    fn on_nearness(&mut self) {
        let usage = self.usage;
        // What is above the limit is not near it.
        let mut within = usage.used.clone();
        within.retain(|name, amount| amount <= usage.hard().amount(name));
        let nothing = ResourceList::none();
        let empty = MemberHeadroom::of(usage.quota, nothing);
        let warning = match &usage.member {
            Some(member) => empty.for_member(member, nothing, nothing).near_cap(&within),
            None => empty.near_limit(&within),
        };
        if let Some(message) = warning {
            self.say(Severity::Warning, Reason::NearLimit, &message);
        }
    }
}

/// A resource that the input uses none of does not hold it up, and is left out unless the quota
/// is surveyed.
fn shortfalls(usage: &QuotaUsage, needs: &QuotaNeeds) -> Vec<Shortfall> {
    let over = usage.headroom(needs.needed.at(Level::Steady)).overdrawn();
    let mut shortfalls = Vec::new();
    for (resource, needed) in over.iter() {
        let largest = largest_consumers(resource, needs);
        if !largest.is_empty() || usage.checks_all_workloads() {
            shortfalls.push(Shortfall {
                resource: resource.clone(),
                hard: usage.hard().amount(resource),
                needed,
                field: usage.field(),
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
        .filter_map(|(expansion, charge)| Some((expansion, charge.get(resource)?)));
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

fn describe(shortfall: &Shortfall, quota: &QuotaResult) -> String {
    let spans_namespaces = quota.id.namespace.is_none();
    let Shortfall {
        resource,
        hard,
        needed,
        field,
        largest,
    } = shortfall;
    let missing = *needed - *hard;
    let named = |Consumer { id, amount }: &Consumer| {
        if spans_namespaces {
            format!("{id} {amount}")
        } else {
            format!("{}/{} {amount}", id.kind, id.name)
        }
    };
    let limit = field.as_deref().unwrap_or("it");
    let mut message =
        format!("{resource} is short by {missing}; raise {limit} from {hard} to {needed}");
    if let Some(kept) = quota.kept_for_floors.get(resource) {
        message += &format!(", of which {kept} is kept for other members' floors");
    }
    if let Some(granted) = quota.granted.get(resource) {
        message += &format!(", counting the {granted} that is granted");
    }
    if !largest.is_empty() {
        let largest: Vec<_> = largest.iter().map(named).collect();
        message += &format!(" (largest: {})", largest.join(", "));
    }
    message
}
