//! One request on its way through its quotas. It is admitted only once it has room in all of them.

use std::time::Instant;

use kquota_evaluators::{ObjectKey, Rule, Uid, Version};

use super::cache::Cache;
use super::message::{Charge, Request};
use super::outcome::{Outcome, RetryReason};
use super::replacements;
use super::state::LedgerState;

/// Tells the handling of one event from that of any other. The cache stays the same during one.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct EventId(pub u64);

pub(crate) struct PendingRequest {
    pub request: Request,
    pub arrived: Instant,
    /// The indices of the charges in the order of their quotas' UIDs. Every replica takes quotas in
    /// that order, so that no requests wait for each other in a circle.
    order: Vec<usize>,
    /// For each charge that has its room, the time until which the request may be admitted.
    pub taken: Vec<Instant>,
    /// The last event at which the cache showed the charges to be current, and to fit.
    fitted_at: Option<EventId>,
    /// The throttle's answer. A refusal by stored objects goes before it.
    pub turned_away: Option<Outcome>,
}

pub(crate) enum NextStep {
    Answer(Outcome),
    /// The request may take room in its next quota.
    Take,
    /// The request does not fit, but the cache is behind, or may be.
    Wait,
}

impl PendingRequest {
    pub(crate) fn new(request: Request, now: Instant) -> Self {
        let mut order: Vec<_> = (0..request.charges.len()).collect();
        order.sort_by_key(|index| &request.charges[*index].quota);
        Self {
            request,
            arrived: now,
            order,
            taken: Vec::new(),
            fitted_at: None,
            turned_away: None,
        }
    }

    pub(crate) fn next_charge(&self) -> Option<&Charge> {
        self.request.charges.get(*self.order.get(self.taken.len())?)
    }

    /// Never over: whether some of the request's room has run out while it waited for its other
    /// quotas. The request must then give up all its room, and start again.
    pub(crate) fn has_expired_room(&self, now: Instant) -> bool {
        self.taken.iter().any(|until| now >= *until)
    }

    /// `state_of` gives the state of a quota, if the replica has any.
    pub(crate) fn next_step<'s>(
        &mut self,
        event: EventId,
        now: Instant,
        cache: &impl Cache,
        state_of: impl Fn(&Uid) -> Option<&'s LedgerState>,
    ) -> NextStep {
        let request = &self.request;
        // A request comes here at each of its quotas, and one test for each event is enough.
        let untested = if self.fitted_at == Some(event) {
            &[]
        } else {
            &request.charges[..]
        };
        let mut exceeded = None;
        for charge in untested {
            // Never over: an amount that was worked out in another epoch may be too small, or
            // have its room under another member.
            let epoch = cache.epoch_in(&charge.quota, &request.object.namespace);
            let is_current = epoch == Some(charge.epoch);
            let (true, Some(quota)) = (is_current, cache.enforced(&charge.quota)) else {
                return NextStep::Answer(Outcome::Outdated);
            };
            let member = cache.member_of(&charge.quota, &request.object.namespace);
            let replacement = replacements::by_cache(cache, &quota, request, charge);
            if exceeded.is_none()
                && let Some(refusal) = quota
                    .headroom_for(member, &replacement)
                    .refusal(&charge.amount)
            {
                exceeded = Some((charge, quota, member, refusal));
            }
        }
        self.fitted_at = exceeded.is_none().then_some(event);
        // No later version would come to settle the reservation of a superseded update.
        if request
            .replaces
            .is_some_and(|base| is_superseded(cache, &request.object, base))
        {
            return NextStep::Answer(Outcome::Superseded);
        }
        // Never over: the request is admitted only once it has room in every quota.
        let Some(next) = self.next_charge() else {
            return NextStep::Answer(Outcome::Admitted);
        };

        let mut step = NextStep::Take;
        if let Some((charge, quota, member, refusal)) = exceeded {
            // A cache that is known to be behind may still count objects that have gone.
            let is_current = |state: &LedgerState| {
                let mut all = quota.competing_resources(&request.object.resource, &charge.amount);
                all.all(|resource| state.caught_up(cache, &quota, resource))
            };
            // No ledger shows that the watch on workloads is behind. Another replica may have seen a
            // scale-down, and given out the room that this one still keeps. So a floor that has only
            // just become short waits. One that stays short must not hold up a controller's workers.
            let may_yet_fit = now < request.deadline
                && quota.shares.is_some_and(|it| it.floors_fitted_lately)
                && Rule::FloorsAwaitKeptRoom.applies()
                && quota
                    .occupancy
                    .keeps_from_floor(quota.quota, member, &charge.amount);
            if state_of(&charge.quota).is_none_or(is_current) && !may_yet_fit {
                return NextStep::Answer(Outcome::Refused(charge.quota.clone(), refusal));
            }
            step = if now < request.deadline {
                NextStep::Wait
            } else {
                NextStep::Answer(Outcome::Delayed(next.quota.clone(), RetryReason::Behind))
            };
        }
        self.turned_away.take().map_or(step, NextStep::Answer)
    }
}

/// Whether the cache shows that `object` has moved on from version `base`.
fn is_superseded(cache: &impl Cache, object: &ObjectKey, base: Version) -> bool {
    if let Some((_, version)) = cache.stored(object) {
        return version > base;
    }
    // A cache that has got as far as `base` would have the object, so it has been deleted since.
    let reached = cache.progress(&object.resource);
    reached.is_some_and(|reached| reached >= base)
}
