//! The way of a replica's requests through the accounts of their quotas.

use std::collections::BTreeSet;
use std::time::Instant;

use kquota_evaluators::Uid;

use super::Desk;
use crate::pass::Pass;
use crate::protocol::{Context, Queued, Turn};
use crate::waiter::{Judgement, Waiter};
use crate::{Action, Delay, Outcome, Ticket, View};

/// Whether a request may take room in its next quota.
#[derive(PartialEq)]
enum Readiness {
    Ready,
    NotReady,
}

impl Desk {
    pub(super) fn begin<'v, V>(&mut self, now: Instant, view: &'v V) -> Pass<'v, V> {
        self.last_pass.0 += 1;
        Pass {
            id: self.last_pass,
            now,
            view,
            due: BTreeSet::new(),
            actions: Vec::new(),
        }
    }

    /// Advances the accounts that are due until nothing moves. The requests in other accounts'
    /// queues are not looked at, so that one quota's crowd does not slow another.
    pub(super) fn run(&mut self, mut pass: Pass<impl View>) -> Vec<Action> {
        while let Some(quota) = pass.due.pop_first() {
            // One that rests gets its turn at a tick.
            let Some(mut queue) = self.queues.take_turn(&quota, pass.now) else {
                continue;
            };
            queue.retain(|ticket| self.review(*ticket, &mut pass) == Readiness::Ready);
            pass.due.remove(&quota);
            for ticket in self.advance(&quota, &queue, &mut pass) {
                self.review(ticket, &mut pass);
            }
        }
        pass.actions
    }

    pub(super) fn enqueue(&mut self, ticket: Ticket, waiter: Waiter, pass: &mut Pass<impl View>) {
        let request = &waiter.request;
        let mut charges = request.claims.iter();
        if let Some(charge) = charges.find(|charge| self.queues.is_full(&charge.quota)) {
            let outcome = Outcome::Delayed(charge.quota.clone(), Delay::Overloaded);
            pass.actions.push(Action::Answer(ticket, outcome));
            return;
        }
        for charge in &request.claims {
            let member = pass
                .view
                .member_of(&charge.quota, &request.object.namespace);
            let account = self.accounts.entry(charge.quota.clone()).or_default();
            account.note_request(member, pass.now);
            self.active.insert(charge.quota.clone());
        }
        self.queues.add(ticket, waiter);
        self.review(ticket, pass);
    }

    /// Answers a request if it can be answered, and otherwise keeps it in the queue of its next
    /// quota. If that is another than until now, it is not ready before that quota's turn.
    fn review(&mut self, ticket: Ticket, pass: &mut Pass<impl View>) -> Readiness {
        let now = pass.now;
        let waiter = self.queues.get(ticket);
        if waiter.is_some_and(|waiter| waiter.has_expired_room(now)) {
            self.conclude(ticket, None, pass);
        }
        let Some(waiter) = self.queues.get_mut(ticket) else {
            return Readiness::NotReady;
        };
        waiter.stop_waiting_if_still_behind(&self.accounts, now);
        let readiness = match waiter.judge(&self.accounts, pass) {
            Judgement::Take => Readiness::Ready,
            Judgement::Wait => {
                waiter.delay = Delay::Behind;
                Readiness::NotReady
            }
            Judgement::Answer(outcome) => {
                self.answer(ticket, outcome, pass);
                return Readiness::NotReady;
            }
        };
        let Some(joined) = self.queues.place(ticket) else {
            return readiness;
        };
        self.keep_floor(ticket, &joined, pass.view);
        pass.due.insert(joined);
        Readiness::NotReady
    }

    /// Keep floors: a request within its floor does not wait out a rest that other members'
    /// requests have caused.
    fn keep_floor(&mut self, ticket: Ticket, quota: &Uid, view: &impl View) {
        let waiter = self.queues.get(ticket);
        let Some(waiter) = waiter.filter(|waiter| waiter.draws_on_a_floor(view)) else {
            return;
        };
        let member_of = |waiter: &Waiter| view.member_of(quota, &waiter.request.object.namespace);
        let member = member_of(waiter);
        let is_own = |other: &Waiter| member_of(other) == member;
        if !self.queues.is_long_with(quota, is_own) {
            self.queues.end_rest(quota);
        }
    }

    fn answer(&mut self, ticket: Ticket, outcome: Outcome, pass: &mut Pass<impl View>) {
        let admitted = (outcome == Outcome::Admitted).then_some(pass.now);
        self.conclude(ticket, admitted, pass);
        if let Some(waiter) = self.queues.remove(ticket)
            && let Outcome::Delayed(quota, delay) = &outcome
            && delay.is_behind()
            && let Some(account) = self.accounts.get_mut(quota)
        {
            account.note_gave_up(&waiter.request, pass.now);
        }
        pass.actions.push(Action::Answer(ticket, outcome));
    }

    /// Keeps the room that a request has taken if it was `admitted`, and otherwise lets go of it.
    fn conclude(&mut self, ticket: Ticket, admitted: Option<Instant>, pass: &mut Pass<impl View>) {
        let Some(waiter) = self.queues.get_mut(ticket) else {
            return;
        };
        waiter.taken.clear();
        let request = &waiter.request;
        for charge in &request.claims {
            if let Some(account) = self.accounts.get_mut(&charge.quota) {
                let member = pass
                    .view
                    .member_of(&charge.quota, &request.object.namespace);
                account.conclude(ticket, request, charge, member, admitted);
                pass.due.insert(charge.quota.clone());
            }
        }
    }

    /// Lets an account serve its queue and talk to the API server. Returns the requests that have
    /// moved on.
    fn advance(
        &mut self,
        quota: &Uid,
        queue: &[Ticket],
        pass: &mut Pass<impl View>,
    ) -> Vec<Ticket> {
        let view = pass.view;
        let Some(account) = self.accounts.get_mut(quota) else {
            return Vec::new();
        };
        let queued = |ticket: &Ticket| {
            let waiter = self.queues.get(*ticket)?;
            Some(Queued {
                ticket: *ticket,
                request: &waiter.request,
                charge: waiter.next_charge()?,
                member: view.member_of(quota, &waiter.request.object.namespace),
                arrived: waiter.arrived,
            })
        };
        let queue: Vec<_> = queue.iter().filter_map(queued).collect();
        let context = Context {
            quota,
            replica: &self.replica,
            stopping: self.stopping,
            now: pass.now,
            view,
            enforced: view.policy(quota),
            counted: view.counted(quota),
            shares: view.shares(quota),
        };
        let turns = account.advance(&context, &queue, &mut self.serial, &mut pass.actions);
        if !queue.is_empty()
            && let Some(rest) = account.rest_left(pass.now)
        {
            self.rest = Some(self.rest.map_or(rest, |other| other.min(rest)));
        }
        if account.is_active() && account.is_awaited() {
            self.awaited.insert(quota.clone());
        } else {
            self.awaited.remove(quota);
        }
        if account.is_active() {
            self.active.insert(quota.clone());
        } else {
            self.active.remove(quota);
            if context.enforced.is_none() && !account.has_ledger() {
                self.accounts.remove(quota);
            }
        }

        let mut moved = Vec::new();
        for (ticket, turn) in turns {
            let Some(waiter) = self.queues.get_mut(ticket) else {
                continue;
            };
            match turn {
                Turn::Waiting(delay) => {
                    waiter.delay = delay;
                    continue;
                }
                Turn::Taken { until } => {
                    waiter.taken.push(until);
                    let namespace = waiter.request.object.namespace.clone();
                    let reserving = self.reserved_in.entry(namespace).or_default();
                    reserving.insert(quota.clone());
                }
                Turn::TurnedAway(outcome) => waiter.turned_away = Some(outcome),
            }
            moved.push(ticket);
        }
        moved
    }
}
