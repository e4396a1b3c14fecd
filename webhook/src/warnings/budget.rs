//! One quota as one namespace meets it, and what trying a workload does to its usage.

use std::sync::Arc;

use kquota_controller::Tracked;
use kquota_evaluators::{
    Denial, Footprint, GroupResource, Member, Nodes, PlacedDemand, Quota, ResourceList, Room,
    Standing,
};
use kquota_workloads::Quotas;

use crate::admission::resource_quotas::InTreeQuota;

/// A copy of a quota's usage. It holds nothing of other members but totals.
#[derive(Clone)]
pub(super) struct Budget {
    pub quota: Arc<Quota>,
    pub used: ResourceList,
    /// That of the namespace.
    pub member: Member,
    pub used_by_member: ResourceList,
    /// What other members leave unused of their floors.
    kept_for_others: ResourceList,
}

impl Budget {
    pub(super) fn of_tracked(tracked: &Tracked, namespace: &str) -> Self {
        let member = tracked.member_of(namespace);
        Self {
            quota: tracked.quota().clone(),
            used: tracked.used().clone(),
            member: member.clone(),
            used_by_member: tracked.members().of(member).clone(),
            kept_for_others: tracked.standing(member).kept_for_others().clone(),
        }
    }

    pub(super) fn of_in_tree(InTreeQuota { quota, used, .. }: InTreeQuota) -> Self {
        Self {
            quota,
            used,
            member: Member::unlabelled().clone(),
            used_by_member: ResourceList::default(),
            kept_for_others: ResourceList::default(),
        }
    }

    pub(super) fn standing(&self) -> Standing<'_> {
        let mut idle_floors = self.kept_for_others.clone();
        if let Some(shares) = self.quota.shares() {
            idle_floors.add(&shares.floor(&self.member).beyond(&self.used_by_member));
        }
        let whole = Standing::of(&self.quota, &self.used);
        whole.for_member(&self.member, &self.used_by_member, &idle_floors)
    }

    pub(super) fn cap(&self) -> &ResourceList {
        let shares = self.quota.shares();
        shares.map_or(ResourceList::none(), |shares| shares.cap(&self.member))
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

/// What a trial does with an object that does not fit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// As a `Deny` quota, which shows how far the controller gets.
    Refusing,
    /// It is charged all the same, which shows what the quota would have to be.
    Counting,
}

/// A budget while controllers make objects in it.
pub(super) struct Trial<'a> {
    pub budget: Budget,
    /// All that has been charged, whatever was freed.
    pub charged: ResourceList,
    /// The first, with the kind of the object.
    pub denial: Option<(GroupResource, Denial)>,
    nodes: &'a Nodes,
    mode: Mode,
}

impl<'a> Trial<'a> {
    pub(super) fn new(budget: &Budget, nodes: &'a Nodes, mode: Mode) -> Self {
        Self {
            budget: budget.clone(),
            charged: ResourceList::default(),
            denial: None,
            nodes,
            mode,
        }
    }

    fn share_of(&self, object: &Footprint) -> ResourceList {
        self.budget.quota.share_of(object, self.nodes)
    }

    fn denial_of(&self, object: &Footprint) -> Option<Denial> {
        let quota = [((), &*self.budget.quota)];
        let demand = PlacedDemand::all(quota, object, None, self.nodes).pop()?;
        demand
            .of_member(&self.budget.member)?
            .denial(&self.budget.standing())
    }
}

impl Quotas for Trial<'_> {
    fn admit(&mut self, object: &Footprint) -> Result<(), Denial> {
        if self.mode == Mode::Refusing
            && let Some(denial) = self.denial_of(object)
        {
            let kind = object.cost.kind().clone();
            self.denial.get_or_insert((kind, denial.clone()));
            return Err(denial);
        }
        self.charge(object, 1);
        Ok(())
    }

    fn room_for(&self, objects: &[&Footprint]) -> u64 {
        if self.mode == Mode::Counting {
            return u64::MAX;
        }
        let objects = objects.iter().copied();
        let amount = self.budget.quota.share_of_all(objects, self.nodes);
        let available = self.budget.standing().available();
        Room::new(&available, ResourceList::none()).times(&amount)
    }

    fn charge(&mut self, object: &Footprint, count: u64) {
        let amount = self.share_of(object).times(count);
        self.budget.add(&amount);
        self.charged.add(&amount);
    }

    fn release(&mut self, object: &Footprint, count: u64) {
        self.budget.free(&self.share_of(object).times(count));
    }
}

/// A namespace without any, which shows what is rejected before quota.
pub(super) struct NoQuotas;

impl Quotas for NoQuotas {
    fn admit(&mut self, _: &Footprint) -> Result<(), Denial> {
        Ok(())
    }

    fn room_for(&self, _: &[&Footprint]) -> u64 {
        u64::MAX
    }

    fn charge(&mut self, _: &Footprint, _: u64) {}

    fn release(&mut self, _: &Footprint, _: u64) {}
}
