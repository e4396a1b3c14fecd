//! Works out a quota's status from the cache.

use std::cmp::Reverse;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::{Limit, Quantity, QuotaKind, QuotaName, ResourceList, Uid};

use super::{NamespaceUsage, Status};
use crate::cache::QuotaObject;
use crate::{Cache, Interest, Tracked};

/// 5,000 namespaces would pass etcd's limit on the size of an object.
const LISTED_NAMESPACES: usize = 100;

/// A quota's status at one instant.
#[derive(Debug, PartialEq)]
pub struct Report {
    pub name: QuotaName,
    pub status: Status,
}

/// Why a quota is not ready: a reason and a message.
type Problem = (&'static str, String);

/// The largest part of any limit that `used` takes, in millionths. It ranks the users of a quota.
pub fn weight(used: &ResourceList, hard: &ResourceList) -> u64 {
    used.iter().map(|(name, amount)| part(amount, hard.amount(name))).max().unwrap_or(0)
}

fn part(used: Quantity, hard: Quantity) -> u64 {
    if used.is_zero() { 0 } else { used.times(1_000_000).holds(hard) }
}

impl Report {
    pub(crate) fn new(cache: &Cache, uid: &Uid, object: &QuotaObject, now: Timestamp) -> Self {
        let (mut status, mut problems) = (Status::default(), Vec::<Problem>::new());
        problems.extend(object.spec.as_ref().err().map(|error| ("InvalidSpec", error.clone())));
        if let Some(tracked) = cache.quota(uid) {
            status.hard = tracked.quota().hard().clone();
            for limit in tracked.quota().limits() {
                match usage(cache, tracked, limit) {
                    Ok(used) => status.used.set(&limit.name, used),
                    Err(problem) => problems.push(problem),
                }
            }
            let unknown = tracked.quota().unknown_names();
            problems.extend(unknown.map(|name| ("UnknownResource", format!("{name}: nothing counts this name"))));
            let unreached = tracked.quota().names_out_of_scope();
            problems.extend(
                unreached.map(|name| ("OutOfScope", format!("{name}: the scopes select nothing that uses it"))),
            );
        }
        if object.name.kind == QuotaKind::ClusterQuota {
            status.observed_generation = object.generation;
            status.conditions = conditions(cache, &status, &problems, object, now);
            let fullest = status.used.iter().min_by_key(|(name, used)| Reverse(part(*used, status.hard.amount(name))));
            status.fullest = fullest.map(|(name, used)| format!("{name}: {used}/{}", status.hard.amount(name)));
            if let Some(tracked) = cache.quota(uid) {
                status.namespace_count = tracked.namespace_count().try_into().ok();
                status.namespaces = largest_namespaces(tracked, &status.used);
            }
        }
        Self { name: object.name.clone(), status }
    }
}

/// Not `(Quantity, bool)`: there is no zero to read by mistake.
fn usage(cache: &Cache, tracked: &Tracked, Limit { name, kind, .. }: &Limit) -> Result<Quantity, Problem> {
    if let Some(reason) = cache.observation(kind).reason() {
        return Err((reason.name(), format!("{name}: {reason}")));
    }
    if !cache.intercepts(kind, Interest::of(tracked.quota())) {
        return Err(("WebhookPending", format!("{name}: the webhook's rule for {kind} is not registered yet")));
    }
    Ok(tracked.used().amount(name))
}

fn largest_namespaces(tracked: &Tracked, counted: &ResourceList) -> Vec<NamespaceUsage> {
    let hard = tracked.quota().hard();
    let mut ranked: Vec<_> =
        tracked.namespaces().map(|(name, used)| (Reverse(weight(used, hard)), name, used)).collect();
    ranked.sort_unstable_by_key(|(weight, name, _)| (*weight, *name));
    let largest = ranked.into_iter().take(LISTED_NAMESPACES);
    largest
        .map(|(_, name, used)| NamespaceUsage {
            name: name.to_string(),
            used: counted.map(|name, _| used.amount(name)),
        })
        .collect()
}

fn conditions(
    cache: &Cache,
    status: &Status,
    problems: &[Problem],
    object: &QuotaObject,
    now: Timestamp,
) -> Vec<Condition> {
    let condition = |kind: &str, value: &str, reason: &str, message: String| {
        let same = object.status.conditions.iter().find(|old| old.type_ == kind && old.status == value);
        Condition {
            type_: kind.into(),
            status: value.into(),
            reason: reason.into(),
            message,
            observed_generation: object.generation,
            last_transition_time: same.map_or(Time(now), |old| old.last_transition_time.clone()),
        }
    };
    let ready = match problems {
        [] if !cache.has_webhook() => condition(
            "Ready",
            "True",
            "Counted",
            "every resource is counted; with --no-webhook none is enforced".into(),
        ),
        [] => condition("Ready", "True", "Counted", "every resource is counted".into()),
        [(reason, _), ..] => {
            let messages: Vec<_> = problems.iter().map(|(_, message)| message.as_str()).collect();
            condition("Ready", "False", reason, messages.join("; "))
        }
    };
    let mut over = status.used.clone();
    over.retain(|name, used| used > status.hard.amount(name));
    let exceeded = if !over.is_empty() {
        let limited = over.map(|name, _| status.hard.amount(name));
        condition("Exceeded", "True", "UsedAboveHard", format!("used: {over}, limited: {limited}"))
    } else if problems.iter().all(|(reason, _)| ["UnknownResource", "OutOfScope"].contains(reason)) {
        condition("Exceeded", "False", "WithinHard", "usage is within every limit".into())
    } else {
        condition("Exceeded", "Unknown", "NotCounted", "some resources are not counted; see Ready".into())
    };
    vec![ready, exceeded]
}
