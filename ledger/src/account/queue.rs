//! Serves an account's queue from the room at hand.

use super::fairness::{Fairness, Spent};
use super::reservations::creates_a_taken_name;
use super::{Account, Context, Queued, Turn};
use crate::{CachedQuota, Delay, Holdup, Ticket, View};

impl Account {
    /// Gives each request the room that a write gained for it, or room from the pool. Returns those
    /// that need a write.
    pub(super) fn serve<'q>(
        &mut self,
        context: &Context<impl View>,
        queue: &[Queued<'q>],
    ) -> (Vec<(Ticket, Turn)>, Vec<Queued<'q>>) {
        let mut turns = Vec::new();
        let mut unserved = Vec::new();
        let granted = self.writer.collect(&mut self.pool, context.now);
        let Some(cached) = context.enforced else {
            return (turns, unserved);
        };
        if queue.is_empty() {
            return (turns, unserved);
        }
        let mut fairness = Fairness::new(
            queue,
            &cached,
            context.replica,
            &self.mirror,
            &self.reservations,
            context.now,
        );
        for &queued in queue {
            let Queued {
                ticket,
                request,
                charge,
                member,
                ..
            } = queued;
            let name_taken = creates_a_taken_name(context.view, request);
            if name_taken {
                self.reservations.publish(&request.object);
            }
            // Share: this also counts the request towards its namespace, so every one is asked.
            let held_back = self.hold_back(context, &cached, &mut fairness, queued);
            let turn = if let Some(&(_, until)) = granted.iter().find(|(id, _)| *id == ticket) {
                // It passed before its write was sent, and the room is in the ledger by now.
                Some(Turn::Taken { until })
            } else if held_back.is_some() {
                held_back
            } else {
                let spent = self.pool.spend(member, &charge.amount);
                spent.map(|until| Turn::Taken { until })
            };
            // Reserve: room that is taken is bound at once, so the next hold covers it.
            if let Some(Turn::Taken { .. }) = turn {
                self.reservations.bind(queued, name_taken);
            }
            match turn {
                Some(turn) => turns.push((ticket, turn)),
                None => unserved.push(queued),
            }
        }
        if !unserved.is_empty() {
            turns.extend(self.turn_away_blocked(context, &cached, &mut unserved));
        }
        (turns, unserved)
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
            return Some(Turn::TurnedAway(Delay::Overloaded, Some(Holdup::Crowded)));
        }
        let standing = context.standing(cached, &queued.request.object.namespace);
        if let Some(paused) = self.paused(context, cached, &standing, queued) {
            return Some(paused);
        }
        let amount = &queued.charge.amount;
        let turn = match fairness.admit(queued.request, amount, &standing)? {
            Spent::InFlight => Turn::Waiting(Delay::InFlight),
            Spent::Overdue => {
                let holdup = self.held(context, cached, amount);
                Turn::TurnedAway(Delay::Unfair, Some(holdup))
            }
        };
        Some(turn)
    }
}
