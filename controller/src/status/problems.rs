//! What keeps a quota from being ready.

use kquota_evaluators::lint::{self, Inventory, Mistake};
use kquota_evaluators::{Limit, Quantity, Quota, ResourceName, Uid};

use crate::problem::Problem;
use crate::{Cache, Missing, TrackedQuota, Unsynced};

/// The usage of one resource, or why it is not known. Unknown usage is never given as zero.
pub(crate) fn usage(
    cache: &Cache,
    uid: &Uid,
    tracked: &TrackedQuota,
    name: &ResourceName,
) -> Result<Quantity, Problem> {
    let limits = tracked.quota().limits().iter();
    for limit in limits.filter(|limit| limit.name == *name) {
        is_enforced(cache, uid, tracked, limit)?;
    }
    Ok(tracked.used().amount(name))
}

fn is_enforced(
    cache: &Cache,
    uid: &Uid,
    tracked: &TrackedQuota,
    limit: &Limit,
) -> Result<(), Problem> {
    let Limit { name, resource, .. } = limit;
    if let Some(Unsynced {
        resource, reason, ..
    }) = cache.unsynced(tracked.quota(), limit)
    {
        let message = if cache.awaits_right(uid, limit) {
            format!(
                "{name} is not enforced: {}",
                Mistake::Forbidden { resource }
            )
        } else if name.counted_from().as_ref() == Some(&resource) {
            format!("{name}: {reason}")
        } else {
            format!("{name}: {resource}: {reason}")
        };
        return Err(Problem::uncounted(reason.name(), message));
    }
    let rule = format!("{name}: the webhook's rule for {resource}");
    match cache.missing_rule(tracked.quota(), resource) {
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
            Mistake::UnusableSurge { .. } => "UnusableSurge",
            _ => "UnknownResource",
        };
        Problem::unenforced(reason, mistake.to_string())
    })
}

/// The quota's namespaces that are counted, but whose requests a stored selector keeps from the
/// webhook.
pub(super) fn left_out(cache: &Cache, tracked: &TrackedQuota) -> Option<Problem> {
    let interception = cache.interception()?;
    let resources = tracked.quota().resources();
    let is_left_out = |name: &&str| {
        let labels = cache.labels_of(name);
        labels.is_some_and(|labels| {
            resources
                .iter()
                .any(|resource| interception.leaves_out(resource, labels))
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
    names.sort_unstable();
    let summary = "something has added to the webhook's namespaceSelector";
    Some(Problem {
        namespaces: names.into_iter().map(Into::into).collect(),
        ..Problem::unenforced("NamespacesNotIntercepted", summary.into())
    })
}
