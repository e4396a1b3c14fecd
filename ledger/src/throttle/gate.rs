//! The checks that each request of one queue goes through, in order.

use kquota_evaluators::{Pods, Quantity, ResourceList, Rule};

use super::backoff::WorkloadBackoff;
use super::holders::{self, HeldBack};
use super::in_tree::InTreeUsage;
use super::lagging::LaggingReplicas;
use super::sender_limit::{OverLimit, SenderLimits};
use super::stuck_room::StuckRoom;
use crate::protocol::cache::{Cache, CachedQuota};
use crate::protocol::context::{Queued, QuotaContext};
use crate::protocol::outcome::{Cause, Outcome, RetryReason};
use crate::protocol::replacements::WorkloadsInFlight;
use crate::protocol::state::LedgerState;

/// The most unsettled requests in one quota, and for one object, so that one repeated create cannot
/// take them all.
const MOST_UNSETTLED: usize = 4096;
const MOST_REPEATS: usize = 128;

pub(crate) struct Gate<'a, 'c, C> {
    backoff: &'a WorkloadBackoff,
    lagging: &'a LaggingReplicas,
    context: &'a QuotaContext<'c, C>,
    quota: &'a CachedQuota<'c>,
    in_tree: InTreeUsage<'c>,
    sender_limits: SenderLimits<'c>,
    /// Worked out when a request first needs it.
    stuck: Option<StuckRoom<'c>>,
    /// Worked out when a request first needs it, too.
    pods: Option<WorkloadsInFlight>,
}

impl<'a, 'c, C: Cache> Gate<'a, 'c, C> {
    /// `None` unless the quota is enforced.
    pub(super) fn new(
        backoff: &'a WorkloadBackoff,
        lagging: &'a LaggingReplicas,
        context: &'a QuotaContext<'c, C>,
        state: &LedgerState,
        queue: &[Queued<'c>],
    ) -> Option<Self> {
        let quota = context.enforced()?;
        Some(Self {
            backoff,
            lagging,
            context,
            quota,
            in_tree: InTreeUsage::new(context, state, queue),
            sender_limits: SenderLimits::new(context, state, quota, backoff, queue),
            stuck: None,
            pods: None,
        })
    }

    /// What keeps a request from taking any room, even if there is some.
    pub(crate) fn before_taking(
        &mut self,
        state: &LedgerState,
        queued: Queued,
    ) -> Option<HeldBack> {
        if let Some(held_back) = self.in_tree.hold_back(queued, self.context.now) {
            return Some(held_back);
        }
        if self.is_crowded(state, queued) {
            let outcome = Outcome::Delayed(self.context.uid.clone(), RetryReason::Crowded);
            return Some(HeldBack::TurnedAway(outcome));
        }
        if self.takes_kept_room(state, queued) {
            return None;
        }
        if let Some(paused) = self.paused(state, queued) {
            return Some(paused);
        }
        let headroom = self.quota.headroom(queued.member);
        match self.sender_limits.admit(queued, &headroom)? {
            OverLimit::InFlight => Some(HeldBack::Waiting(RetryReason::InFlight)),
            OverLimit::Overdue(left) => {
                let holders =
                    holders::in_the_way(self.context, state, self.quota, &queued.charge.amount);
                HeldBack::withhold(&headroom, queued, &left, Cause::SenderLimit(holders))
            }
        }
    }

    /// What keeps a request from waiting for a ledger write.
    pub(crate) fn before_writing(
        &mut self,
        state: &LedgerState,
        queued: Queued,
    ) -> Option<HeldBack> {
        let context = self.context;
        let stuck = self
            .stuck
            .get_or_insert_with(|| StuckRoom::new(context, state));
        let held_back = stuck.hold_back(context, state, self.lagging, queued);
        if held_back.is_none() {
            self.in_tree.expect(queued);
        }
        held_back
    }

    /// Whether a request fits in the room that is kept for its workload, and if so counts it there.
    /// Nobody else could have that room, so holding the request back would help nobody.
    fn takes_kept_room(&mut self, state: &LedgerState, queued: Queued) -> bool {
        if self.quota.occupancy.kept().is_empty() || !Rule::KeptRoomPassesThrottle.applies() {
            return false;
        }
        let Queued {
            request, charge, ..
        } = queued;
        let context = self.context;
        let pods = self
            .pods
            .get_or_insert_with(|| WorkloadsInFlight::everywhere(context, state));
        let reserved = state.reservations().get(request);
        let shared = reserved.map_or(ResourceList::none(), |it| &it.amount);
        let replacement = pods.replacement(context.cache, self.quota, (request, charge), shared);
        if replacement.fits_in_kept && shared.is_empty() {
            pods.add(context, request, &Pods::alike(&charge.amount, 1));
        }
        replacement.fits_in_kept
    }

    /// In a quota of several namespaces, each may have only as many unsettled requests as are left
    /// for the others.
    fn is_crowded(&self, state: &LedgerState, Queued { request, .. }: Queued) -> bool {
        let reservations = state.reservations();
        let left = MOST_UNSETTLED.saturating_sub(reservations.len());
        let has_its_part =
            self.quota.spans_namespaces && reservations.len_in(&request.object.namespace) >= left;
        let repeats = reservations.get(request).map_or(0, |it| it.requests.len());
        left == 0 || has_its_part || repeats >= MOST_REPEATS
    }

    /// Turns a request away if its workload or its sender is paused, unless all that its namespace
    /// would then hold is too little to shut anyone out.
    fn paused(&self, state: &LedgerState, queued: Queued) -> Option<HeldBack> {
        let namespace = &queued.request.object.namespace;
        let remaining = self.backoff.pause(queued.request, self.context.now)?;
        let mut held = queued.charge.amount.clone();
        for (object, reservation) in state.reservations().iter() {
            if object.namespace == *namespace {
                held.add(&reservation.amount);
            }
        }
        for holder in holders::elsewhere(self.context, state) {
            if holder.namespace == *namespace {
                held.add(&holder.amount);
            }
        }
        let left = holders::scarce(&held, self.quota, queued.member).map(|_, _| Quantity::ZERO);
        HeldBack::withhold(
            &self.quota.headroom(queued.member),
            queued,
            &left,
            Cause::Paused { remaining },
        )
    }
}
