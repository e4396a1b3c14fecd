//! The quotas that a write is asked about, and the member of each that it comes from.

use kquota_controller::{Cache, Tracked};
use kquota_evaluators::{Demand, Member, Standing, Uid, demands};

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

pub(super) type QuotaDemand<'c> = Demand<'c, Asked<'c>>;

/// What a write asks of each quota of its namespace.
pub(super) fn demands_of<'c>(cache: &'c Cache, write: &Write) -> Vec<QuotaDemand<'c>> {
    let covering = cache.quotas_of(&write.object.namespace).iter();
    let quotas = covering
        .filter_map(|uid| Asked::new(cache, uid, write))
        .map(|asked| (asked, &**asked.tracked.quota()));
    let old = write.old.as_ref().map(|(old, _)| old);
    let of_member = |demand: QuotaDemand<'c>| {
        let member = demand.key.member;
        demand.of_member(member)
    };
    let all = demands(quotas, &write.new, old);
    all.into_iter().filter_map(of_member).collect()
}
