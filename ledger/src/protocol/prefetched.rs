//! The room in a replica's hold that no request has taken yet. A request is admitted with it without
//! a ledger write.

use std::time::Instant;

use kquota_api::MemberAmounts;
use kquota_evaluators::{Epoch, Member, Rule};

use super::message::Charge;
use super::timing::SPENDABLE;

/// Room is gained for one member, against its floor and its cap, so only that member may spend it.
#[derive(Default)]
pub(super) struct Prefetched {
    unspent: MemberAmounts,
    /// The time until which the room may be spent.
    until: Option<Instant>,
    /// The quota's latest epoch when the write that last renewed the room was sent.
    epoch: Epoch,
    /// What the last write was meant to leave unspent.
    target: MemberAmounts,
    /// Whether half of some member's target is gone. Each request asks, so the answer is stored.
    is_half_spent: bool,
}

impl Prefetched {
    /// Takes a charge if it is all here. Returns the time until which its request may be admitted.
    pub(super) fn spend(&mut self, member: &Member, charge: &Charge) -> Option<Instant> {
        let Charge { amount, epoch, .. } = charge;
        let until = self.until?;
        // Never over: room of an earlier epoch was found under other limits, or beside other objects.
        // And only a write tells other replicas of a namespace that has joined: should this replica
        // die, they must know where to look for what it admitted.
        if *epoch > self.epoch && Rule::SpendInItsEpoch.applies() {
            return None;
        }
        if !self.unspent.of(member).covers(amount) {
            return None;
        }
        self.unspent.subtract(member, amount);
        self.is_half_spent |= self.lacks_half(member);
        Some(until)
    }

    /// Never over: other replicas remove a hold that is not renewed, so its room must not be spent.
    pub(super) fn expire(&mut self, now: Instant) {
        if self.until.is_some_and(|until| now >= until) {
            self.give_up();
        }
    }

    pub(super) fn give_up(&mut self) {
        *self = Self::default();
    }

    pub(super) fn has_room_in(&self, epoch: Epoch) -> bool {
        !self.unspent.is_empty() && self.epoch >= epoch
    }

    /// Whether half of some member's room is gone, or half of the time.
    pub(super) fn runs_low(&self, now: Instant) -> bool {
        let late = self.until.is_none_or(|until| now + SPENDABLE / 2 >= until);
        self.is_half_spent || (late && self.has_target())
    }

    fn lacks_half(&self, member: &Member) -> bool {
        let doubled = self.unspent.of(member).times(2);
        !doubled.covers(self.target.of(member))
    }

    fn update_half_spent(&mut self) {
        let is_half_spent = self.target.iter().any(|(it, _)| self.lacks_half(it));
        self.is_half_spent = is_half_spent;
    }

    pub(super) fn set_target(&mut self, target: MemberAmounts) {
        self.target = target;
        self.update_half_spent();
    }

    pub(super) fn has_target(&self) -> bool {
        !self.target.is_empty()
    }

    /// Gives up what is above the target.
    pub(super) fn trim(&mut self) {
        self.unspent = self.unspent.beyond(&self.unspent.beyond(&self.target));
    }

    /// What the unspent room lacks of the target.
    pub(super) fn missing(&self) -> MemberAmounts {
        self.target.beyond(&self.unspent)
    }

    /// Adds what an acknowledged write gained, and renews the rest.
    pub(super) fn gain(&mut self, gained: &MemberAmounts, until: Instant, epoch: Epoch) {
        for (member, amount) in gained.iter() {
            self.unspent.add(member, amount);
        }
        self.until = Some(until);
        self.epoch = epoch;
        self.update_half_spent();
    }
}
