//! Keeps one namespace's failing creates from holding all of a shared quota.
//!
//! Another webhook can deny what kquota admits, and the name check runs after both, so admitted
//! requests that are never stored are routine. Each holds its room for 40 s. A controller makes ten
//! such requests in its first two seconds, so the share has to bind from the first one, before
//! anything is known to be wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use kquota_evaluators::{Quantity, ResourceList, ResourceName, Room, Standing};
use smol_str::SmolStr;

use super::Queued;
use super::mirror::Mirror;
use super::reservations::Reservations;
use crate::rules::{OVERDUE, Rule};
use crate::{CachedQuota, Request};

/// Keep floors: whether a namespace that holds so much of a resource takes room from other members.
/// Within its floor it takes none, and nor does it of a resource that only a cap limits.
pub(super) fn competes(
    hard: &ResourceList,
    standing: &Standing,
    name: &ResourceName,
    held: Quantity,
) -> bool {
    let is_within_floor =
        held <= standing.left_of_floor(name) && Rule::FloorsPassFairness.applies();
    hard.get(name).is_some() && !is_within_floor
}

/// `None` for a quota of one namespace, which has nobody to be unfair to.
pub(super) struct Fairness<'a>(Option<Tenants<'a>>);

struct Tenants<'a> {
    hard: &'a ResourceList,
    /// What is used, or held by any replica for a request.
    taken: ResourceList,
    replicas: u64,
    tenants: BTreeMap<SmolStr, Tenant>,
}

/// Why a namespace has no share left.
#[derive(Clone, Copy)]
pub(super) enum Spent {
    /// Its reservations are young, and will probably settle in a moment.
    InFlight,
    Overdue,
}

#[derive(Default)]
struct Tenant {
    unsettled: ResourceList,
    overdue_elsewhere: ResourceList,
    overdue: bool,
    repeated_a_name: bool,
}

impl<'a> Fairness<'a> {
    /// It can be asked only about the requests in `queue`.
    pub(super) fn new(
        queue: &[Queued],
        cached: &CachedQuota<'a>,
        replica: &str,
        mirror: &Mirror,
        reservations: &Reservations,
        now: Instant,
    ) -> Self {
        if !cached.shared {
            return Self(None);
        }
        let mut all = Tenants {
            hard: cached.quota.hard(),
            taken: cached.used.clone(),
            replicas: 1,
            tenants: BTreeMap::new(),
        };
        for (_, hold, _) in mirror.others(replica) {
            all.taken.add(&hold.amount);
            all.replicas += 1;
        }
        // Lone objects are left out, since one create of a taken name shows on every replica that
        // it reached.
        for holder in mirror
            .holders(replica, now)
            .filter(|holder| holder.workload.is_controller())
        {
            all.tenants
                .entry(holder.namespace)
                .or_default()
                .overdue_elsewhere
                .add(&holder.amount);
        }
        all.taken.add(reservations.total());
        let asking = BTreeSet::from_iter(queue.iter().map(|it| &it.request.object.namespace));
        for (object, slot) in reservations.slots() {
            if !asking.contains(&object.namespace) {
                continue;
            }
            let tenant = all.tenants.entry(object.namespace.clone()).or_default();
            // One create of a name that exists is a slip, and costs a namespace no more than that
            // create's room.
            if slot.published && !std::mem::replace(&mut tenant.repeated_a_name, true) {
                continue;
            }
            tenant.unsettled.add(&slot.amount);
            tenant.overdue |= slot.is_as_old_as(OVERDUE, now);
        }
        Self(Some(all))
    }

    /// Counts the request towards its namespace, unless that would give the namespace more than
    /// half of the free room. What is in flight on other replicas is not known, so each takes its
    /// part of that half. A namespace's first request always passes.
    pub(super) fn admit(
        &mut self,
        request: &Request,
        amount: &ResourceList,
        standing: &Standing,
    ) -> Option<Spent> {
        let all = self.0.as_mut()?;
        let tenant = all
            .tenants
            .entry(request.object.namespace.clone())
            .or_default();
        for (name, asked) in amount.iter() {
            let here = tenant.unsettled.amount(name);
            let elsewhere = tenant.overdue_elsewhere.amount(name);
            if !competes(all.hard, standing, name, elsewhere + here + asked) {
                continue;
            }
            let kept = standing.kept_for_others().amount(name);
            let free = Room::new(all.hard, &all.taken).left(name) + here - kept;
            if elsewhere.is_positive() && (elsewhere + here + asked).times(2) > free + elsewhere {
                return Some(Spent::Overdue);
            }
            if here.is_positive() && (here + asked).times(2 * all.replicas) > free {
                return Some(if tenant.overdue {
                    Spent::Overdue
                } else {
                    Spent::InFlight
                });
            }
        }
        tenant.unsettled.add(amount);
        all.taken.add(amount);
        None
    }
}
