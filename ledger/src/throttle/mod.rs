//! Makes a request wait, or turns it away, for the sake of other requests.
//!
//! Another webhook can deny what kquota admits, and the API server checks a name only after both. So
//! admitted objects that are never stored are routine, and each holds its room for 40 s. The throttle
//! keeps one team's failing creates from shutting others out, and keeps the few workers of
//! Kubernetes' controllers from waiting for room that will not be free soon.
//!
//! [`Throttle`] is the only way in. It reads the protocol's state and cannot change it.

mod backoff;
mod gate;
mod holders;
mod in_tree;
mod kept_out;
mod lagging;
mod sender_limit;
mod stuck_room;
mod timeouts;

use std::time::{Duration, Instant};

use kquota_api::Holder;
use kquota_evaluators::{ResourceList, Uid};

use crate::protocol::cache::Cache;
use crate::protocol::context::{Queued, QuotaContext};
use crate::protocol::draft::by_member;
use crate::protocol::message::{Request, RequestId};
use crate::protocol::outcome::{Outcome, RetryReason};
use crate::protocol::state::LedgerState;
use crate::protocol::write::Notes;
use backoff::WorkloadBackoff;
pub(crate) use gate::Gate;
pub(crate) use holders::HeldBack;
use holders::OVERDUE;
use kept_out::KeptOut;
use lagging::LaggingReplicas;
use timeouts::Timeouts;

/// A note under `inTree` is taken out this soon after its object has appeared. The next request's
/// write often does that first.
const CLEAR_IN_TREE: Duration = Duration::from_millis(50);

/// The throttle of one quota on one replica.
#[derive(Default)]
pub(crate) struct Throttle {
    backoff: WorkloadBackoff,
    kept_out: KeptOut,
    lagging: LaggingReplicas,
    timeouts: Timeouts,
}

impl Throttle {
    /// Takes in what the ledger and the cache show now.
    pub(crate) fn refresh(&mut self, context: &QuotaContext<impl Cache>, state: &LedgerState) {
        let now = context.now;
        if let Some(ledger) = state.cached().ledger() {
            self.kept_out
                .observe(ledger.kept_out.unwrap_or_default(), now);
        }
        if let Some(quota) = context.enforced() {
            if self.backoff.is_review_due(now) {
                let mut holders = holders::all(context, state);
                self.backoff.note_losses(&holders, now);
                // Room that nobody else wanted is not held against its holder.
                holders.retain(|holder| self.kept_out.happened_within(holder.age(), now));
                let is_scarce = |namespace: &str, amount: &ResourceList| {
                    let member = context.member_of(namespace);
                    !holders::scarce(amount, quota, member).is_empty()
                };
                self.backoff
                    .review(holders, quota.spans_namespaces, is_scarce, now);
            }
            self.lagging.note_usage(quota.used(), now);
        }
        let stuck = stuck_room::of_other_replicas(context, state);
        self.lagging
            .note_overdue(stuck.values().map(|hold| &hold.amount).sum(), now);
    }

    /// The checks for the requests in a `queue`, which must then come to it in that order.
    pub(crate) fn gate<'a, 'c, C: Cache>(
        &'a self,
        context: &'a QuotaContext<'c, C>,
        state: &LedgerState,
        queue: &[Queued<'c>],
    ) -> Option<Gate<'a, 'c, C>> {
        Gate::new(&self.backoff, &self.lagging, context, state, queue)
    }

    /// Turns away the requests that are still waiting at their deadline, and notes whether overdue
    /// room has kept out a workload that holds none of it.
    pub(crate) fn end_waits(
        &mut self,
        context: &QuotaContext<impl Cache>,
        state: &LedgerState,
        held_back: &mut [(Queued, HeldBack)],
    ) {
        stuck_room::end_waits(context, state, held_back);
        for (Queued { request, .. }, held_back) in held_back {
            let HeldBack::TurnedAway(Outcome::Withheld(_, _, cause)) = held_back else {
                continue;
            };
            let holders = cause.workloads();
            if !holders.is_empty() && !holders.iter().any(|it| is_own(it, request)) {
                return self.kept_out.note(context.now);
            }
        }
    }

    /// What to tell other replicas in a write that gains room for the `served` requests of a `queue`.
    pub(crate) fn notes(
        &self,
        context: &QuotaContext<impl Cache>,
        state: &LedgerState,
        queue: &[Queued],
        served: &[RequestId],
    ) -> Notes {
        let overdue = holders::own_report(context, state);
        let in_tree = in_tree::own_report(context, state, queue, served);
        let stored = state.cached().ledger();
        let is_overdue_news = match (
            &overdue,
            stored.and_then(|it| it.overdue.get(context.replica)),
        ) {
            (Some(overdue), Some(stored)) => !overdue.is_like(stored),
            (None, None) => false,
            _ => true,
        };
        let is_in_tree_news =
            in_tree.as_ref() != stored.and_then(|it| it.in_tree.get(context.replica));
        // Other replicas turn requests away for both notes, so neither may outlast its reservations.
        let renew_within = match (&overdue, &in_tree) {
            (Some(_), _) => Some(Duration::ZERO),
            (None, Some(_)) => Some(CLEAR_IN_TREE),
            (None, None) => None,
        };
        Notes {
            overdue,
            overdue_by_member: by_member(context, holders::older_than(OVERDUE, state, context.now)),
            in_tree,
            kept_out: self.kept_out.count_to_write(),
            are_news: is_overdue_news || is_in_tree_news || self.kept_out.is_unreported(),
            renew_within,
        }
    }

    /// Notes the quota's usage after a change to one of its objects.
    pub(crate) fn note_usage(&mut self, used: &ResourceList, now: Instant) {
        self.lagging.note_usage(used, now);
    }

    /// Notes how a request was answered. `own` is this throttle's quota.
    pub(crate) fn note_answer(
        &mut self,
        own: &Uid,
        request: &Request,
        outcome: &Outcome,
        now: Instant,
    ) {
        match outcome {
            Outcome::Admitted => self.timeouts.forget(request),
            Outcome::Delayed(quota, reason) if quota == own && reason.is_behind() => {
                self.timeouts.note(request, now);
            }
            _ => {}
        }
    }

    /// Why a request that waits for the cache should stop: one like it has just waited in vain.
    pub(crate) fn cuts_short(
        &self,
        request: &Request,
        arrived: Instant,
        now: Instant,
    ) -> Option<RetryReason> {
        let is_in_vain = self.timeouts.is_in_vain(request, arrived, now);
        is_in_vain.then_some(RetryReason::StillBehind)
    }
}

/// Whether a holder is the workload that a request comes from.
fn is_own(holder: &Holder, request: &Request) -> bool {
    // A script's objects have no controller, and each has another name.
    let is_senders = !holder.workload.is_controller() && holder.sender == request.sender;
    holder.namespace == request.object.namespace
        && (is_senders || holder.workload.is_revision_of(&request.workload))
}
