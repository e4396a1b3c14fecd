//! The requests that wait on one replica, by the quota that each needs next.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use kquota_evaluators::Uid;

use crate::protocol::message::RequestId;
use crate::protocol::outcome::RetryReason;
use crate::protocol::pending::PendingRequest;

/// The most requests that wait for one quota, and for all. More are told to try again.
const MAX_IN_QUEUE: usize = 1024;
const MAX_WAITING: usize = 2048;
/// All quotas are behind one lock, and going through a queue takes it for a time that grows with the
/// queue. So a long queue rests between two turns.
const LONG_QUEUE: usize = 128;
const REST: Duration = Duration::from_millis(50);

/// A request that has no answer yet.
pub(super) struct Waiter {
    pub pending: PendingRequest,
    /// What the request was last found to be waiting for.
    pub reason: RetryReason,
    /// The quota in whose queue the request stands.
    queue: Option<Uid>,
}

#[derive(Default)]
pub(super) struct Queues {
    waiters: BTreeMap<RequestId, Waiter>,
    by_quota: BTreeMap<Uid, Queue>,
}

#[derive(Default)]
struct Queue {
    ids: BTreeSet<RequestId>,
    last_turn: Option<Instant>,
}

impl Queues {
    pub(super) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub(super) fn is_full(&self, quota: &Uid) -> bool {
        let queue = self.by_quota.get(quota);
        self.waiters.len() >= MAX_WAITING
            || queue.is_some_and(|queue| queue.ids.len() >= MAX_IN_QUEUE)
    }

    /// The quotas that some request waits for.
    pub(super) fn quotas(&self) -> impl Iterator<Item = &Uid> {
        self.by_quota.keys()
    }

    pub(super) fn get(&self, id: RequestId) -> Option<&Waiter> {
        self.waiters.get(&id)
    }

    /// The caller must [`Queues::place`] or [`Queues::remove`] the request, if its next quota changes.
    pub(super) fn get_mut(&mut self, id: RequestId) -> Option<&mut Waiter> {
        self.waiters.get_mut(&id)
    }

    /// Adds a request, which is in no queue until it is placed.
    pub(super) fn add(&mut self, id: RequestId, pending: PendingRequest) {
        let waiter = Waiter {
            pending,
            reason: RetryReason::Behind,
            queue: None,
        };
        self.waiters.insert(id, waiter);
    }

    /// Puts a request in the queue of its next quota. Returns that quota, unless it was there already.
    pub(super) fn place(&mut self, id: RequestId) -> Option<Uid> {
        let waiter = self.waiters.get_mut(&id)?;
        let next = &waiter.pending.next_charge()?.quota;
        if waiter.queue.as_ref() == Some(next) {
            return None;
        }
        let next = next.clone();
        let earlier = waiter.queue.replace(next.clone());
        self.leave(id, earlier.as_ref());
        let queue = self.by_quota.entry(next.clone()).or_default();
        queue.ids.insert(id);
        Some(next)
    }

    pub(super) fn remove(&mut self, id: RequestId) -> Option<Waiter> {
        let waiter = self.waiters.remove(&id)?;
        self.leave(id, waiter.queue.as_ref());
        Some(waiter)
    }

    /// The requests in a quota's queue, oldest first. `None` while the queue rests.
    pub(super) fn take_turn(&mut self, quota: &Uid, now: Instant) -> Option<Vec<RequestId>> {
        let Some(queue) = self.by_quota.get_mut(quota) else {
            return Some(Vec::new());
        };
        let is_recent = queue.last_turn.is_some_and(|last| now < last + REST);
        if is_recent && queue.ids.len() >= LONG_QUEUE {
            return None;
        }
        queue.last_turn = Some(now);
        Some(queue.ids.iter().copied().collect())
    }

    /// Whether a quota's queue would be long with only some of its requests.
    pub(super) fn is_long_with(&self, quota: &Uid, counts: impl Fn(&Waiter) -> bool) -> bool {
        let queue = self.by_quota.get(quota).into_iter();
        let ids = queue.flat_map(|queue| &queue.ids);
        let waiters = ids.filter_map(|id| self.get(*id));
        let counted = waiters.filter(|waiter| counts(waiter));
        counted.take(LONG_QUEUE).count() == LONG_QUEUE
    }

    pub(super) fn end_rest(&mut self, quota: &Uid) {
        if let Some(queue) = self.by_quota.get_mut(quota) {
            queue.last_turn = None;
        }
    }

    fn leave(&mut self, id: RequestId, quota: Option<&Uid>) {
        let Some(quota) = quota else {
            return;
        };
        if let Some(queue) = self.by_quota.get_mut(quota) {
            queue.ids.remove(&id);
            if queue.ids.is_empty() {
                self.by_quota.remove(quota);
            }
        }
    }
}
