//! What a write demands of each quota that covers its namespace.

use std::borrow::Cow;

use kquota_controller::{Cache, TrackedQuota};
use kquota_evaluators::{Demand, Footprint, Member, MemberHeadroom, Uid};
use kquota_ledger::workload_of_new_pod;

use super::review::Write;

/// A quota of the write's namespace, and the member of it that the write comes from.
#[derive(Clone, Copy)]
pub(super) struct CoveringQuota<'c> {
    pub uid: &'c Uid,
    pub tracked: &'c TrackedQuota,
    member: &'c Member,
}

impl<'c> CoveringQuota<'c> {
    pub(super) fn new(cache: &'c Cache, uid: &'c Uid, write: &Write) -> Option<Self> {
        let tracked = cache.quota(uid)?;
        Some(Self {
            uid,
            tracked,
            member: tracked.member_of(&write.object.namespace),
        })
    }
}

pub(super) type QuotaDemand<'c> = Demand<'c, CoveringQuota<'c>>;

/// What stored objects and kept room leave for a write in one quota. The ledger also counts the
/// requests in flight.
pub(super) fn headroom<'c>(demand: &QuotaDemand<'c>, write: &Write) -> MemberHeadroom<'c> {
    let CoveringQuota {
        tracked, member, ..
    } = demand.key;
    let replaces = write.old.as_ref().map(|(_, version)| *version);
    let workload = workload_of_new_pod(
        tracked.quota(),
        &write.object,
        replaces,
        &write.workload,
        &write.sender,
    );
    let namespace = &write.object.namespace;
    let revision = write.workload.revision();
    let replacement =
        workload.map(|it| tracked.replacement(namespace, &it, revision, &demand.amount));
    tracked
        .occupancy()
        .headroom(tracked.quota(), member, &replacement.unwrap_or_default())
}

/// What a write asks of each quota of its namespace.
pub(super) fn demands_of<'c>(cache: &'c Cache, write: &Write) -> Vec<QuotaDemand<'c>> {
    let new = with_payer(cache, write, &write.new);
    let old = write
        .old
        .as_ref()
        .map(|(old, _)| with_payer(cache, write, old));
    let demand = |uid| {
        let key = CoveringQuota::new(cache, uid, write)?;
        Demand::new(
            key,
            key.tracked.quota(),
            key.member,
            &new,
            old.as_deref(),
            cache.context(),
        )
    };
    cache
        .quotas_of(&write.object.namespace)
        .iter()
        .filter_map(demand)
        .collect()
}

/// The object, linked to the pod that pays for it if there is one.
fn with_payer<'f>(cache: &Cache, write: &Write, object: &'f Footprint) -> Cow<'f, Footprint> {
    let mut object = Cow::Borrowed(object);
    if let Some(cost) = cache.with_payer(&write.object, &object.cost) {
        // The scheduler creates a claim before it says on which node. A pool that its pod is kept
        // out of must not refuse it for that.
        object.to_mut().cost = if write.is_the_schedulers {
            cost.as_the_schedulers()
        } else {
            cost
        };
    }
    object
}
