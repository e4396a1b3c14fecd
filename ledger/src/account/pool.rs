//! Room reserved ahead, from which requests are admitted without a write.

use std::time::Instant;

use kquota_evaluators::{Quantity, ResourceList, ResourceName};

use crate::rules::{IDLE, SPENDABLE};

/// The most requests that room is reserved ahead for.
const MAX_AHEAD: u64 = 1024;

#[derive(Default)]
pub struct Pool {
    unspent: ResourceList,
    until: Option<Instant>,
    /// What the pool was last meant to hold.
    target: ResourceList,
    /// The largest requests since the last write, and before it.
    recent: ResourceList,
    earlier: ResourceList,
    last_request: Option<Instant>,
    /// Whether the last request followed another closely.
    in_a_run: bool,
}

impl Pool {
    pub fn note_request(&mut self, amount: &ResourceList, now: Instant) {
        self.in_a_run = self.last_request.replace(now).is_some_and(|last| now < last + SPENDABLE);
        if !self.in_a_run {
            (self.recent, self.earlier) = Default::default();
        }
        self.recent.raise_to(amount);
    }

    /// Takes `amount` if it is all here, and returns until when it may be admitted.
    pub fn spend(&mut self, amount: &ResourceList) -> Option<Instant> {
        let until = self.until.filter(|_| self.unspent.covers(amount))?;
        self.unspent.subtract(amount);
        Some(until)
    }

    pub fn expire(&mut self, now: Instant) {
        if self.until.is_some_and(|until| now >= until) {
            self.give_up();
        }
    }

    pub fn give_up(&mut self) {
        (self.unspent, self.target, self.until) = Default::default();
    }

    pub fn is_empty(&self) -> bool {
        self.unspent.is_empty()
    }

    /// Whether half of the room or of its time is gone.
    pub fn runs_low(&self, now: Instant) -> bool {
        let late = self.until.is_none_or(|until| now + SPENDABLE / 2 >= until);
        !self.target.is_empty() && (late || !self.unspent.times(2).covers(&self.target))
    }

    /// The size of request to reserve ahead for: nothing, unless requests are coming in a run.
    pub fn typical(&self, now: Instant) -> ResourceList {
        let mut typical = ResourceList::default();
        if self.in_a_run && self.last_request.is_some_and(|last| now < last + IDLE) {
            typical.raise_to(&self.earlier);
            typical.raise_to(&self.recent);
        }
        typical
    }

    /// This replica's share of the free room, in whole requests. Near the limit that is none.
    pub fn share(typical: &ResourceList, replicas: u64, free: impl Fn(&ResourceName) -> Quantity) -> ResourceList {
        let mut share = typical.map(|name, size| match free(name).holds(size) / (2 * replicas) {
            0 | 1 => Quantity::ZERO,
            count => size.times(count.min(MAX_AHEAD)),
        });
        share.retain(|_, amount| amount.is_positive());
        share
    }

    pub fn aim_at(&mut self, target: ResourceList) {
        self.target = target;
    }

    /// Gives up what is above the target, and returns what is missing from it.
    pub fn trim(&mut self) -> ResourceList {
        self.unspent.subtract(&self.unspent.beyond(&self.target));
        self.missing()
    }

    pub fn missing(&self) -> ResourceList {
        self.target.beyond(&self.unspent)
    }

    /// Adds what an acknowledged write gained, and renews the rest.
    pub fn gain(&mut self, amount: &ResourceList, until: Instant) {
        self.unspent.add(amount);
        self.until = Some(until);
        if !self.recent.is_empty() {
            self.earlier = std::mem::take(&mut self.recent);
        }
    }
}
