//! Foresee: keeps a request from reserving room that its namespace's ResourceQuota will not let it
//! use.
//!
//! Kubernetes enforces those after every webhook, so each create that one refuses would hold room
//! here for 40 s. Replicas note in the ledger what they have just admitted under each
//! ResourceQuota, and so admit no more between them than it takes.

use std::collections::BTreeMap;
use std::time::Duration;

use kquota_evaluators::{Refusal, ResourceList, Room};

use super::{Account, Context, Queued, Turn};
use crate::in_tree::InTreeRoom;
use crate::rules::EXPECTED;
use crate::{Cause, Delay, Holders, InTreeCharge, Outcome, Ticket, View, Withheld};

/// How long a controller's worker waits to see whether requests in flight fill a ResourceQuota.
/// The wait is short because all namespaces share the worker. It is still long enough for another
/// replica to take a stored object out of the ledger's `inTree`.
const CONTROLLER_IN_TREE_WAIT: Duration = Duration::from_millis(100);

/// The ResourceQuotas of the requests in one queue.
pub(super) struct Foresight<'q>(BTreeMap<&'q str, Usage>);

struct Usage {
    stored: ResourceList,
    /// With the requests in flight on any replica.
    expected: ResourceList,
}

impl Account {
    pub(super) fn foresight<'q>(
        &self,
        context: &Context<impl View>,
        queue: &[Queued<'q>],
    ) -> Foresight<'q> {
        let mut usages = BTreeMap::new();
        for charge in queue.iter().flat_map(|queued| &queued.request.in_tree) {
            usages.entry(charge.key.as_str()).or_insert_with(|| {
                let stored = context.view.in_tree_usage(&charge.quota);
                let expected = stored.clone();
                Usage { stored, expected }
            });
        }
        if usages.is_empty() {
            return Foresight(usages);
        }
        let here = InTreeCharge::total(self.reservations.in_tree(context.now));
        let others = self.mirror.others(context.replica);
        let recent = others.filter(|(.., since)| context.now < *since + EXPECTED);
        let elsewhere = recent.filter_map(|(replica, ..)| self.mirror.in_tree(replica));
        for (key, amount) in elsewhere.chain([&here]).flatten() {
            if let Some(usage) = usages.get_mut(key.as_str()) {
                usage.expected.add(amount);
            }
        }
        Foresight(usages)
    }

    /// What to note in a write that gains room for the `gaining` requests of a queue.
    pub(super) fn own_in_tree(
        &self,
        context: &Context<impl View>,
        queue: &[Queued],
        gaining: &[Ticket],
    ) -> Option<InTreeRoom> {
        let new = queue.iter().filter(|it| !it.request.in_tree.is_empty());
        let new = new.filter(|queued| gaining.contains(&queued.ticket));
        let new = new.flat_map(|queued| &queued.request.in_tree);
        let room = InTreeCharge::total(self.reservations.in_tree(context.now).chain(new));
        (!room.is_empty()).then_some(room)
    }
}

impl Foresight<'_> {
    /// What keeps a request from going on to its ResourceQuotas, if anything.
    pub(super) fn hold_back(&self, context: &Context<impl View>, queued: Queued) -> Option<Turn> {
        let charges = queued.request.in_tree.iter();
        let mut charges = charges.filter_map(|it| Some((it, self.0.get(it.key.as_str())?)));
        let is_full = |(charge, usage): (&InTreeCharge, &Usage)| {
            !Room::new(charge.quota.hard(), &usage.stored).fits(&charge.amount)
        };
        if charges.clone().any(is_full) {
            return Some(Turn::TurnedAway(Outcome::FullInTree));
        }
        let refusal = charges.find_map(|(charge, usage)| {
            Refusal::exceeding(&charge.quota, &usage.expected, &charge.amount)
        })?;
        let waits_until = if queued.request.sender.is_controller() {
            queued.arrived + CONTROLLER_IN_TREE_WAIT
        } else {
            queued.request.deadline
        };
        if context.now < waits_until {
            return Some(Turn::Waiting(Delay::InFlight));
        }
        let withheld = Withheld {
            denial: refusal.into(),
            cause: Cause::Reserved(Holders::default()),
        };
        let outcome = Outcome::Withheld(context.quota.clone(), withheld);
        Some(Turn::TurnedAway(outcome))
    }

    /// Counts a request that goes on, for those behind it.
    pub(super) fn expect(&mut self, queued: Queued) {
        for charge in &queued.request.in_tree {
            if let Some(usage) = self.0.get_mut(charge.key.as_str()) {
                usage.expected.add(&charge.amount);
            }
        }
    }
}
