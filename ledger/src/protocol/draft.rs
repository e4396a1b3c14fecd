//! The next version of a ledger's holds, while it is being worked out. The test of whether a request
//! fits is here.

use std::collections::BTreeMap;

use kquota_api::{Allotment, Hold, MemberAmounts};
use kquota_evaluators::{Headroom, Member, ObjectKey, ResourceList, Version};

use super::cache::{Cache, CachedQuota};
use super::context::{Queued, QuotaContext};
use super::members::{AllottedHold, MemberRoom, Reliance, Wanted};
use super::reservations::Reservation;
use super::state::LedgerState;

pub(crate) struct Draft<'a> {
    /// The other replicas' holds.
    pub(super) others: BTreeMap<String, Hold>,
    pub(super) own: Hold,
    /// The amount of this replica's hold, by member.
    pub(super) own_members: MemberAmounts,
    /// The member whose request the want in this replica's hold stands for.
    pub(super) wanting: Option<&'a Member>,
    /// The floors and caps, if the quota has shares.
    members: Option<MemberRoom<'a>>,
    /// What the cache counts, plus every hold.
    taken: ResourceList,
    /// The size that each reservation has grown to in this draft.
    grown: BTreeMap<(&'a ObjectKey, Option<Version>), ResourceList>,
}

/// Some reservations by the members that their namespaces belong to now. Empty without shares.
pub(crate) fn by_member<'r>(
    context: &QuotaContext<impl Cache>,
    reservations: impl Iterator<Item = (&'r ObjectKey, &'r Reservation)>,
) -> MemberAmounts {
    let mut members = MemberAmounts::default();
    if context.shares().is_some() {
        for (object, reservation) in reservations {
            members.add(context.member_of(&object.namespace), &reservation.amount);
        }
    }
    members
}

impl<'a> Draft<'a> {
    /// A draft with the holds of `others`, and a hold for this replica that covers `own`. `allotted`
    /// picks the part of another replica's allotment that its hold in `others` stands for.
    pub(crate) fn new<'r>(
        context: &QuotaContext<'a, impl Cache>,
        state: &LedgerState,
        others: BTreeMap<String, Hold>,
        own: impl Iterator<Item = (&'r ObjectKey, &'r Reservation)> + Clone,
        allotted: impl for<'x> Fn(&str, &'x Allotment) -> &'x MemberAmounts,
    ) -> Self {
        let own_members = by_member(context, own.clone());
        let own = Hold {
            amount: own.map(|(_, reservation)| &reservation.amount).sum(),
            ..Hold::default()
        };
        let held = others.values().chain([&own]).map(|hold| &hold.amount);
        let taken = held.chain(context.enforced().map(|it| it.used)).sum();

        let members = context
            .enforced()
            .zip(context.shares())
            .map(|(quota, shares)| {
                let own_reliance = Reliance::of_tested(state.reservations.are_tested());
                let mut holds = vec![AllottedHold {
                    amount: &own.amount,
                    members: Some((&own_members, own_reliance)),
                }];
                for (replica, hold) in &others {
                    let allotment = state.cached.allotment(replica);
                    holds.push(AllottedHold {
                        amount: &hold.amount,
                        members: allotment
                            .map(|it| (allotted(replica, it), Reliance::of(it, &shares))),
                    });
                }
                MemberRoom::new(quota, shares.usage, &holds)
            });
        Self {
            others,
            own,
            own_members,
            wanting: None,
            members,
            taken,
            grown: BTreeMap::new(),
        }
    }

    /// What a member may take of each limited resource, beside what is counted, held or `wanted`.
    pub(crate) fn left(
        &self,
        quota: &CachedQuota,
        member: &Member,
        wanted: &Wanted,
    ) -> ResourceList {
        if let Some(members) = &self.members {
            return members.left(member, &self.taken, wanted);
        }
        let headroom = quota.quota.headroom(&self.taken);
        let hard = quota.quota.hard();
        hard.map(|name, _| headroom.left(name) - wanted.by_all.amount(name))
    }

    /// Never over: whether `counted + all holds + wanted` stays within the quota's limits with the
    /// request, in each resource that the request asks for.
    pub(crate) fn has_room(
        &self,
        state: &LedgerState,
        quota: &CachedQuota,
        queued: Queued,
        wanted: &Wanted,
    ) -> bool {
        let amount = &queued.charge.amount;
        let missing = amount.beyond(self.covered(state, queued));
        // A resource that is covered already is tested too, so that nothing enters an overdrawn
        // quota.
        let asked = amount.map(|name, _| missing.amount(name));
        let left = self.left(quota, queued.member, wanted);
        Headroom::new(&left, ResourceList::none()).fits(&asked)
    }

    /// Grows this replica's hold to cover a request, if there is room. Returns whether there was.
    pub(super) fn grow(
        &mut self,
        state: &LedgerState,
        quota: &CachedQuota,
        queued: Queued<'a>,
        wanted: &Wanted,
    ) -> bool {
        if !self.has_room(state, quota, queued, wanted) {
            return false;
        }
        let mut covered = self.covered(state, queued).clone();
        let missing = queued.charge.amount.beyond(&covered);
        self.add(queued.member, &missing);
        covered.add(&missing);
        let request = queued.request;
        self.grown
            .insert((&request.object, request.replaces), covered);
        true
    }

    /// Adds to this replica's hold. The caller has found that there is room.
    pub(super) fn add(&mut self, member: &Member, amount: &ResourceList) {
        self.taken.add(amount);
        self.own.amount.add(amount);
        self.own_members.add(member, amount);
        if let Some(members) = &mut self.members {
            members.hold(member, amount);
        }
    }

    /// The room that this replica holds already, for requests which cannot be stored together with
    /// this one.
    fn covered<'s>(
        &'s self,
        state: &'s LedgerState,
        Queued { request, .. }: Queued<'s>,
    ) -> &'s ResourceList {
        let grown = self.grown.get(&(&request.object, request.replaces));
        let reserved = state.reservations.get(request).map(|it| &it.amount);
        grown.or(reserved).unwrap_or(ResourceList::none())
    }
}
