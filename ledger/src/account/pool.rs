//! Room reserved ahead, from which requests are admitted without a write.

use std::time::Instant;

use kquota_evaluators::ResourceList;

use crate::rules::SPENDABLE;

#[derive(Default)]
pub(super) struct Pool {
    unspent: ResourceList,
    until: Option<Instant>,
    /// What the pool was last meant to hold.
    target: ResourceList,
}

impl Pool {
    /// Admit: takes `amount` if it is all here, and returns until when it may be admitted.
    pub(super) fn spend(&mut self, amount: &ResourceList) -> Option<Instant> {
        let until = self.until?;
        if !self.unspent.covers(amount) {
            return None;
        }
        self.unspent.subtract(amount);
        Some(until)
    }

    /// Admit: room that is not renewed in time can no longer be spent.
    pub(super) fn expire(&mut self, now: Instant) {
        if self.until.is_some_and(|until| now >= until) {
            self.give_up();
        }
    }

    pub(super) fn give_up(&mut self) {
        *self = Self::default();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unspent.is_empty()
    }

    /// Whether half of the room or of its time is gone.
    pub(super) fn runs_low(&self, now: Instant) -> bool {
        let late = self.until.is_none_or(|until| now + SPENDABLE / 2 >= until);
        self.has_target() && (late || !self.unspent.times(2).covers(&self.target))
    }

    pub(super) fn aim_at(&mut self, target: ResourceList) {
        self.target = target;
    }

    pub(super) fn has_target(&self) -> bool {
        !self.target.is_empty()
    }

    /// Gives up what is above the target.
    pub(super) fn trim(&mut self) {
        self.unspent.subtract(&self.unspent.beyond(&self.target));
    }

    /// What it lacks of the target.
    pub(super) fn missing(&self) -> ResourceList {
        self.target.beyond(&self.unspent)
    }

    /// Adds what an acknowledged write gained, and renews the rest.
    pub(super) fn gain(&mut self, amount: &ResourceList, until: Instant) {
        self.unspent.add(amount);
        self.until = Some(until);
    }
}
