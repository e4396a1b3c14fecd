//! Share: keeps one sender's failing creates from holding all of a shared quota.
//!
//! Another webhook can deny what kquota admits, and the name check runs after both, so admitted
//! requests that are never stored are routine. Each holds its room for 40 s. A controller makes ten
//! such requests in its first two seconds, so its share has to bind from the first one, before
//! anything is known to be wrong. Any other sender has a share only once it has lost a create.

use std::collections::BTreeMap;

use kquota_evaluators::{Quantity, ResourceList, Room, Standing};
use smol_str::SmolStr;

use super::scarcity::competes;
use super::{Account, Context, Queued};
use crate::rules::OVERDUE;
use crate::{CachedQuota, Request, Sender, View};

pub(super) struct Fairness<'a> {
    hard: &'a ResourceList,
    /// What is used, or held by any replica for a request.
    taken: ResourceList,
    replicas: u64,
    /// The senders in the queue that are held to a share, in each of their namespaces.
    tenants: BTreeMap<(SmolStr, Sender), Tenant>,
}

/// Why a sender has no share left.
pub(super) enum Spent {
    /// Its reservations are young, and will probably settle in a moment.
    InFlight,
    /// With what is left for it: nothing of one resource.
    Overdue(ResourceList),
}

#[derive(Default)]
struct Tenant {
    unsettled: ResourceList,
    overdue_elsewhere: ResourceList,
    overdue: bool,
    repeated_a_name: bool,
}

fn tenant_of(request: &Request) -> (SmolStr, Sender) {
    (request.object.namespace.clone(), request.sender.clone())
}

impl Account {
    /// The result can be asked only about the requests in `queue`.
    pub(super) fn fairness<'a>(
        &self,
        context: &Context<impl View>,
        cached: &CachedQuota<'a>,
        queue: &[Queued],
    ) -> Fairness<'a> {
        // A quota of one namespace has nobody to be unfair to.
        let sharing = queue
            .iter()
            .filter(|queued| cached.shared && self.suspects.must_share(queued.request));
        let tenants = sharing.map(|queued| (tenant_of(queued.request), Tenant::default()));
        let mut all = Fairness {
            hard: cached.quota.hard(),
            taken: ResourceList::default(),
            replicas: 1,
            tenants: tenants.collect(),
        };
        if all.tenants.is_empty() {
            return all;
        }
        all.taken.add(cached.used);
        all.taken.add(self.reservations.total());
        for (_, hold, _) in self.mirror.others(context.replica) {
            all.taken.add(&hold.amount);
            all.replicas += 1;
        }
        // Lone objects are left out, since one create of a taken name shows on every replica that
        // it reached.
        let holders = self.mirror.holders(context.replica, context.now);
        for holder in holders.filter(|holder| holder.workload.is_controller()) {
            if let Some(tenant) = all.tenants.get_mut(&(holder.namespace, holder.sender)) {
                tenant.overdue_elsewhere.add(&holder.amount);
            }
        }
        for (object, slot) in self.reservations.slots() {
            let key = (object.namespace.clone(), slot.sender.clone());
            let Some(tenant) = all.tenants.get_mut(&key) else {
                continue;
            };
            // One create of a name that exists is a slip, and takes none of its sender's share.
            if slot.published && !std::mem::replace(&mut tenant.repeated_a_name, true) {
                continue;
            }
            tenant.unsettled.add(&slot.amount);
            tenant.overdue |= slot.is_as_old_as(OVERDUE, context.now);
        }
        all
    }
}

impl Fairness<'_> {
    /// Counts the request towards its sender, unless that would give the sender more than half of
    /// the free room. What is in flight on other replicas is not known, so each takes its part of
    /// that half. A sender's first request always passes.
    pub(super) fn admit(&mut self, queued: Queued, standing: &Standing) -> Option<Spent> {
        let amount = &queued.charge.amount;
        let tenant = self.tenants.get_mut(&tenant_of(queued.request))?;
        for (name, asked) in amount.iter() {
            let here = tenant.unsettled.amount(name);
            let elsewhere = tenant.overdue_elsewhere.amount(name);
            if !competes(self.hard, standing, name, elsewhere + here + asked) {
                continue;
            }
            let kept = standing.kept_for_others().amount(name);
            let free = Room::new(self.hard, &self.taken).left(name) + here - kept;
            let overdue = || Spent::Overdue([(name.clone(), Quantity::ZERO)].into_iter().collect());
            if elsewhere.is_positive() && (elsewhere + here + asked).times(2) > free + elsewhere {
                return Some(overdue());
            }
            if here.is_positive() && (here + asked).times(2 * self.replicas) > free {
                return Some(if tenant.overdue {
                    overdue()
                } else {
                    Spent::InFlight
                });
            }
        }
        tenant.unsettled.add(amount);
        self.taken.add(amount);
        None
    }
}
