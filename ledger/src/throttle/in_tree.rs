//! Keeps a request from reserving room that its namespace's ResourceQuota will not let it use.
//!
//! Kubernetes enforces ResourceQuotas after every webhook, so each create that one refuses would
//! hold room here for 40 s. Replicas note under the ledger's `inTree` what they have just admitted
//! under each ResourceQuota, and so admit no more between them than that ResourceQuota takes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_api::InTreeRoom;
use kquota_evaluators::{MemberHeadroom, ResourceList};

use super::holders::HeldBack;
use crate::protocol::cache::Cache;
use crate::protocol::context::{Queued, QuotaContext};
use crate::protocol::message::{InTreeCharge, RequestId};
use crate::protocol::outcome::{Cause, Holders, Outcome, RetryReason};
use crate::protocol::state::LedgerState;

/// How long an admitted object that has not appeared is expected to take room in a ResourceQuota.
const EXPECTED: Duration = Duration::from_secs(4);
/// How long a controller's worker waits to see whether requests in flight fill a ResourceQuota.
/// The wait is short because the worker serves all namespaces. It is still long enough for another
/// replica to take a stored object out of `inTree`.
const CONTROLLERS_WAIT: Duration = Duration::from_millis(100);

/// The usage of each ResourceQuota that the requests in one queue are charged to.
pub(super) struct InTreeUsage<'q>(BTreeMap<&'q str, Usage>);

struct Usage {
    stored: ResourceList,
    /// The stored usage, plus the requests in flight on any replica.
    expected: ResourceList,
}

impl<'q> InTreeUsage<'q> {
    pub(super) fn new(
        context: &QuotaContext<impl Cache>,
        state: &LedgerState,
        queue: &[Queued<'q>],
    ) -> Self {
        let mut usages = BTreeMap::new();
        for charge in queue.iter().flat_map(|queued| &queued.request.in_tree) {
            usages.entry(charge.key.as_str()).or_insert_with(|| {
                let stored = context.cache.in_tree_usage(&charge.quota);
                let expected = stored.clone();
                Usage { stored, expected }
            });
        }
        if usages.is_empty() {
            return Self(usages);
        }
        let here = total(in_flight(state, context.now));
        let others = state.cached().others(context.replica);
        let recent = others.filter(|(.., since)| context.now < *since + EXPECTED);
        let elsewhere =
            recent.filter_map(|(replica, ..)| state.cached().ledger()?.in_tree.get(replica));
        for (key, amount) in elsewhere.chain([&here]).flatten() {
            if let Some(usage) = usages.get_mut(key.as_str()) {
                usage.expected.add(amount);
            }
        }
        Self(usages)
    }

    /// Holds back a request that one of its ResourceQuotas is full for, or is about to be.
    pub(super) fn hold_back(&self, queued: Queued, now: Instant) -> Option<HeldBack> {
        let charges = queued.request.in_tree.iter();
        let mut charges = charges.filter_map(|it| Some((it, self.0.get(it.key.as_str())?)));
        let is_full = |(charge, usage): (&InTreeCharge, &Usage)| {
            !charge.quota.headroom(&usage.stored).fits(&charge.amount)
        };
        if charges.clone().any(is_full) {
            return Some(HeldBack::TurnedAway(Outcome::FullInTree));
        }
        let refusal = charges.find_map(|(charge, usage)| {
            MemberHeadroom::of(&charge.quota, &usage.expected).refusal(&charge.amount)
        })?;
        let waits_until = if queued.request.sender.is_controller() {
            queued.arrived + CONTROLLERS_WAIT
        } else {
            queued.request.deadline
        };
        if now < waits_until {
            return Some(HeldBack::Waiting(RetryReason::InFlight));
        }
        let cause = Cause::Reserved(Holders::default());
        let outcome = Outcome::Withheld(queued.charge.quota.clone(), refusal, cause);
        Some(HeldBack::TurnedAway(outcome))
    }

    /// Counts a request that goes on, for the requests behind it.
    pub(super) fn expect(&mut self, queued: Queued) {
        for charge in &queued.request.in_tree {
            if let Some(usage) = self.0.get_mut(charge.key.as_str()) {
                usage.expected.add(&charge.amount);
            }
        }
    }
}

/// What to note under `inTree`, in a write that gains room for the `served` requests of a `queue`.
pub(super) fn own_report(
    context: &QuotaContext<impl Cache>,
    state: &LedgerState,
    queue: &[Queued],
    served: &[RequestId],
) -> Option<InTreeRoom> {
    let new = queue.iter().filter(|it| !it.request.in_tree.is_empty());
    let new = new.filter(|queued| served.contains(&queued.id));
    let new = new.flat_map(|queued| &queued.request.in_tree);
    let room = total(in_flight(state, context.now).chain(new));
    (!room.is_empty()).then_some(room)
}

/// The charges of this replica's requests that are still expected to be stored.
fn in_flight(state: &LedgerState, now: Instant) -> impl Iterator<Item = &InTreeCharge> {
    let requests = state.reservations().iter().flat_map(|(_, it)| &it.requests);
    let expected = requests.filter(move |it| it.admitted.is_none_or(|at| now < at + EXPECTED));
    expected.flat_map(|request| &request.in_tree)
}

fn total<'c>(charges: impl Iterator<Item = &'c InTreeCharge>) -> InTreeRoom {
    let mut room = InTreeRoom::new();
    for charge in charges {
        room.entry(charge.key.clone())
            .or_default()
            .add(&charge.amount);
    }
    room
}
