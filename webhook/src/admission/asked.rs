//! The quotas that a write is asked about, and the member of each that it comes from.

use std::borrow::Cow;

use kquota_controller::{Cache, Tracked};
use kquota_evaluators::{Footprint, Member, PlacedDemand, Standing, Uid};

use super::review::Write;

/// A quota of the write's namespace, and the member of it that the write comes from.
#[derive(Clone, Copy)]
pub(super) struct Asked<'c> {
    pub uid: &'c Uid,
    pub tracked: &'c Tracked,
    member: &'c Member,
}

impl<'c> Asked<'c> {
    pub(super) fn new(cache: &'c Cache, uid: &'c Uid, write: &Write) -> Option<Self> {
        let tracked = cache.quota(uid)?;
        Some(Self {
            uid,
            tracked,
            member: tracked.member_of(&write.object.namespace),
        })
    }

    pub(super) fn standing(&self) -> Standing<'c> {
        self.tracked.standing(self.member)
    }
}

pub(super) type QuotaDemand<'c> = PlacedDemand<'c, Asked<'c>>;

/// What a write asks of each quota of its namespace.
pub(super) fn demands_of<'c>(cache: &'c Cache, write: &Write) -> Vec<QuotaDemand<'c>> {
    let covering = cache.quotas_of(&write.object.namespace).iter();
    let quotas = covering
        .filter_map(|uid| Asked::new(cache, uid, write))
        .map(|asked| (asked, &**asked.tracked.quota()));
    let new = as_charged(cache, write, &write.new);
    let old = write.old.as_ref();
    let old = old.map(|(old, _)| as_charged(cache, write, old));
    let of_member = |demand: QuotaDemand<'c>| {
        let member = demand.key.member;
        demand.of_member(member)
    };
    let all = PlacedDemand::all(quotas, &new, old.as_deref(), cache.nodes());
    all.into_iter().filter_map(of_member).collect()
}

/// A claim's cost depends on other objects.
fn as_charged<'f>(cache: &Cache, write: &Write, object: &'f Footprint) -> Cow<'f, Footprint> {
    let mut object = Cow::Borrowed(object);
    if let Some(cost) = cache.cost_of_claim(&write.object, &object.cost) {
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
