//! Room that will not be free soon, and the requests that must not wait for it.
//!
//! A controller has a few workers for the whole cluster, and one that waits here serves nobody
//! else.

use std::cmp::Reverse;
use std::time::Instant;

use kquota_evaluators::{ResourceList, weight};

use super::draft::{Draft, Need};
use super::member_room::Wanted;
use super::reservations::Slots;
use super::{Account, Context, Queued, Turn};
use crate::overdue::Overdue;
use crate::rules::{LATE, OVERDUE, STALLED};
use crate::{CachedQuota, Cause, Delay, Hold, Holder, Holders, Ledger, Outcome, View};

/// The most workloads that a replica names in a ledger.
const NAMED_HOLDERS: usize = 10;

/// The ledger as it would be if all were given back that can be.
pub(super) struct LateRoom<'c> {
    /// With only this replica's late reservations.
    here: Draft<'c>,
    anywhere: Draft<'c>,
}

impl Account {
    pub(super) fn late_room<'c>(&self, context: &Context<'c, impl View>) -> LateRoom<'c> {
        let late = self.reservations.unseen(LATE, context);
        LateRoom {
            here: self.beside(context, Ledger::default(), &late),
            anywhere: self.beside(context, self.unmoving_holds(context), &late),
        }
    }

    /// The turn of a request that late room leaves no place for. It gets no want, which would keep
    /// the free room from smaller requests for as long.
    pub(super) fn blocked(
        &self,
        context: &Context<impl View>,
        cached: &CachedQuota,
        late: &LateRoom,
        queued: Queued,
    ) -> Option<Turn> {
        let need = Need::of(queued, &self.reservations);
        let fits_beside = |held: &Draft| held.has_room(cached, &need, &Wanted::default());
        // A cache that is behind may still count what has gone.
        if !self.trusts_for(context.view, cached, queued) || fits_beside(&late.anywhere) {
            return None;
        }
        // What fits is admitted: a late reservation of this replica's is either lost or about to be
        // counted, but another replica's may be counted already.
        let may_fit = !queued.request.sender.is_controller()
            && fits_beside(&late.here)
            && self.settling.is_worth_waiting(queued.arrived, context.now);
        if may_fit {
            return Some(Turn::Waiting(Delay::InFlight));
        }
        self.withhold_reserved(context, cached, &late.anywhere, queued)
    }

    /// Turns away the requests that are still waiting at their deadline.
    pub(super) fn end_waits(&self, context: &Context<impl View>, turns: &mut [(Queued, Turn)]) {
        let mut all_held = None;
        for (queued, turn) in turns {
            let Turn::Waiting(delay) = *turn else {
                continue;
            };
            if context.now < queued.request.deadline {
                continue;
            }
            // An honest refusal: a replica that is behind does not know what is reserved.
            let withheld = match &context.enforced {
                Some(cached) if !delay.is_behind() => {
                    let held = all_held.get_or_insert_with(|| self.all_held(context));
                    self.withhold_reserved(context, cached, held, *queued)
                }
                _ => None,
            };
            let delayed = || Turn::TurnedAway(Outcome::Delayed(context.quota.clone(), delay));
            *turn = withheld.unwrap_or_else(delayed);
        }
    }

    /// `None` if the request fits beside what is `held`.
    fn withhold_reserved(
        &self,
        context: &Context<impl View>,
        cached: &CachedQuota,
        held: &Draft,
        queued: Queued,
    ) -> Option<Turn> {
        let left = held.left(cached, queued.member, &Wanted::default());
        let holders = self.holders_of(context, cached, &queued.charge.amount);
        context.withhold(cached, queued, &left, Cause::Reserved(holders))
    }

    /// The ledger with this replica's reservations, and without the room that it has reserved
    /// ahead.
    fn all_held<'c>(&self, context: &Context<'c, impl View>) -> Draft<'c> {
        let others = self.mirror.others(context.replica);
        let holds = others.map(|(replica, hold, _)| (replica.clone(), hold.clone()));
        let others = Ledger {
            holds: holds.collect(),
            ..Ledger::default()
        };
        let mut draft = Draft::new(context, others, &self.reservations.all());
        self.divide(context, &mut draft, |_, allotment| &allotment.members);
        draft
    }

    /// What other replicas would hold if they gave back all that they can: what they report as
    /// overdue, and the whole holds of those that have stopped writing.
    fn unmoving_holds(&self, context: &Context<impl View>) -> Ledger {
        let mut others = Ledger::default();
        for (replica, hold, _) in self.mirror.others(context.replica) {
            if self.is_stalled(replica, context.now) {
                others.holds.insert(replica.clone(), hold.clone());
            } else if let Some(overdue) = self.mirror.overdue(replica) {
                let amount = overdue.amount.clone();
                let hold = Hold {
                    amount,
                    ..hold.clone()
                };
                others.holds.insert(replica.clone(), hold);
            }
        }
        others
    }

    fn is_stalled(&self, replica: &str, now: Instant) -> bool {
        let since = self.mirror.since(replica);
        since.is_some_and(|since| now >= since + STALLED)
    }

    /// A ledger of only some unmoving holds, and some of this replica's reservations.
    fn beside<'c>(
        &self,
        context: &Context<'c, impl View>,
        unmoving: Ledger,
        own: &Slots,
    ) -> Draft<'c> {
        let mut draft = Draft::new(context, unmoving, own);
        self.divide(context, &mut draft, |replica, allotment| {
            if self.is_stalled(replica, context.now) {
                &allotment.members
            } else {
                &allotment.overdue
            }
        });
        draft
    }

    pub(super) fn follow_settling(&mut self, context: &Context<impl View>) {
        if let Some(cached) = &context.enforced {
            self.settling.note_usage(cached.used, context.now);
        }
        let overdue = self.unmoving_holds(context).reserved();
        self.settling.note_overdue(overdue, context.now);
    }

    /// Who holds the resources of `amount`, largest first.
    pub(super) fn holders_of(
        &self,
        context: &Context<impl View>,
        cached: &CachedQuota,
        amount: &ResourceList,
    ) -> Holders {
        let competes = |held: &ResourceList| held.names().any(|name| amount.get(name).is_some());
        let mut holders = self.holders(context);
        holders.retain(|holder| competes(&holder.amount));
        holders.sort_by_key(|holder| Reverse(weight(&holder.amount, cached.quota.hard())));

        let mut silent_replica = None;
        for (replica, hold, since) in self.mirror.others(context.replica) {
            let explained = self
                .mirror
                .overdue(replica)
                .map(|overdue| overdue.amount.clone())
                .unwrap_or_default();
            if context.now >= since + STALLED && competes(&hold.amount.beyond(&explained)) {
                silent_replica = silent_replica.max(Some(context.now - since));
            }
        }
        Holders {
            workloads: holders,
            silent_replica,
        }
    }

    /// The workloads that hold overdue room, on any replica.
    pub(super) fn holders(&self, context: &Context<impl View>) -> Vec<Holder> {
        let own = self.reservations.holders(context.now);
        Holder::merge(own.chain(self.mirror.holders(context.replica, context.now)))
    }

    /// What this replica tells the others of its own overdue reservations.
    pub(super) fn own_overdue(
        &self,
        cached: Option<&CachedQuota>,
        now: Instant,
    ) -> Option<Overdue> {
        let hard = cached?.quota.hard();
        let mut holders = Holder::merge(self.reservations.holders(now));
        holders.sort_by_cached_key(|holder| Reverse(weight(&holder.amount, hard)));
        holders.truncate(NAMED_HOLDERS);
        (!holders.is_empty()).then(|| Overdue {
            amount: self.reservations.since(OVERDUE, now).hold().amount,
            holders,
        })
    }
}
