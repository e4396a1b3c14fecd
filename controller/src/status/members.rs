//! The members of a quota with shares, as status shows them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use kquota_api::MemberStatus;
use kquota_evaluators::{Member, ResourceList, Shares, largest_fraction};

use crate::TrackedQuota;

/// The members that the spec names, and those that have a namespace.
pub(super) fn all<'a>(tracked: &'a TrackedQuota, shares: &'a Shares) -> BTreeSet<&'a Member> {
    let present = tracked.namespaces().map(|(_, covered)| &covered.member);
    present.chain(shares.named()).collect()
}

/// The members with a floor first, and then by the largest fraction that they use of any limit.
pub(super) fn ranked<'a>(tracked: &'a TrackedQuota, shares: &'a Shares) -> Vec<&'a Member> {
    let mut members = Vec::from_iter(all(tracked, shares));
    members.sort_by_cached_key(|member| {
        let used = tracked.members().of(member);
        let part = largest_fraction(used, tracked.quota().hard())
            .max(largest_fraction(used, shares.cap(member)));
        (shares.floor(member).is_empty(), Reverse(part))
    });
    members
}

/// What a member could still take, of the resources that are `counted`.
pub(crate) fn available(
    tracked: &TrackedQuota,
    member: &Member,
    counted: &ResourceList,
) -> ResourceList {
    let mut available = tracked.headroom(member).available();
    // A resource whose usage is unknown must not look free.
    available.retain(|name, _| counted.get(name).is_some());
    available
}

pub(crate) fn status_of(
    tracked: &TrackedQuota,
    shares: &Shares,
    member: &Member,
    counted: &ResourceList,
) -> MemberStatus {
    let available = available(tracked, member, counted);
    let used = tracked.members().of(member);
    MemberStatus {
        name: member.to_string(),
        floor: shares.floor(member).clone(),
        hard: shares.cap(member).clone(),
        used: available.map(|name, _| used.amount(name)),
        available,
    }
}
