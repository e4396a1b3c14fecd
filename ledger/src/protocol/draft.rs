//! The next version of a ledger's holds, while it is being worked out. The test of whether a request
//! fits is here.

use std::collections::BTreeMap;

use kquota_api::{Allotment, Hold, MemberAmounts};
use kquota_evaluators::{
    Headroom, Member, MemberHeadroom, ObjectKey, Occupancy, Pods, Quantity, Replacement,
    ResourceList, Totals, Version,
};

use super::cache::{Cache, CachedQuota};
use super::context::{Queued, QuotaContext};
use super::members::{AllottedHold, MemberRoom, Reliance, Wanted};
use super::replacements::WorkloadsInFlight;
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
    /// The pods that this replica's hold is for.
    pub(super) own_pods: WorkloadsInFlight,
    /// The pods that all the holds are for.
    pods: WorkloadsInFlight,
    /// The room beside stored objects, kept room and holds. `None` unless the quota is enforced.
    beside_kept: Option<Room<'a>>,
    /// The room beside stored objects and holds alone. `None` while no room is kept.
    beside_stored: Option<Room<'a>>,
    /// The size that each reservation has grown to in this draft.
    grown: BTreeMap<(&'a ObjectKey, Option<Version>), ResourceList>,
}

/// What some totals and all the holds leave of a quota.
struct Room<'a> {
    /// The totals, plus every hold.
    taken: ResourceList,
    /// The floors and caps, if the quota has shares.
    members: Option<MemberRoom<'a>>,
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
        let own_pods = WorkloadsInFlight::of(context, own.clone());
        let own = Hold {
            amount: own.map(|(_, reservation)| &reservation.amount).sum(),
            ..Hold::default()
        };
        let held: ResourceList = others.values().chain([&own]).map(|hold| &hold.amount).sum();

        let allotted_holds = context.shares().map(|shares| {
            let own_reliance = Reliance::of_tested(state.reservations.are_tested());
            let mut holds = vec![AllottedHold {
                amount: &own.amount,
                members: Some((&own_members, own_reliance)),
            }];
            for (replica, hold) in &others {
                let allotment = state.cached.allotment(replica);
                holds.push(AllottedHold {
                    amount: &hold.amount,
                    members: allotment.map(|it| (allotted(replica, it), Reliance::of(it, &shares))),
                });
            }
            holds
        });
        let beside = |quota: &CachedQuota<'a>, totals: &'a Totals| Room {
            taken: totals.used.plus(&held),
            members: allotted_holds
                .as_ref()
                .map(|holds| MemberRoom::new(quota, totals, holds)),
        };
        let quota = context.enforced();
        let beside_kept = quota.map(|quota| beside(quota, quota.occupancy.with_kept()));
        let keeping = quota.filter(|quota| !quota.occupancy.kept().is_empty());
        let beside_stored = keeping.map(|quota| beside(quota, quota.occupancy.stored()));
        Self {
            pods: own_pods.clone().and_on(state, others.keys()),
            own_pods,
            others,
            own,
            own_members,
            wanting: None,
            beside_kept,
            beside_stored,
            grown: BTreeMap::new(),
        }
    }

    /// What a member may take of each limited resource, beside what is counted, kept, held or
    /// `wanted`, for a request that may use this `replacement`.
    pub(crate) fn left(
        &self,
        quota: &CachedQuota,
        member: &Member,
        replacement: &Replacement,
        wanted: &Wanted,
    ) -> ResourceList {
        match (&self.beside_stored, &self.beside_kept) {
            // No other request can have the room that is kept for this one, so none is waited for.
            (Some(room), _) if Occupancy::passes_kept_room(replacement) => {
                // Never over: these totals have no kept room in them, so none is taken off.
                room.left(quota, member, &replacement.only_surge(), &Wanted::default())
            }
            (_, Some(room)) => room.left(quota, member, replacement, wanted),
            (_, None) => quota.quota.hard().map(|_, _| Quantity::ZERO),
        }
    }

    /// What a request may use as a replacement, beside the pods that the holds are for.
    pub(crate) fn replacement(
        &self,
        context: &QuotaContext<impl Cache>,
        state: &LedgerState,
        queued: Queued,
    ) -> Replacement {
        let Some(quota) = context.enforced() else {
            return Replacement::default();
        };
        let shared = self.covered(state, queued);
        self.pods.replacement(
            context.cache,
            quota,
            (queued.request, queued.charge),
            shared,
        )
    }

    /// Never over: whether `counted + all holds + wanted` stays within the quota's limits with the
    /// request, in each resource that the request asks for. For a replacement those include the surge.
    pub(crate) fn has_room(
        &self,
        context: &QuotaContext<impl Cache>,
        state: &LedgerState,
        queued: Queued,
        wanted: &Wanted,
    ) -> bool {
        let Some(quota) = context.enforced() else {
            return false;
        };
        let amount = &queued.charge.amount;
        let missing = amount.beyond(self.covered(state, queued));
        // A resource that is covered already is tested too, so that nothing enters an overdrawn
        // quota.
        let asked = amount.map(|name, _| missing.amount(name));
        let replacement = self.replacement(context, state, queued);
        let left = self.left(quota, queued.member, &replacement, wanted);
        Headroom::new(&left, ResourceList::none()).fits(&asked)
    }

    /// Grows this replica's hold to cover a request, if there is room. Returns whether there was.
    pub(super) fn grow(
        &mut self,
        context: &QuotaContext<impl Cache>,
        state: &LedgerState,
        queued: Queued<'a>,
        wanted: &Wanted,
    ) -> bool {
        if !self.has_room(context, state, queued, wanted) {
            return false;
        }
        let mut covered = self.covered(state, queued).clone();
        let missing = queued.charge.amount.beyond(&covered);
        self.add(queued.member, &missing);
        let request = queued.request;
        let pods = Pods {
            count: covered.is_empty().into(),
            amount: missing,
        };
        self.own_pods.add(context, request, &pods);
        self.pods.add(context, request, &pods);
        covered.add(&pods.amount);
        self.grown
            .insert((&request.object, request.replaces), covered);
        true
    }

    /// Adds to this replica's hold. The caller has found that there is room.
    pub(super) fn add(&mut self, member: &Member, amount: &ResourceList) {
        self.own.amount.add(amount);
        self.own_members.add(member, amount);
        for room in self.beside_kept.iter_mut().chain(&mut self.beside_stored) {
            room.taken.add(amount);
            if let Some(members) = &mut room.members {
                members.hold(member, amount);
            }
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

impl Room<'_> {
    fn left(
        &self,
        quota: &CachedQuota,
        member: &Member,
        replacement: &Replacement,
        wanted: &Wanted,
    ) -> ResourceList {
        if let Some(members) = &self.members {
            return members.left(member, &self.taken, replacement, wanted);
        }
        let headroom = MemberHeadroom::of(quota.quota, &self.taken)
            .with_surge(replacement, ResourceList::default())
            .less_own_kept(&replacement.kept);
        let hard = quota.quota.hard();
        hard.map(|name, _| headroom.left_of_surplus(name) - wanted.by_all.amount(name))
    }
}
