//! The next version of a ledger, while it is being worked out.

use std::collections::BTreeMap;

use kquota_evaluators::{Member, ObjectKey, ResourceList, Room, Version};

use super::member_room::{MemberRoom, Wanted};
use super::reservations::{Reservations, Slots};
use super::{Context, Queued};
use crate::member_amounts::MemberAmounts;
use crate::{CachedQuota, Hold, Ledger, Request, View};

/// What a request asks of a draft, and whose room it can share.
pub(super) struct Need<'a> {
    request: &'a Request,
    member: &'a Member,
    amount: &'a ResourceList,
    /// What this replica has reserved for requests that cannot be stored together with this one.
    reserved: ResourceList,
}

impl<'a> Need<'a> {
    pub(super) fn of(
        Queued {
            request,
            charge,
            member,
            ..
        }: Queued<'a>,
        reservations: &Reservations,
    ) -> Self {
        let slot = reservations.slot(request);
        Self {
            request,
            member,
            amount: &charge.amount,
            reserved: slot.map(|slot| slot.amount.clone()).unwrap_or_default(),
        }
    }
}

pub(super) struct Draft<'a> {
    /// The ledger without this replica's hold.
    pub others: Ledger,
    pub own: Hold,
    /// Its amount by member, and the member that its want is for.
    pub own_members: MemberAmounts,
    pub wanting: Option<&'a Member>,
    /// The floors and caps, if the quota has shares.
    pub members: Option<MemberRoom<'a>>,
    /// What is counted, plus every hold.
    taken: ResourceList,
    /// The size that each slot has grown to in this draft.
    grown: BTreeMap<(&'a ObjectKey, Option<Version>), ResourceList>,
}

impl<'a> Draft<'a> {
    /// `own` is what this replica's hold starts from.
    pub(super) fn new(context: &Context<impl View>, mut others: Ledger, own: &Slots) -> Self {
        others.holds.insert(context.replica.to_owned(), own.hold());
        let mut taken = others.reserved();
        if let Some(cached) = &context.enforced {
            taken.add(cached.used);
        }
        Self {
            own: others.holds.remove(context.replica).unwrap_or_default(),
            own_members: own.by_member(context),
            wanting: None,
            members: None,
            others,
            taken,
            grown: BTreeMap::new(),
        }
    }

    /// What a member may gain of each limited resource, beside what is counted, held or `wanted`.
    pub(super) fn left(
        &self,
        cached: &CachedQuota,
        member: &Member,
        wanted: &Wanted,
    ) -> ResourceList {
        if let Some(members) = &self.members {
            return members.left(member, &self.taken, wanted);
        }
        let room = cached.quota.room(&self.taken);
        let hard = cached.quota.hard();
        hard.map(|name, _| room.left(name) - wanted.by_all.amount(name))
    }

    /// Grow: whether `counted + all holds + wanted` would keep the quota's rules with the request,
    /// for each resource that it asks for.
    pub(super) fn has_room(&self, cached: &CachedQuota, need: &Need, wanted: &Wanted) -> bool {
        let missing = need.amount.beyond(&self.covered(need));
        // A resource that is covered already is asked about too, so that nothing enters an
        // overdrawn quota.
        let asked = need.amount.map(|name, _| missing.amount(name));
        let left = self.left(cached, need.member, wanted);
        Room::new(&left, ResourceList::none()).fits(&asked)
    }

    /// Adds to the hold's `amount`. The caller has found that there is room.
    pub(super) fn add_amount(&mut self, member: &Member, amount: &ResourceList) {
        self.take(member, amount);
        self.own.amount.add(amount);
        self.own_members.add(member, amount);
    }

    fn take(&mut self, member: &Member, amount: &ResourceList) {
        self.taken.add(amount);
        if let Some(members) = &mut self.members {
            members.hold(member, amount);
        }
    }

    /// Grows the hold to cover a request, if there is room. Returns whether there was.
    pub(super) fn grow(&mut self, cached: &CachedQuota, need: &Need<'a>, wanted: &Wanted) -> bool {
        if !self.has_room(cached, need, wanted) {
            return false;
        }
        let mut covered = self.covered(need);
        let missing = need.amount.beyond(&covered);
        self.add_amount(need.member, &missing);
        covered.add(&missing);
        self.grown
            .insert((&need.request.object, need.request.replaces), covered);
        true
    }

    /// Reserve: the room that is already held for requests which cannot be stored together with
    /// this one.
    fn covered(&self, need: &Need) -> ResourceList {
        let grown = self
            .grown
            .get(&(&need.request.object, need.request.replaces));
        grown.unwrap_or(&need.reserved).clone()
    }
}
