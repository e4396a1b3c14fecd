//! The two ways in which a hold grows: for requests that wait, and for requests that are expected.

use std::time::Instant;

use kquota_api::{Hold, MemberAmounts, Want};
use kquota_evaluators::{Member, Replacement, ResourceList, ResourceName, Rule};

use super::cache::Cache;
use super::context::{Queued, QuotaContext};
use super::draft::Draft;
use super::members::Wanted;
use super::message::RequestId;
use super::state::LedgerState;

/// Suggests room to take for requests that have not come yet. The protocol tests each suggestion,
/// so no implementation can overrun a quota.
pub(crate) trait Prefetch {
    /// The members that are expected to send more requests, each with the size of those requests.
    fn expected(&self, now: Instant) -> impl Iterator<Item = (&Member, ResourceList)>;

    /// How much to take for a member's requests of this `size`, when so many `takers` compete for
    /// the room that is `left`.
    fn amount(
        &self,
        member: &Member,
        size: &ResourceList,
        left: &ResourceList,
        takers: u64,
        now: Instant,
    ) -> ResourceList;
}

#[derive(Default)]
pub(super) struct Growth {
    /// The requests that the draft has room for.
    pub served: Vec<RequestId>,
    /// The oldest request that the draft has no room for.
    pub blocked: Option<RequestId>,
}

impl LedgerState {
    /// Grows the draft for each request that fits, oldest first.
    ///
    /// The first request that does not fit becomes the hold's *want*. Other replicas then give back
    /// their unspent room, and later requests leave the wanted room alone, so that small requests
    /// cannot starve a large one.
    pub(super) fn grow<'q>(
        &self,
        context: &QuotaContext<impl Cache>,
        queue: &[Queued<'q>],
        stored: &Hold,
        draft: &mut Draft<'q>,
    ) -> Growth {
        let mut growth = Growth::default();
        let Some(quota) = context.enforced() else {
            return growth;
        };
        let mut blocked: Option<Queued> = None;
        for &queued in queue {
            let own_want = if self.writer.has_want_for(queued.id) {
                stored.wants.as_ref()
            } else {
                None
            };
            let wanted = self.wanted_before(context, queued.member, own_want, blocked);

            // Never over: a cache behind `seen` misses objects whose room has left the holds.
            let is_trusted = self.trusts_for(context.cache, quota, queued);
            if is_trusted && draft.grow(context, self, queued, &wanted) {
                growth.served.push(queued.id);
                continue;
            }

            // A request that only waits for the cache may need no want, but keeps one that it has.
            if blocked.is_none() && (is_trusted || own_want.is_some()) {
                growth.blocked = Some(queued.id);
                blocked = Some(queued);
                draft.wanting = Some(queued.member);
                let new = || new_want(draft, stored, &queued.charge.amount);
                draft.own.wants = own_want.cloned().or_else(new);
            }
        }
        growth
    }

    /// The room that a request must leave alone: that of the request which is `blocked` here, and of
    /// the other replicas' wants that come before its `own`.
    fn wanted_before(
        &self,
        context: &QuotaContext<impl Cache>,
        member: &Member,
        own: Option<&Want>,
        blocked: Option<Queued>,
    ) -> Wanted {
        let wants = self.cached.wants(context.replica, context.now);
        let earlier = wants.filter(|(other, _)| own.is_none_or(|own| other.turn < own.turn));
        let elsewhere = earlier.map(|(want, whose)| (&want.amount, whose));
        let here = blocked.map(|blocked| (&blocked.charge.amount, Some(blocked.member)));

        let mut wanted = Wanted::default();
        for (amount, whose) in elsewhere.chain(here) {
            wanted.by_all.add(amount);
            // Within a floor, and under a cap, a request waits only for its own member's wants.
            if whose == Some(member) || !Rule::FloorsPassWants.applies() {
                wanted.by_own_member.add(amount);
            }
        }
        wanted
    }

    /// Grows the draft for the requests that `prefetch` expects, and returns that room. `None` if it
    /// is better not to write just now.
    pub(super) fn grow_ahead(
        &self,
        context: &QuotaContext<impl Cache>,
        prefetch: &impl Prefetch,
        growth: &Growth,
        draft: &mut Draft,
    ) -> Option<MemberAmounts> {
        let mut taken = MemberAmounts::default();
        let Some(quota) = context.enforced() else {
            return Some(taken);
        };
        // Never over: room for later requests is taken on the cache's word too.
        let is_trusted = |name: &ResourceName, _| {
            let mut resources = quota.counted_from(name).peekable();
            resources.peek().is_some() && resources.all(|it| self.trusts(context.cache, quota, it))
        };
        let mut expected = Vec::new();
        for (member, size) in prefetch.expected(context.now) {
            let mut trusted = size.clone();
            trusted.retain(is_trusted);
            let has_room = self.prefetched.has_room_in(quota.epoch);
            if trusted != size && growth.served.is_empty() && has_room {
                // A write now would only give up the prefetched room. The cache is about to catch up.
                return None;
            }
            if !trusted.is_empty() {
                expected.push((member, trusted));
            }
        }

        let takers = (draft.others.len() as u64 + 1) * expected.len() as u64;
        // Never over: any request may spend prefetched room, so none is taken in the surge.
        let mut ceiling = Replacement::default();
        if !Rule::PrefetchWithoutSurge.applies() {
            ceiling.surge = quota.quota.surge().clone();
        }
        for (member, size) in expected {
            let left = draft.left(quota, member, &ceiling, &Wanted::default());
            let mut amount = prefetch.amount(member, &size, &left, takers, context.now);
            // Never over: whatever is suggested, only trusted room that is left is taken.
            amount.retain(|name, amount| size.get(name).is_some() && amount <= left.amount(name));
            draft.add(member, &amount);
            taken.add(member, &amount);
        }
        Some(taken)
    }
}

/// A want that comes after all others. `None` if no other replica holds room that it could give back.
fn new_want(draft: &Draft, stored: &Hold, amount: &ResourceList) -> Option<Want> {
    if draft.others.is_empty() {
        return None;
    }
    let holds = draft.others.values().chain([stored]);
    let turns = holds.filter_map(|hold| Some(hold.wants.as_ref()?.turn));
    Some(Want {
        amount: amount.clone(),
        turn: turns.max().unwrap_or(0).saturating_add(1),
    })
}
