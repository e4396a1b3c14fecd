//! Moves each request through the queues of its quotas, until it has its answer.

use std::time::Instant;

use kquota_evaluators::Uid;

use super::queues::Waiter;
use super::quota::Served;
use super::{EventContext, ReservationManager};
use crate::protocol::cache::Cache;
use crate::protocol::context::{Queued, QuotaContext};
use crate::protocol::message::{Action, Charge, Request, RequestId};
use crate::protocol::outcome::{Outcome, RetryReason};
use crate::protocol::pending::{NextStep, PendingRequest};
use crate::throttle::HeldBack;

/// Whether a request may take room in its next quota.
#[derive(PartialEq)]
enum Readiness {
    Ready,
    NotReady,
}

impl ReservationManager {
    /// Advances the quotas that are due until nothing moves. The requests in other quotas' queues
    /// are not looked at, so that one quota's crowd does not slow another quota.
    pub(super) fn advance_due(&mut self, context: &mut EventContext<impl Cache>) {
        while let Some(quota) = context.due.pop_first() {
            // A queue that is resting gets its turn at a tick.
            let Some(mut queue) = self.queues.take_turn(&quota, context.now) else {
                continue;
            };
            queue.retain(|id| self.try_to_answer(*id, context) == Readiness::Ready);
            context.due.remove(&quota);
            for id in self.advance(&quota, &queue, context) {
                self.try_to_answer(id, context);
            }
        }
    }

    pub(super) fn enqueue(
        &mut self,
        id: RequestId,
        request: Request,
        context: &mut EventContext<impl Cache>,
    ) {
        let mut charges = request.charges.iter();
        if let Some(charge) = charges.find(|charge| self.queues.is_full(&charge.quota)) {
            let outcome = Outcome::Delayed(charge.quota.clone(), RetryReason::Overloaded);
            context.actions.push(Action::Answer(id, outcome));
            return;
        }
        for Charge { quota, .. } in &request.charges {
            let member = context.cache.member_of(quota, &request.object.namespace);
            let state = self.quotas.entry(quota.clone()).or_default();
            state.prefetcher.note_request(member, context.now);
            self.active.insert(quota.clone());
        }
        self.queues
            .add(id, PendingRequest::new(request, context.now));
        self.try_to_answer(id, context);
    }

    /// Answers a request if it can be answered, and otherwise keeps it in the queue of its next
    /// quota. A request that has just joined that queue is not ready before the queue's turn.
    fn try_to_answer(
        &mut self,
        id: RequestId,
        context: &mut EventContext<impl Cache>,
    ) -> Readiness {
        let now = context.now;
        // Never over: a request whose room has run out gives up all its room, and starts again.
        if self
            .queues
            .get(id)
            .is_some_and(|it| it.pending.has_expired_room(now))
        {
            self.conclude(id, None, context);
        }
        let Some(Waiter {
            pending, reason, ..
        }) = self.queues.get_mut(id)
        else {
            return Readiness::NotReady;
        };
        if *reason == RetryReason::Behind
            && let Some(Charge { quota, .. }) = pending.next_charge()
            && let Some(state) = self.quotas.get(quota)
            && let Some(reason) = state
                .throttle
                .cuts_short(&pending.request, pending.arrived, now)
        {
            let outcome = Outcome::Delayed(quota.clone(), reason);
            pending.turned_away.get_or_insert(outcome);
        }
        let state_of = |quota: &Uid| self.quotas.get(quota).map(|state| &state.ledger);
        let readiness = match pending.next_step(context.id, now, context.cache, state_of) {
            NextStep::Take => Readiness::Ready,
            NextStep::Wait => {
                *reason = RetryReason::Behind;
                Readiness::NotReady
            }
            NextStep::Answer(outcome) => {
                self.answer(id, outcome, context);
                return Readiness::NotReady;
            }
        };
        let Some(joined) = self.queues.place(id) else {
            return readiness;
        };
        self.keep_floor(id, &joined, context.cache);
        context.due.insert(joined);
        Readiness::NotReady
    }

    /// Ends the rest of a queue for a request within its floor, unless the request's own member has
    /// made the queue long. Other members must not delay a floor.
    fn keep_floor(&mut self, id: RequestId, quota: &Uid, cache: &impl Cache) {
        let with_shares = cache.enforced(quota).filter(|it| it.shares.is_some());
        let (Some(cached), Some(waiter)) = (with_shares, self.queues.get(id)) else {
            return;
        };
        let member_of = |it: &Waiter| cache.member_of(quota, &it.pending.request.object.namespace);
        let member = member_of(waiter);
        let headroom = cached.headroom(member);
        let mut amounts = waiter
            .pending
            .next_charge()
            .into_iter()
            .flat_map(|it| it.amount.iter());
        let is_within_floor = amounts.any(|(name, amount)| amount <= headroom.left_of_floor(name));
        drop(amounts);
        if is_within_floor
            && !self
                .queues
                .is_long_with(quota, |other| member_of(other) == member)
        {
            self.queues.end_rest(quota);
        }
    }

    fn answer(&mut self, id: RequestId, outcome: Outcome, context: &mut EventContext<impl Cache>) {
        let now = context.now;
        self.conclude(id, (outcome == Outcome::Admitted).then_some(now), context);
        if let Some(Waiter { pending, .. }) = self.queues.remove(id) {
            let request = &pending.request;
            for Charge { quota, amount, .. } in &request.charges {
                let Some(state) = self.quotas.get_mut(quota) else {
                    continue;
                };
                state.throttle.note_answer(quota, request, &outcome, now);
                // A request that always needs a ledger write has no use for prefetched room.
                if outcome == Outcome::Admitted && request.in_tree.is_empty() {
                    let member = context.cache.member_of(quota, &request.object.namespace);
                    state.prefetcher.note_admitted(member, amount, now);
                }
            }
        }
        context.actions.push(Action::Answer(id, outcome));
    }

    /// Keeps the room that a request has taken if it was `admitted`, and otherwise lets go of it.
    fn conclude(
        &mut self,
        id: RequestId,
        admitted: Option<Instant>,
        context: &mut EventContext<impl Cache>,
    ) {
        let Some(Waiter { pending, .. }) = self.queues.get_mut(id) else {
            return;
        };
        pending.taken.clear();
        for Charge { quota, .. } in &pending.request.charges {
            if let Some(state) = self.quotas.get_mut(quota) {
                state.ledger.conclude(id, &pending.request, admitted);
                context.due.insert(quota.clone());
            }
        }
    }

    /// Serves one quota's queue, and returns the requests that have room or have been turned away.
    fn advance(
        &mut self,
        uid: &Uid,
        queue: &[RequestId],
        event: &mut EventContext<impl Cache>,
    ) -> Vec<RequestId> {
        let Some(state) = self.quotas.get_mut(uid) else {
            return Vec::new();
        };
        let context = QuotaContext {
            uid,
            replica: &self.replica,
            is_stopping: self.is_stopping,
            now: event.now,
            cache: event.cache,
            quota: event.cache.quota(uid),
        };
        let queued = |id: &RequestId| {
            let pending = &self.queues.get(*id)?.pending;
            Some(Queued {
                id: *id,
                request: &pending.request,
                charge: pending.next_charge()?,
                member: context.member_of(&pending.request.object.namespace),
                arrived: pending.arrived,
            })
        };
        let queue: Vec<_> = queue.iter().filter_map(queued).collect();
        let Served { taken, held_back } =
            state.advance(&context, &queue, &mut self.serial, &mut event.actions);
        let held_back: Vec<_> = held_back
            .into_iter()
            .map(|(queued, why)| (queued.id, why))
            .collect();

        let ledger = &state.ledger;
        if !queue.is_empty()
            && let Some(pause) = ledger.write_pause_left(event.now)
        {
            self.write_pause = Some(self.write_pause.map_or(pause, |other| other.min(pause)));
        }
        if ledger.is_active() && ledger.has_short_timer() {
            self.urgent.insert(uid.clone());
        } else {
            self.urgent.remove(uid);
        }
        if ledger.is_active() {
            self.active.insert(uid.clone());
        } else {
            self.active.remove(uid);
            if context.enforced().is_none() && !ledger.has_ledger() {
                self.quotas.remove(uid);
            }
        }
        self.apply(uid, taken, held_back)
    }

    /// Tells each request what became of it in one quota, and returns those that can move on.
    fn apply(
        &mut self,
        quota: &Uid,
        taken: Vec<(RequestId, Instant)>,
        held_back: Vec<(RequestId, HeldBack)>,
    ) -> Vec<RequestId> {
        let mut moved = Vec::new();
        for (id, until) in taken {
            if let Some(Waiter { pending, .. }) = self.queues.get_mut(id) {
                pending.taken.push(until);
                let namespace = pending.request.object.namespace.clone();
                self.reserved_in
                    .entry(namespace)
                    .or_default()
                    .insert(quota.clone());
                moved.push(id);
            }
        }
        for (id, held_back) in held_back {
            match (self.queues.get_mut(id), held_back) {
                (Some(waiter), HeldBack::Waiting(reason)) => waiter.reason = reason,
                (Some(waiter), HeldBack::TurnedAway(outcome)) => {
                    waiter.pending.turned_away = Some(outcome);
                    moved.push(id);
                }
                (None, _) => {}
            }
        }
        moved
    }
}
