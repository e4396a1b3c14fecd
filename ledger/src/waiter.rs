//! One request on its way through its quotas, and when it gets its answer.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kquota_evaluators::{Refusal, Uid};

use crate::account::Account;
use crate::{Charge, Delay, Holdup, Outcome, Request, View, Workload};

/// How long a request waits for a cache that an earlier one has waited for in vain.
const GLANCE: Duration = Duration::from_millis(100);

pub struct Waiter {
    pub request: Request,
    pub workload: Workload,
    arrived: Instant,
    /// Indices of the claims in UID order. Every replica takes quotas in that order, so none waits in a circle.
    order: Vec<usize>,
    /// For each claim taken so far, until when it may be admitted.
    pub taken: Vec<Instant>,
    pub delay: Delay,
    pub holdup: Option<Holdup>,
}

pub enum Judgement {
    Answer(Outcome),
    Take(Uid),
    /// It does not fit, by a cache that is known to be behind.
    Wait,
}

impl Waiter {
    pub fn new(request: Request, workload: Workload, now: Instant) -> Self {
        let mut order: Vec<_> = (0..request.claims.len()).collect();
        order.sort_by_key(|index| &request.claims[*index].quota);
        Self { request, workload, arrived: now, order, taken: Vec::new(), delay: Delay::Behind, holdup: None }
    }

    pub fn next_charge(&self) -> Option<&Charge> {
        self.request.claims.get(*self.order.get(self.taken.len())?)
    }

    /// Ends its wait. Unless stored objects now refuse it, it is delayed for this reason.
    pub fn turn_away(&mut self, delay: Delay, holdup: Option<Holdup>, now: Instant) {
        self.delay = delay;
        self.holdup = holdup;
        self.request.deadline = now;
    }

    pub fn stop_waiting_if_still_behind(&mut self, accounts: &HashMap<Uid, Account>, now: Instant) {
        // A request that has had its whole wait is asked to try again, perhaps on a replica that is not behind.
        if self.delay != Delay::Behind || now < self.arrived + GLANCE || now >= self.request.deadline {
            return;
        }
        let account = self.next_charge().and_then(|charge| accounts.get(&charge.quota));
        if account.is_some_and(|account| account.is_still_behind(&self.request.object.kind, now)) {
            self.turn_away(Delay::Behind, Some(Holdup::StillBehind), now);
        }
    }

    pub fn judge(&self, accounts: &HashMap<Uid, Account>, now: Instant, view: &impl View) -> Judgement {
        let request = &self.request;
        let mut exceeded = None;
        for charge in &request.claims {
            let Some(cached) = view.policy(&charge.quota).filter(|cached| cached.epoch == charge.epoch) else {
                return Judgement::Answer(Outcome::Outdated);
            };
            let refusal = || Some((charge, cached, Refusal::exceeding(cached.quota, cached.used, &charge.amount)?));
            exceeded = exceeded.or_else(refusal);
        }
        // The write behind such an update must fail, and the API server will ask again with the current object.
        if request.replaces.is_some_and(|base| crate::account::superseded(view, &request.object, base)) {
            return Judgement::Answer(Outcome::Admitted);
        }
        let Some(next) = self.next_charge() else { return Judgement::Answer(Outcome::Admitted) };
        let fits = exceeded.is_none();
        if let Some((charge, cached, refusal)) = exceeded
            && accounts.get(&charge.quota).is_none_or(|account| account.caught_up(view, &cached, &request.object.kind))
        {
            return Judgement::Answer(Outcome::Refused(charge.quota.clone(), refusal));
        }
        if now >= request.deadline {
            return Judgement::Answer(Outcome::Delayed(next.quota.clone(), self.delay));
        }
        if fits { Judgement::Take(next.quota.clone()) } else { Judgement::Wait }
    }
}
