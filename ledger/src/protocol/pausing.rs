//! Pause: finds those whose lost creates have kept others out, and turns their next ones away.

use std::time::Instant;

use kquota_evaluators::{Quantity, ResourceList, Standing};

use super::scarcity::scarce;
use super::{Account, Context, Queued, Turn};
use crate::{CachedQuota, Cause, Holder, Outcome, View};

impl Account {
    /// Notes whether overdue room has just kept out a workload that holds none of it.
    pub(super) fn note_victims(&mut self, turns: &[(Queued, Turn)], now: Instant) {
        for (Queued { request, .. }, turn) in turns {
            let Turn::TurnedAway(Outcome::Withheld(_, withheld)) = turn else {
                continue;
            };
            let is_own = |holder: &Holder| {
                // A script's objects have no controller, and each has another name.
                let is_senders =
                    !holder.workload.is_controller() && holder.sender == request.sender;
                holder.namespace == request.object.namespace
                    && (is_senders || holder.workload.is_revision_of(&request.workload))
            };
            let holders = withheld.cause.workloads();
            if !holders.is_empty() && !holders.iter().any(is_own) {
                return self.harm.note(now);
            }
        }
    }

    pub(super) fn review_suspects(&mut self, context: &Context<impl View>) {
        if let Some(count) = self.mirror.kept_out() {
            self.harm.observe(count, context.now);
        }
        if let Some(cached) = &context.enforced
            && self.suspects.is_review_due(context.now)
        {
            let mut holders = self.holders(context);
            self.suspects.note_losses(&holders, context.now);
            holders.retain(|holder| self.harm.happened_within(holder.age(), context.now));
            let is_scarce = |namespace: &str, amount: &ResourceList| {
                !scarce(amount, cached, &context.standing(cached, namespace)).is_empty()
            };
            self.suspects
                .review(holders, cached.shared, is_scarce, context.now);
        }
    }

    /// Turns a request away if its workload or its sender is paused, unless all that its namespace
    /// would then hold is too little to shut anyone out.
    pub(super) fn paused(
        &self,
        context: &Context<impl View>,
        cached: &CachedQuota,
        standing: &Standing,
        queued: Queued,
    ) -> Option<Turn> {
        let namespace = &queued.request.object.namespace;
        let remaining = self.suspects.pause(queued.request, context.now)?;
        let mut held = queued.charge.amount.clone();
        for (object, slot) in self.reservations.slots() {
            if object.namespace == *namespace {
                held.add(&slot.amount);
            }
        }
        for holder in self.mirror.holders(context.replica, context.now) {
            if holder.namespace == *namespace {
                held.add(&holder.amount);
            }
        }
        let left = scarce(&held, cached, standing).map(|_, _| Quantity::ZERO);
        context.withhold(cached, queued, &left, Cause::Paused { remaining })
    }
}
