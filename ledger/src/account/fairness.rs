//! Keeps one namespace's failing creates from holding all of a shared quota.
//!
//! In-tree quota and the name check run after webhooks, so admitted requests that are never stored are routine, and
//! each holds its room for 40 s. A controller makes ten such requests in its first two seconds, so the share has to
//! bind from the first one, before anything is known to be wrong.

use std::collections::BTreeMap;
use std::time::Instant;

use kquota_evaluators::ResourceList;
use smol_str::SmolStr;

use super::Turn;
use super::mirror::Mirror;
use super::reservations::Reservations;
use crate::rules::OVERDUE;
use crate::{Delay, Policy, Request};

/// `None` for a quota of one namespace, which has nobody to be unfair to.
pub struct Fairness<'a>(Option<Shares<'a>>);

struct Shares<'a> {
    hard: &'a ResourceList,
    /// What is used, or held by any replica for a request.
    taken: ResourceList,
    replicas: u64,
    tenants: BTreeMap<SmolStr, Tenant>,
}

#[derive(Default)]
struct Tenant {
    unsettled: ResourceList,
    overdue: bool,
    repeated_a_name: bool,
}

impl<'a> Fairness<'a> {
    pub fn new(policy: &Policy<'a>, replica: &str, mirror: &Mirror, reservations: &Reservations, now: Instant) -> Self {
        if !policy.shared {
            return Self(None);
        }
        let mut shares =
            Shares { hard: policy.quota.hard(), taken: policy.used.clone(), replicas: 1, tenants: BTreeMap::new() };
        for (_, hold, _) in mirror.others(replica) {
            shares.taken.add(&hold.amount);
            shares.replicas += 1;
        }
        for (object, slot) in reservations.slots() {
            shares.taken.add(&slot.amount);
            let tenant = shares.tenants.entry(object.namespace.clone()).or_default();
            // One create of a name that exists is a slip, and costs a namespace no more than that create's room.
            if slot.published && !std::mem::replace(&mut tenant.repeated_a_name, true) {
                continue;
            }
            tenant.unsettled.add(&slot.amount);
            tenant.overdue |= slot.since().is_some_and(|since| now >= since + OVERDUE);
        }
        Self(Some(shares))
    }

    /// Counts the request towards its namespace, unless that would give the namespace more than half of the free
    /// room, divided among the replicas that hold any. A namespace's first request always passes.
    pub fn admit(&mut self, request: &Request, amount: &ResourceList) -> Option<Turn> {
        let shares = self.0.as_mut()?;
        let tenant = shares.tenants.entry(request.object.namespace.clone()).or_default();
        let too_much = amount.iter().any(|(name, asked)| {
            let held = tenant.unsettled.amount(name);
            let free = shares.hard.amount(name) - shares.taken.amount(name) + held;
            held.is_positive() && (held + asked).times(2 * shares.replicas) > free
        });
        if too_much {
            return Some(if tenant.overdue { Turn::TurnedAway(Delay::Unfair) } else { Turn::Waiting(Delay::InFlight) });
        }
        tenant.unsettled.add(amount);
        shares.taken.add(amount);
        None
    }
}
