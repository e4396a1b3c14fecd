//! The room that each member has in a quota with shares, beside what is counted and what is held.
//!
//! `counted + all holds` can count an object twice, because a hold covers it until its replica next
//! writes. That must not block a floor. So a request within its floor passes over other members'
//! *tested* room: room that was taken under the present floors and members, while every floor still
//! fitted beside it. A replacement's room is tested against `hard` plus the surge, so that sum is
//! what the floors are then sure to fit in.

use kquota_api::{Allotment, MemberAmounts};
use kquota_evaluators::{
    Member, MemberHeadroom, MemberUsage, Quota, Replacement, ResourceList, Rule, Totals,
};

use super::cache::{CachedQuota, CachedShares};

/// One hold, with the members that its replica says it is for.
pub(super) struct AllottedHold<'h> {
    pub amount: &'h ResourceList,
    pub members: Option<(&'h MemberAmounts, Reliance)>,
}

/// How far a replica can rely on an allotment.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reliance {
    /// The room was taken under the floors and the members as they are now.
    Tested,
    /// The members are right, but some of the room is from before the last change.
    Untested,
    /// The allotment is from before the last change, so its namespaces may have other members now.
    Outdated,
}

impl Reliance {
    pub(super) fn of(allotment: &Allotment, shares: &CachedShares) -> Self {
        // Never over: a replica that has died, or lags, cannot mark its room as untested.
        let is_current = allotment.generation == shares.generation
            && allotment.namespaces_version >= shares.relabelled_version;
        if !is_current && Rule::DistrustOutdatedAllotments.applies() {
            return Self::Outdated;
        }
        // Never over: grants move no namespace, but its room was tested against other floors.
        Self::of_tested(allotment.tested && allotment.floors_revision == shares.floors_revision)
    }

    pub(super) fn of_tested(is_tested: bool) -> Self {
        if is_tested {
            Self::Tested
        } else {
            Self::Untested
        }
    }
}

/// The room that earlier requests are waiting for.
#[derive(Default)]
pub(crate) struct Wanted {
    pub by_all: ResourceList,
    /// The part of `by_all` that is for the member that asks now.
    pub by_own_member: ResourceList,
}

pub(super) struct MemberRoom<'c> {
    quota: &'c Quota,
    counted: &'c MemberUsage,
    /// How far a request within its floor may pass `hard`.
    floor_allowance: ResourceList,
    /// The held room that is known to be each member's.
    held: MemberAmounts,
    /// The floors that neither `held` nor counted objects fill.
    idle_floors: ResourceList,
    /// The held room that may be any member's: the sum of `of_earlier_members` and `unallotted`.
    of_any_member: ResourceList,
    /// The room of outdated allotments, by the member that it was taken for.
    of_earlier_members: MemberAmounts,
    /// The room that no allotment accounts for.
    unallotted: ResourceList,
    /// The resources in which the floors are not known to fit, beside all that may yet be stored.
    in_doubt: ResourceList,
}

impl<'c> MemberRoom<'c> {
    pub(super) fn new(quota: &CachedQuota<'c>, totals: &'c Totals, holds: &[AllottedHold]) -> Self {
        let mut room = Self {
            quota: quota.quota,
            counted: &totals.members,
            floor_allowance: quota.occupancy.floor_allowance(quota.quota),
            held: MemberAmounts::default(),
            idle_floors: totals.members.idle_floors().clone(),
            of_any_member: ResourceList::default(),
            of_earlier_members: MemberAmounts::default(),
            unallotted: ResourceList::default(),
            in_doubt: ResourceList::default(),
        };
        let mut known = Vec::new();
        for hold in holds {
            known.extend(room.split(hold));
        }
        let is_tested = |(.., reliance): &(_, _, Reliance)| {
            *reliance == Reliance::Tested && Rule::DiscountTestedHolds.applies()
        };
        let (tested, untested): (Vec<_>, Vec<_>) = known.into_iter().partition(is_tested);

        // Tested room is within its member's floor, or was taken while every floor fitted beside it.
        // So it cannot put the floors in doubt, even where it covers objects that are counted as
        // well. All other room can.
        let mut committed = totals.used.clone();
        for (member, amount, _) in untested {
            room.hold(member, &amount);
            committed.add(&amount);
        }
        committed.add(&room.of_any_member);
        committed.add(&room.idle_floors);
        // What is surging or draining lies above `hard`, and takes nothing from the floors.
        committed.subtract(&room.floor_allowance);
        room.in_doubt = quota.quota.headroom(&committed).overdrawn();

        for (member, amount, _) in tested {
            room.hold(member, &amount);
        }
        room
    }

    /// Notes the part of a hold that may be any member's, and returns the rest by member.
    fn split<'h>(&mut self, hold: &AllottedHold<'h>) -> Vec<(&'h Member, ResourceList, Reliance)> {
        let mut known = Vec::new();
        let mut rest = hold.amount.clone();
        if let Some((members, reliance)) = hold.members {
            for (member, amount) in members.iter() {
                // Another replica may have removed some resources from an abandoned hold.
                let mut amount = amount.clone();
                amount.retain(|name, _| hold.amount.get(name).is_some());
                rest.subtract(&amount);
                if reliance == Reliance::Outdated {
                    self.of_earlier_members.add(member, &amount);
                    self.of_any_member.add(&amount);
                } else {
                    known.push((member, amount, reliance));
                }
            }
        }
        self.of_any_member.add(&rest);
        self.unallotted.add(&rest);
        known
    }

    /// Adds room to what a member holds.
    pub(super) fn hold(&mut self, member: &Member, amount: &ResourceList) {
        if let Some(shares) = self.quota.shares() {
            let idle = shares.floor(member).beyond(&self.taken_by(member));
            let filled = idle.beyond(&idle.beyond(amount));
            self.idle_floors.subtract(&filled);
        }
        self.held.add(member, amount);
    }

    fn taken_by(&self, member: &Member) -> ResourceList {
        [self.counted.of(member), self.held.of(member)]
            .into_iter()
            .sum()
    }

    /// What a member may still take of each resource that is limited for it, when `taken` is all
    /// that is counted or held. The result is negative where the member has too much.
    pub(super) fn left(
        &self,
        member: &Member,
        taken: &ResourceList,
        replacement: &Replacement,
        wanted: &Wanted,
    ) -> ResourceList {
        let own = self.taken_by(member);
        let idle_floors = if Rule::KeepIdleFloors.applies() {
            &self.idle_floors
        } else {
            ResourceList::none()
        };
        let headroom = MemberHeadroom::of(self.quota, taken)
            .for_member(member, &own, idle_floors)
            .with_surge(replacement, self.floor_allowance.clone())
            .less_own_kept(&replacement.kept);

        let mut left = self.quota.hard().map(|name, _| {
            let wanted_by_all = wanted.by_all.amount(name);
            let of_hard = headroom.left_for_floors(name) - wanted_by_all;
            let of_surplus = headroom.left_of_surplus(name) - wanted_by_all;
            let mut of_floor = headroom.left_of_floor(name) - wanted.by_own_member.amount(name);
            // Never over: room that may be this member's must fit in its floor too, or room beyond
            // the floor would pass for being within it.
            if Rule::CountAnyonesRoomInFloor.applies() {
                of_floor = of_floor - self.of_any_member.amount(name);
            }
            // Never over: others' holds may be passed over only while every floor is sure to fit.
            if self.in_doubt.get(name).is_some() {
                of_floor = of_floor.min(of_hard);
            }
            of_floor.max(of_surplus)
        });
        left.lower_to(&self.left_of_cap(member, &headroom, wanted));
        left
    }

    /// Never over: a cap bounds what is counted for a member and all that may be held for it.
    fn left_of_cap(
        &self,
        member: &Member,
        headroom: &MemberHeadroom,
        wanted: &Wanted,
    ) -> ResourceList {
        let left = headroom.left_of_cap();
        if !Rule::CountHoldsInCap.applies() {
            return left.map(|name, left| left + self.held.of(member).amount(name));
        }
        let besides = [
            &self.unallotted,
            self.of_earlier_members.of(member),
            &wanted.by_own_member,
        ];
        let besides: ResourceList = besides.into_iter().sum();
        left.map(|name, left| left - besides.amount(name))
    }
}
