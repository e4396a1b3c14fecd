//! Keeps one sender's failing creates from holding all of a quota that spans namespaces.
//!
//! A sender's unsettled reservations in one namespace may take half of the free room. A controller
//! makes ten failing creates in its first two seconds, so its limit binds from the first one, before
//! anything is known to be wrong. Any other sender has a limit only once it has lost a create.

use std::collections::BTreeMap;

use kquota_api::Sender;
use kquota_evaluators::{Headroom, MemberHeadroom, Quantity, ResourceList};
use smol_str::SmolStr;

use super::backoff::WorkloadBackoff;
use super::holders::{self, OVERDUE, competes};
use crate::protocol::cache::{Cache, CachedQuota};
use crate::protocol::context::{Queued, QuotaContext};
use crate::protocol::message::Request;
use crate::protocol::state::LedgerState;

/// The limits of the senders in one queue.
pub(super) struct SenderLimits<'a> {
    hard: &'a ResourceList,
    /// What is used, kept, or held by any replica for a request.
    taken: ResourceList,
    replicas: u64,
    /// The senders that have a limit, in each of their namespaces.
    senders: BTreeMap<(SmolStr, Sender), Held>,
}

/// Why a sender may take no more.
pub(super) enum OverLimit {
    /// The sender's reservations are young, and will probably settle in a moment.
    InFlight,
    /// Some are overdue. This is what is left for the sender: nothing of one resource.
    Overdue(ResourceList),
}

/// What one sender holds in one namespace.
#[derive(Default)]
struct Held {
    here: ResourceList,
    overdue_elsewhere: ResourceList,
    is_overdue_here: bool,
    has_repeated_a_name: bool,
}

fn key_of(request: &Request) -> (SmolStr, Sender) {
    (request.object.namespace.clone(), request.sender.clone())
}

impl<'a> SenderLimits<'a> {
    pub(super) fn new(
        context: &QuotaContext<impl Cache>,
        state: &LedgerState,
        quota: &CachedQuota<'a>,
        backoff: &WorkloadBackoff,
        queue: &[Queued],
    ) -> Self {
        // A quota of one namespace has no other team to be unfair to.
        let limited = queue
            .iter()
            .filter(|it| quota.spans_namespaces && backoff.is_limited(it.request));
        let mut limits = Self {
            hard: quota.quota.hard(),
            taken: ResourceList::default(),
            replicas: 1,
            senders: limited
                .map(|it| (key_of(it.request), Held::default()))
                .collect(),
        };
        if limits.senders.is_empty() {
            return limits;
        }
        limits.taken.add(&quota.occupancy.with_kept().used);
        limits.taken.add(state.reservations().total());
        for (_, hold, _) in state.cached().others(context.replica) {
            limits.taken.add(&hold.amount);
            limits.replicas += 1;
        }
        // Objects without a controller are left out, since one create of a taken name shows on
        // every replica that it reached.
        let holders = holders::elsewhere(context, state).into_iter();
        for holder in holders.filter(|holder| holder.workload.is_controller()) {
            if let Some(held) = limits.senders.get_mut(&(holder.namespace, holder.sender)) {
                held.overdue_elsewhere.add(&holder.amount);
            }
        }
        for (object, reservation) in state.reservations().iter() {
            let key = (object.namespace.clone(), reservation.sender.clone());
            let Some(held) = limits.senders.get_mut(&key) else {
                continue;
            };
            // One create of a name that exists is a slip, and does not count towards the limit.
            if reservation.is_name_taken && !std::mem::replace(&mut held.has_repeated_a_name, true)
            {
                continue;
            }
            held.here.add(&reservation.amount);
            held.is_overdue_here |= reservation.is_as_old_as(OVERDUE, context.now);
        }
        limits
    }

    /// Counts a request towards its sender, unless that would give the sender more than half of the
    /// free room. A replica does not know what is in flight on the others, so each replica allows
    /// an equal part of that half. A sender's first request always passes.
    pub(super) fn admit(&mut self, queued: Queued, headroom: &MemberHeadroom) -> Option<OverLimit> {
        let amount = &queued.charge.amount;
        let held = self.senders.get_mut(&key_of(queued.request))?;
        for (name, asked) in amount.iter() {
            let here = held.here.amount(name);
            let elsewhere = held.overdue_elsewhere.amount(name);
            if !competes(self.hard, headroom, name, elsewhere + here + asked) {
                continue;
            }
            let kept = headroom.kept_for_others().amount(name);
            let free = Headroom::new(self.hard, &self.taken).left(name) + here - kept;
            let overdue =
                || OverLimit::Overdue([(name.clone(), Quantity::ZERO)].into_iter().collect());
            if elsewhere.is_positive() && (elsewhere + here + asked).times(2) > free + elsewhere {
                return Some(overdue());
            }
            if here.is_positive() && (here + asked).times(2 * self.replicas) > free {
                return Some(if held.is_overdue_here {
                    overdue()
                } else {
                    OverLimit::InFlight
                });
            }
        }
        held.here.add(amount);
        self.taken.add(amount);
        None
    }
}
