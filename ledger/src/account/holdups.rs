//! Room that will not be free soon, and the requests that must not wait for it.
//!
//! A controller has a few workers for the whole cluster, and one that waits here serves nobody
//! else.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use kquota_evaluators::{ResourceList, Standing, weight};

use super::draft::{Draft, Need};
use super::member_room::Wanted;
use super::suspects::is_scarce;
use super::{Account, Context, Queued, Turn};
use crate::overdue::Overdue;
use crate::rules::{LATE, OVERDUE, STALLED};
use crate::{CachedQuota, Delay, Hold, Holder, Holdup, Ledger, Ticket, View};

/// The most workloads that a replica names in a ledger.
const NAMED_HOLDERS: usize = 10;

impl Account {
    /// Takes out of `queue` the requests that overdue room leaves no place for. They get no want,
    /// which would keep the free room from smaller requests for as long.
    pub(super) fn turn_away_blocked(
        &self,
        context: &Context<impl View>,
        cached: &CachedQuota,
        queue: &mut Vec<Queued>,
    ) -> Vec<(Ticket, Turn)> {
        let late = self.unmoving(context, LATE);
        let overdue = self.unmoving(context, OVERDUE);
        let mut turned_away = Vec::new();
        queue.retain(|queued| {
            let Queued { ticket, charge, .. } = *queued;
            let need = Need::of(*queued, &self.reservations, context.view);
            let fits_beside = |held: &Draft| held.has_room(cached, &need, &Wanted::default());
            // A cache that is behind may still count what has gone.
            if !self.trusts_for(context.view, cached, *queued) || fits_beside(&late) {
                return true;
            }
            let holdup =
                (!fits_beside(&overdue)).then(|| self.held(context, cached, &charge.amount));
            turned_away.push((ticket, Turn::TurnedAway(Delay::InFlight, holdup)));
            false
        });
        turned_away
    }

    /// The ledger as it would be if all else were given back: this replica's reservations of at
    /// least `age`, what others report as overdue, and the whole holds of replicas that have
    /// stopped writing.
    fn unmoving<'c>(&self, context: &Context<'c, impl View>, age: Duration) -> Draft<'c> {
        let mut others = Ledger::default();
        let mut stalled = Vec::new();
        for (replica, hold, since) in self.mirror.others(context.replica) {
            if context.now >= since + STALLED {
                stalled.push(replica.as_str());
                others.holds.insert(replica.clone(), hold.clone());
            } else if let Some(overdue) = self.mirror.overdue(replica) {
                others.holds.insert(
                    replica.clone(),
                    Hold {
                        amount: overdue.amount.clone(),
                        ..hold.clone()
                    },
                );
            }
        }
        let own = self.reservations.since(age, context.now);
        let mut draft = Draft::new(context, others, &own);
        self.divide(context, &mut draft, |replica, allotment| {
            if stalled.contains(&replica) {
                &allotment.members
            } else {
                &allotment.overdue
            }
        });
        draft
    }

    /// Who holds the resources of `amount`, largest first.
    pub(super) fn held(
        &self,
        context: &Context<impl View>,
        cached: &CachedQuota,
        amount: &ResourceList,
    ) -> Holdup {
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
        Holdup::Held {
            holders,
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

    /// Notes whether overdue room has just kept out a workload that holds none of it.
    pub(super) fn note_victims(
        &mut self,
        queue: &[Queued],
        turns: &[(Ticket, Turn)],
        now: Instant,
    ) {
        for (ticket, turn) in turns {
            let Turn::TurnedAway(_, Some(Holdup::Held { holders, .. })) = turn else {
                continue;
            };
            let Some(queued) = queue.iter().find(|queued| queued.ticket == *ticket) else {
                continue;
            };
            let is_own = |holder: &Holder| {
                holder.namespace == queued.request.object.namespace
                    && holder.workload.is_revision_of(queued.workload)
            };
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
            holders.retain(|holder| self.harm.happened_within(holder.age(), context.now));
            let is_scarce = |namespace: &str, amount: &ResourceList| {
                is_scarce(amount, cached, &context.standing(cached, namespace))
            };
            self.suspects
                .review(holders, cached.shared, is_scarce, context.now);
        }
    }

    /// Turns a request away if its workload or namespace is paused, unless all that it would then
    /// hold is too little to shut anyone out.
    pub(super) fn paused(
        &self,
        context: &Context<impl View>,
        cached: &CachedQuota,
        standing: &Standing,
        queued: Queued,
    ) -> Option<Turn> {
        let namespace = &queued.request.object.namespace;
        let remaining = self
            .suspects
            .pause(namespace, queued.workload, context.now)?;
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
        is_scarce(&held, cached, standing).then_some(Turn::TurnedAway(
            Delay::Unfair,
            Some(Holdup::Paused { remaining }),
        ))
    }
}
