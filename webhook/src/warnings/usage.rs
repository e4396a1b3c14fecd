//! One quota's usage as one namespace sees it, and how a simulated workload changes it.

use std::sync::Arc;

use kquota_controller::{InTreeQuota, TrackedQuota};
use kquota_evaluators::{
    ChargeContext, Demand, Footprint, GroupResource, Headroom, Member, MemberHeadroom, Quota,
    Refusal, Replacement, ResourceList,
};
use kquota_workloads::Quotas;

/// A copy of a quota's usage. It holds nothing of other members but totals.
#[derive(Clone)]
pub(super) struct QuotaUsage {
    pub quota: Arc<Quota>,
    pub used: ResourceList,
    /// The member that the namespace belongs to.
    pub member: Member,
    pub used_by_member: ResourceList,
    /// What other members leave unused of their floors.
    kept_for_others: ResourceList,
    /// What a workload may use of the grants that are draining.
    draining: Replacement,
}

impl QuotaUsage {
    pub(super) fn of_tracked(tracked: &TrackedQuota, namespace: &str) -> Self {
        let member = tracked.member_of(namespace);
        let mut usage = Self {
            quota: tracked.quota().clone(),
            used: tracked.used().clone(),
            member: member.clone(),
            used_by_member: tracked.members().of(member).clone(),
            kept_for_others: tracked.idle_floors_of_others(member),
            draining: Replacement::default(),
        };
        usage.draining = usage.headroom().draining_for_forecast();
        usage
    }

    pub(super) fn of_in_tree(InTreeQuota { quota, used, .. }: InTreeQuota) -> Self {
        Self {
            quota,
            used,
            member: Member::unlabelled().clone(),
            used_by_member: ResourceList::default(),
            kept_for_others: ResourceList::default(),
            draining: Replacement::default(),
        }
    }

    pub(super) fn headroom(&self) -> MemberHeadroom<'_> {
        let mut idle_floors = self.kept_for_others.clone();
        if let Some(shares) = self.quota.shares() {
            idle_floors.add(&shares.floor(&self.member).beyond(&self.used_by_member));
        }
        let whole = MemberHeadroom::of(&self.quota, &self.used);
        whole
            .for_member(&self.member, &self.used_by_member, &idle_floors)
            .for_replacement(&self.draining)
    }

    pub(super) fn cap(&self) -> &ResourceList {
        self.quota.cap_of(&self.member)
    }

    pub(super) fn add(&mut self, amount: &ResourceList) {
        self.used.add(amount);
        self.used_by_member.add(amount);
    }

    pub(super) fn free(&mut self, amount: &ResourceList) {
        // A status can be from before the pods that were listed, and then lacks their charge.
        self.used = self.used.beyond(amount);
        self.used_by_member = self.used_by_member.beyond(amount);
    }
}

/// What a simulated quota does with an object that does not fit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// As a `Deny` quota, which shows how far the controller gets.
    Refusing,
    /// The object is charged all the same, which shows what the quota would have to be.
    Counting,
}

/// A copy of a quota, in which simulated controllers create objects.
pub(super) struct SimulatedQuota<'a> {
    pub usage: QuotaUsage,
    /// All that has been charged, whatever was freed.
    pub charged: ResourceList,
    /// The first refusal, with the resource of the refused object.
    pub refusal: Option<(GroupResource, Refusal)>,
    context: &'a ChargeContext,
    mode: Mode,
}

impl<'a> SimulatedQuota<'a> {
    pub(super) fn new(usage: &QuotaUsage, context: &'a ChargeContext, mode: Mode) -> Self {
        Self {
            usage: usage.clone(),
            charged: ResourceList::default(),
            refusal: None,
            context,
            mode,
        }
    }

    fn charge_of(&self, object: &Footprint) -> ResourceList {
        self.usage.quota.charge_of(object, self.context)
    }

    fn refusal_of(&self, object: &Footprint) -> Option<Refusal> {
        let QuotaUsage { quota, member, .. } = &self.usage;
        let demand = Demand::new((), quota, member, object, None, self.context)?;
        demand.refusal(&self.usage.headroom())
    }
}

impl Quotas for SimulatedQuota<'_> {
    fn admit(&mut self, object: &Footprint) -> Result<(), Refusal> {
        if self.mode == Mode::Refusing
            && let Some(refusal) = self.refusal_of(object)
        {
            let resource = object.cost.resource().clone();
            self.refusal.get_or_insert((resource, refusal.clone()));
            return Err(refusal);
        }
        self.charge(object, 1);
        Ok(())
    }

    fn room_for(&self, objects: &[&Footprint]) -> u64 {
        if self.mode == Mode::Counting {
            return u64::MAX;
        }
        let objects = objects.iter().copied();
        let amount = self.usage.quota.charge_of_all(objects, self.context);
        let available = self.usage.headroom().available();
        Headroom::new(&available, ResourceList::none()).times(&amount)
    }

    fn charge(&mut self, object: &Footprint, count: u64) {
        let amount = self.charge_of(object).times(count);
        self.usage.add(&amount);
        self.charged.add(&amount);
    }

    fn release(&mut self, object: &Footprint, count: u64) {
        self.usage.free(&self.charge_of(object).times(count));
    }
}

/// A namespace without any quota, which shows what is rejected before quota.
pub(super) struct NoQuotas;

impl Quotas for NoQuotas {
    fn admit(&mut self, _: &Footprint) -> Result<(), Refusal> {
        Ok(())
    }

    fn room_for(&self, _: &[&Footprint]) -> u64 {
        u64::MAX
    }

    fn charge(&mut self, _: &Footprint, _: u64) {}

    fn release(&mut self, _: &Footprint, _: u64) {}
}
