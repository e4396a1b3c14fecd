//! Runs the protocol, the prefetcher and the throttle for one quota's queue.

use std::time::Instant;

use crate::prefetch::Prefetcher;
use crate::protocol::cache::Cache;
use crate::protocol::context::{Queued, QuotaContext};
use crate::protocol::message::{Action, RequestId};
use crate::protocol::outcome::RetryReason;
use crate::protocol::state::LedgerState;
use crate::throttle::{HeldBack, Throttle};

#[derive(Default)]
pub(super) struct QuotaState {
    pub ledger: LedgerState,
    pub prefetcher: Prefetcher,
    pub throttle: Throttle,
}

/// What became of the requests in one queue.
#[derive(Default)]
pub(super) struct Served<'q> {
    /// The requests that have their room, each with the time until which it may be admitted.
    pub taken: Vec<(RequestId, Instant)>,
    pub held_back: Vec<(Queued<'q>, HeldBack)>,
}

impl QuotaState {
    /// Serves the queue with the room that the replica holds, and asks for the calls that are due.
    pub(super) fn advance<'c>(
        &mut self,
        context: &QuotaContext<'c, impl Cache>,
        queue: &[Queued<'c>],
        serial: &mut u64,
        actions: &mut Vec<Action>,
    ) -> Served<'c> {
        // Never over: room that has run out goes before any is spent.
        self.ledger.refresh(context);
        self.throttle.refresh(context, &self.ledger);
        let (mut served, unserved) = self.serve(context, queue);

        self.ledger.start_reads(context, &unserved, actions);
        let notes = |state: &_, served: &_| self.throttle.notes(context, state, &unserved, served);
        if let Some(write) = self
            .ledger
            .write(context, &unserved, &self.prefetcher, notes, serial)
        {
            actions.push(write);
            self.prefetcher.note_write(context.now);
        }

        for queued in unserved {
            let reason = self.why_waiting(context, queued);
            served.held_back.push((queued, HeldBack::Waiting(reason)));
        }
        self.throttle
            .end_waits(context, &self.ledger, &mut served.held_back);
        served
    }

    /// Gives each request the room that a write gained for it, or prefetched room. Also returns the
    /// requests that need a write.
    fn serve<'c>(
        &mut self,
        context: &QuotaContext<'c, impl Cache>,
        queue: &[Queued<'c>],
    ) -> (Served<'c>, Vec<Queued<'c>>) {
        let mut served = Served::default();
        let mut unserved = Vec::new();
        // The requests that a write gained room for passed the throttle before that write was sent.
        let gained = self.ledger.take_gained(context, queue);
        let mut rest = Vec::new();
        for &queued in queue {
            match gained.get(&queued.id) {
                Some(&until) => served.taken.push((queued.id, until)),
                None => rest.push(queued),
            }
        }
        let Some(mut gate) = self.throttle.gate(context, &self.ledger, &rest) else {
            return (served, unserved);
        };
        for queued in rest {
            // Other replicas learn of a charge to a ResourceQuota only from a ledger write.
            let needs_write = !queued.request.in_tree.is_empty();
            if let Some(held_back) = gate.before_taking(&self.ledger, queued) {
                served.held_back.push((queued, held_back));
            } else if !needs_write && let Some(until) = self.ledger.take_prefetched(context, queued)
            {
                served.taken.push((queued.id, until));
            } else if let Some(held_back) = gate.before_writing(&self.ledger, queued) {
                served.held_back.push((queued, held_back));
            } else {
                unserved.push(queued);
            }
        }
        (served, unserved)
    }

    /// What a request that needs a ledger write is waiting for.
    fn why_waiting(&self, context: &QuotaContext<impl Cache>, queued: Queued) -> RetryReason {
        let is_trusted = |quota| self.ledger.trusts_for(context.cache, quota, queued);
        if context.enforced().is_some_and(is_trusted) && self.ledger.is_reachable(context.now) {
            RetryReason::InFlight
        } else {
            RetryReason::Behind
        }
    }
}
