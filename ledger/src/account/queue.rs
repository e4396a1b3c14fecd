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
                ..
            } = queued;
            let name_taken = creates_a_taken_name(context.view, request);
            if name_taken {
                self.reservations.publish(&request.object);
            }
            let held_back = self.hold_back(context, &cached, &mut fairness, queued);
            let turn = match granted.iter().find(|(granted, _)| *granted == ticket) {
                Some((_, until)) => Some(Turn::Taken { until: *until }),
                None => held_back.or_else(|| {
                    self.pool
                        .spend(&charge.amount)
                        .map(|until| Turn::Taken { until })
                }),
            };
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
        if let Some(paused) = self.paused(context, cached, queued) {
            return Some(paused);
        }
        Some(
            match fairness.admit(queued.request, &queued.charge.amount)? {
                Spent::InFlight => Turn::Waiting(Delay::InFlight),
                Spent::Overdue => Turn::TurnedAway(
                    Delay::Unfair,
                    Some(self.held(context, cached, &queued.charge.amount)),
                ),
            },
        )
    }
}
