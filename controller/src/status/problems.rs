//! What keeps a quota from being ready.

use kquota_evaluators::lint::{self, Inventory, Mistake};
use kquota_evaluators::{Limit, Quantity, Quota, ResourceName, Uid};

use crate::{Cache, Missing, Tracked, Unobserved};

/// Stands between the messages of several problems.
pub(super) const SEPARATOR: &str = "; ";
/// How the one message begins that goes on to name namespaces.
pub(super) const LEFT_OUT: &str = "something has added to the webhook's namespaceSelector";
/// How many namespaces a condition's message names.
const NAMED_NAMESPACES: usize = 5;

/// Why a quota is not ready.
pub(super) struct Problem {
    /// The reason of the Ready condition.
    pub reason: &'static str,
    pub message: String,
    /// Whether some of the usage is unknown because of it.
    pub hides_usage: bool,
}

impl Problem {
    pub(super) fn uncounted(reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message,
            hides_usage: true,
        }
    }

    pub(super) fn unenforced(reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message,
            hides_usage: false,
        }
    }
}

/// Not `(Quantity, bool)`: there is no zero to read by mistake.
pub(super) fn usage(
    cache: &Cache,
    uid: &Uid,
    tracked: &Tracked,
    name: &ResourceName,
) -> Result<Quantity, Problem> {
    let limits = tracked.quota().limits().iter();
    for limit in limits.filter(|limit| limit.name == *name) {
        is_enforced(cache, uid, tracked, limit)?;
    }
    Ok(tracked.used().amount(name))
}

fn is_enforced(cache: &Cache, uid: &Uid, tracked: &Tracked, limit: &Limit) -> Result<(), Problem> {
    let Limit { name, kind, .. } = limit;
    if let Some(Unobserved { kind, reason, .. }) = cache.unobserved(tracked.quota(), limit) {
        let message = if cache.awaits_right(uid, limit) {
            format!("{name} is not enforced: {}", Mistake::Forbidden { kind })
        } else if name.counted_from().as_ref() == Some(&kind) {
            format!("{name}: {reason}")
        } else {
            format!("{name}: {kind}: {reason}")
        };
        return Err(Problem::uncounted(reason.name(), message));
    }
    let rule = format!("{name}: the webhook's rule for {kind}");
    match cache
        .interception()
        .and_then(|interception| interception.missing(tracked.quota(), kind))
    {
        None => Ok(()),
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

/// The names that limit nothing in any cluster.
pub(super) fn mistakes(quota: &Quota) -> impl Iterator<Item = Problem> {
    let mistakes = lint::limits(quota, &Inventory::default());
    mistakes.into_iter().map(|mistake| {
        let reason = match mistake {
            Mistake::OutOfScope { .. } => "OutOfScope",
            _ => "UnknownResource",
        };
        Problem::unenforced(reason, mistake.to_string())
    })
}

/// The quota's namespaces that are counted, but whose requests a stored selector keeps from the
/// webhook.
pub(super) fn left_out(cache: &Cache, tracked: &Tracked) -> Option<Problem> {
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
        "{LEFT_OUT}, so nothing is enforced in {count} of the quota's namespaces: {}",
        names.join(", ")
    );
    Some(Problem::unenforced("NamespacesNotIntercepted", message))
}
