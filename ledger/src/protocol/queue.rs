//! Serves an account's queue from the room at hand.

use std::time::Instant;

use super::fairness::{Fairness, Spent};
use super::{Account, Context, Queued, Turn};
use crate::{CachedQuota, Cause, Delay, Outcome, View};

impl Account {
    /// Gives each request the room that a write gained for it, or room from the pool. Returns those
    /// that need a write.
    pub(super) fn serve<'q>(
        &mut self,
        context: &Context<impl View>,
        queue: &[Queued<'q>],
    ) -> (Vec<(Queued<'q>, Turn)>, Vec<Queued<'q>>) {
        let mut turns = Vec::new();
        let mut unserved = Vec::new();
        let granted = self.writer.collect(&mut self.pool, context.now);
        let Some(cached) = context.enforced else {
            return (turns, unserved);
        };
        if queue.is_empty() {
            return (turns, unserved);
        }
        // These passed every check before their write was sent, and the ledger has their room by
        // now.
        let mut rest = Vec::new();
        for &queued in queue {
            match granted.get(&queued.ticket) {
                Some(&until) => turns.push((queued, self.take(context, queued, until))),
                None => rest.push(queued),
            }
        }

        let mut foresight = self.foresight(context, &rest);
        let mut fairness = self.fairness(context, &cached, &rest);
        let mut late = None;
        for queued in rest {
            let turn = foresight
                .hold_back(context, queued)
                .or_else(|| self.hold_back(context, &cached, &mut fairness, queued))
                .or_else(|| self.take_from_pool(context, queued))
                .or_else(|| {
                    let late = late.get_or_insert_with(|| self.late_room(context));
                    self.blocked(context, &cached, late, queued)
                });
            if let Some(turn) = turn {
                turns.push((queued, turn));
            } else {
                foresight.expect(queued);
                unserved.push(queued);
            }
        }
        (turns, unserved)
    }

    fn take_from_pool(&mut self, context: &Context<impl View>, queued: Queued) -> Option<Turn> {
        // Foresee: other replicas learn of a charge to a ResourceQuota only from a write.
        if !queued.request.in_tree.is_empty() {
            return None;
        }
        let until = self.pool.spend(queued.member, &queued.charge.amount)?;
        Some(self.take(context, queued, until))
    }

    /// Reserve: room that is taken is bound at once, so the next hold covers it.
    fn take(&mut self, context: &Context<impl View>, queued: Queued, until: Instant) -> Turn {
        let request = queued.request;
        let is_name_taken =
            request.replaces.is_none() && context.view.stored(&request.object).is_some();
        self.reservations.bind(queued, is_name_taken);
        Turn::Taken { until }
    }

    /// Share and Pause: what keeps a request from taking room that is there, for the sake of
    /// others.
    fn hold_back(
        &self,
        context: &Context<impl View>,
        cached: &CachedQuota,
        fairness: &mut Fairness,
        queued: Queued,
    ) -> Option<Turn> {
        if self.reservations.is_full(queued.request, cached.shared) {
            let outcome = Outcome::Delayed(context.quota.clone(), Delay::Crowded);
            return Some(Turn::TurnedAway(outcome));
        }
        let standing = context.standing(cached, &queued.request.object.namespace);
        if let Some(paused) = self.paused(context, cached, &standing, queued) {
            return Some(paused);
        }
        match fairness.admit(queued, &standing)? {
            Spent::InFlight => Some(Turn::Waiting(Delay::InFlight)),
            Spent::Overdue(left) => {
                let holders = self.holders_of(context, cached, &queued.charge.amount);
                context.withhold(cached, queued, &left, Cause::Share(holders))
            }
        }
    }
}
