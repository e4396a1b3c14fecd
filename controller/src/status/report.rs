//! Works out a quota's status from the cache.

use std::cmp::Reverse;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kquota_client::{NamespaceUsage, QuotaObject, Status};
use kquota_evaluators::{Limit, Quantity, QuotaKind, ResourceList, ResourceName, Room, weight};

use crate::cache::Covered;
use crate::{Cache, Missing, QuotaStatus, Tracked};

/// 5,000 namespaces would pass etcd's limit on the size of an object.
const LISTED_NAMESPACES: usize = 100;
/// How many namespaces a condition's message names.
const NAMED_NAMESPACES: usize = 5;

/// Why a quota is not ready.
struct Problem {
    /// The reason of the Ready condition.
    reason: &'static str,
    message: String,
    /// Whether some of the usage is unknown because of it.
    hides_usage: bool,
}

impl Problem {
    fn uncounted(reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message,
            hides_usage: true,
        }
    }

    fn unenforced(reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message,
            hides_usage: false,
        }
    }
}

pub(super) fn status_of(cache: &Cache, object: &QuotaObject, now: Timestamp) -> QuotaStatus {
    let tracked = cache.quota(object.uid());
    let mut status = Status::default();
    let mut problems = Vec::new();
    if let Err(error) = object.spec() {
        problems.push(Problem::uncounted("InvalidSpec", error.into()));
    }
    if let Some(tracked) = tracked {
        status.hard = tracked.quota().hard().clone();
        for limit in tracked.quota().limits() {
            match usage(cache, tracked, limit) {
                Ok(used) => status.used.set(&limit.name, used),
                Err(problem) => problems.push(problem),
            }
        }
        problems.extend(left_out(cache, tracked));
        for name in tracked.quota().unknown_names() {
            problems.push(Problem::unenforced(
                "UnknownResource",
                format!("{name}: nothing counts this name"),
            ));
        }
        for name in tracked.quota().names_out_of_scope() {
            problems.push(Problem::unenforced(
                "OutOfScope",
                format!("{name}: the scopes select nothing that uses it"),
            ));
        }
    }
    // A ResourceQuota's status has only `hard` and `used`.
    if object.name().kind == QuotaKind::ClusterQuota {
        status.observed_generation = object.generation();
        status.exempt_namespaces = cache.exempt().to_vec();
        status.conditions = conditions(cache, &status, &problems, object, now);
        status.fullest = fullest(&status);
        if let Some(tracked) = tracked {
            status.namespace_count = tracked.namespace_count().try_into().ok();
            status.namespaces = largest_namespaces(tracked, &status.used);
        }
    }
    QuotaStatus {
        name: object.name().clone(),
        status,
    }
}

/// Not `(Quantity, bool)`: there is no zero to read by mistake.
fn usage(
    cache: &Cache,
    tracked: &Tracked,
    Limit { name, kind, .. }: &Limit,
) -> Result<Quantity, Problem> {
    if let Some(reason) = cache.observation(kind).reason() {
        return Err(Problem::uncounted(
            reason.name(),
            format!("{name}: {reason}"),
        ));
    }
    let rule = format!("{name}: the webhook's rule for {kind}");
    match cache
        .interception()
        .and_then(|interception| interception.missing(tracked.quota(), kind))
    {
        None => Ok(tracked.used().amount(name)),
        Some(Missing::Pending) => Err(Problem::uncounted(
            "WebhookPending",
            format!("{rule} is not registered yet"),
        )),
        Some(Missing::Failed(reason)) => Err(Problem::uncounted(
            "WebhookPending",
            format!("{rule} cannot be registered: {reason}"),
        )),
        Some(Missing::Unreachable(reason)) => Err(Problem::uncounted(
            "WebhookUnreachable",
            format!("{rule} is withheld: {reason}"),
        )),
    }
}

/// The quota's namespaces that are counted, but whose requests a stored selector keeps from the
/// webhook.
fn left_out(cache: &Cache, tracked: &Tracked) -> Option<Problem> {
    let interception = cache.interception()?;
    let kinds = tracked.quota().kinds();
    let is_left_out = |name: &&str| {
        let labels = cache.labels_of(name);
        labels.is_some_and(|labels| {
            kinds
                .iter()
                .any(|kind| interception.leaves_out(kind, labels))
        })
    };
    let members = tracked.namespaces().map(|(name, _)| name.as_str());
    let mut names: Vec<_> = members
        .filter(|name| !cache.is_exempt(name))
        .filter(is_left_out)
        .collect();
    if names.is_empty() {
        return None;
    }
    let count = names.len();
    names.sort_unstable();
    names.truncate(NAMED_NAMESPACES);
    let message = format!(
        "something has added to the webhook's namespaceSelector, so nothing is enforced in \
         {count} of the quota's namespaces: {}",
        names.join(", ")
    );
    Some(Problem::unenforced("NamespacesNotIntercepted", message))
}

fn fullest(Status { used, hard, .. }: &Status) -> Option<String> {
    let part = |name: &ResourceName, amount| {
        weight(&ResourceList::from_iter([(name.clone(), amount)]), hard)
    };
    let (name, amount) = used
        .iter()
        .min_by_key(|(name, amount)| Reverse(part(name, *amount)))?;
    Some(format!("{name}: {amount}/{}", hard.amount(name)))
}

fn largest_namespaces(tracked: &Tracked, counted: &ResourceList) -> Vec<NamespaceUsage> {
    let hard = tracked.quota().hard();
    let mut ranked: Vec<_> = tracked
        .namespaces()
        .map(|(name, Covered { used, .. })| (Reverse(weight(used, hard)), name, used))
        .collect();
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
        let same = object
            .status()
            .conditions
            .iter()
            .find(|old| old.type_ == kind && old.status == value);
        Condition {
            type_: kind.into(),
            status: value.into(),
            reason: reason.into(),
            message,
            observed_generation: object.generation(),
            last_transition_time: same.map_or(Time(now), |old| old.last_transition_time.clone()),
        }
    };
    let ready = match problems {
        [] if cache.interception().is_none() => condition(
            "Ready",
            "True",
            "Counted",
            "every resource is counted; with --no-webhook none is enforced".into(),
        ),
        [] => condition(
            "Ready",
            "True",
            "Counted",
            "every resource is counted".into(),
        ),
        [first, ..] => {
            let messages: Vec<_> = problems
                .iter()
                .map(|problem| problem.message.as_str())
                .collect();
            condition("Ready", "False", first.reason, messages.join("; "))
        }
    };
    let over = Room::new(&status.hard, &status.used).overdrawn();
    let exceeded = if !over.is_empty() {
        let limited = over.map(|name, _| status.hard.amount(name));
        condition(
            "Exceeded",
            "True",
            "UsedAboveHard",
            format!("used: {over}, limited: {limited}"),
        )
    } else if !problems.iter().any(|problem| problem.hides_usage) {
        condition(
            "Exceeded",
            "False",
            "WithinHard",
            "usage is within every limit".into(),
        )
    } else {
        condition(
            "Exceeded",
            "Unknown",
            "NotCounted",
            "some resources are not counted; see Ready".into(),
        )
    };
    vec![ready, exceeded]
}
