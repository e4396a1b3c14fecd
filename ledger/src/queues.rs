//! The requests that wait on one replica, by the quota that each needs next.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use kquota_evaluators::Uid;

use crate::Ticket;
use crate::waiter::Waiter;

/// The most requests that wait for one quota, and for all. More are told to try again.
const MAX_IN_QUEUE: usize = 1024;
const MAX_WAITING: usize = 2048;
/// All quotas share one lock, and going through a queue takes it for a time that grows with the
/// queue. So a long one rests between two turns.
const LONG_QUEUE: usize = 128;
const REST: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Queues {
    waiters: BTreeMap<Ticket, Waiter>,
    by_quota: BTreeMap<Uid, Queue>,
}

#[derive(Default)]
struct Queue {
    tickets: BTreeSet<Ticket>,
    last_turn: Option<Instant>,
}

impl Queues {
    pub(crate) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub(crate) fn is_full(&self, quota: &Uid) -> bool {
        let queue = self.by_quota.get(quota);
        self.waiters.len() >= MAX_WAITING
            || queue.is_some_and(|queue| queue.tickets.len() >= MAX_IN_QUEUE)
    }

    /// Those that some request waits for.
    pub(crate) fn quotas(&self) -> impl Iterator<Item = &Uid> {
        self.by_quota.keys()
    }

    pub(crate) fn get(&self, ticket: Ticket) -> Option<&Waiter> {
        self.waiters.get(&ticket)
    }

    /// The caller must [`Queues::place`] or [`Queues::remove`] it, if its next quota changes.
    pub(crate) fn get_mut(&mut self, ticket: Ticket) -> Option<&mut Waiter> {
        self.waiters.get_mut(&ticket)
    }

    /// It is in no queue until it is placed.
    pub(crate) fn add(&mut self, ticket: Ticket, waiter: Waiter) {
        self.waiters.insert(ticket, waiter);
    }

    /// Puts a request in the queue of its next quota. Returns that, unless it was there already.
    pub(crate) fn place(&mut self, ticket: Ticket) -> Option<Uid> {
        let waiter = self.waiters.get_mut(&ticket)?;
        let next = &waiter.next_charge()?.quota;
        if waiter.queue.as_ref() == Some(next) {
            return None;
        }
        let next = next.clone();
        let earlier = waiter.queue.replace(next.clone());
        self.leave(ticket, earlier.as_ref());
        let queue = self.by_quota.entry(next.clone()).or_default();
        queue.tickets.insert(ticket);
        Some(next)
    }

    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<Waiter> {
        let waiter = self.waiters.remove(&ticket)?;
        self.leave(ticket, waiter.queue.as_ref());
        Some(waiter)
    }

    /// The requests in a quota's queue, oldest first. `None` while it rests.
    pub(crate) fn take_turn(&mut self, quota: &Uid, now: Instant) -> Option<Vec<Ticket>> {
        let Some(queue) = self.by_quota.get_mut(quota) else {
            return Some(Vec::new());
        };
        let is_recent = queue.last_turn.is_some_and(|last| now < last + REST);
        if is_recent && queue.tickets.len() >= LONG_QUEUE {
            return None;
        }
        queue.last_turn = Some(now);
        Some(queue.tickets.iter().copied().collect())
    }

    /// Whether a quota's queue would be long with only some of its requests.
    pub(crate) fn is_long_with(&self, quota: &Uid, counts: impl Fn(&Waiter) -> bool) -> bool {
        let queue = self.by_quota.get(quota).into_iter();
        let tickets = queue.flat_map(|queue| &queue.tickets);
        let waiters = tickets.filter_map(|ticket| self.get(*ticket));
        let counted = waiters.filter(|waiter| counts(waiter));
        counted.take(LONG_QUEUE).count() == LONG_QUEUE
    }

    pub(crate) fn end_rest(&mut self, quota: &Uid) {
        if let Some(queue) = self.by_quota.get_mut(quota) {
            queue.last_turn = None;
        }
    }

    fn leave(&mut self, ticket: Ticket, quota: Option<&Uid>) {
        let Some(quota) = quota else {
            return;
        };
        if let Some(queue) = self.by_quota.get_mut(quota) {
            queue.tickets.remove(&ticket);
            if queue.tickets.is_empty() {
                self.by_quota.remove(quota);
            }
        }
    }
}
