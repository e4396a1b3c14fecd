//! The room that each member has in a quota with shares, beside what is counted and what is held.

use kquota_evaluators::{Member, MemberUsage, Quota, ResourceList, Standing};

use super::Context;
use crate::allotment::Reliance;
use crate::member_amounts::MemberAmounts;
use crate::rules::Rule;
use crate::{Hold, View};

/// One hold, with what its replica says of it, if anything.
pub(super) struct Held<'h> {
    pub hold: &'h Hold,
    pub allotted: Option<(&'h MemberAmounts, Reliance)>,
}

/// The room that earlier requests are waiting for.
#[derive(Default)]
pub(super) struct Wanted {
    pub by_all: ResourceList,
    /// The part of it that is for the member that asks now.
    pub by_own_member: ResourceList,
}

pub(super) struct MemberRoom<'c> {
    quota: &'c Quota,
    counted: &'c MemberUsage,
    /// Room that is known to be each member's.
    held: MemberAmounts,
    /// The floors that neither that nor counted objects fill.
    idle_floors: ResourceList,
    /// Room that may be any member's.
    anyones: ResourceList,
    /// Whose that was, where that is known, and the rest of it.
    formerly: MemberAmounts,
    unallotted: ResourceList,
    /// The resources in which the floors are not known to fit, beside all that may yet be stored.
    in_doubt: ResourceList,
}

impl<'c> MemberRoom<'c> {
    /// `None` unless the quota is enforced and has shares.
    pub(super) fn new(context: &Context<'c, impl View>, holds: &[Held]) -> Option<Self> {
        let cached = context.enforced?;
        let counted = context.shares?.usage;
        let mut room = Self {
            quota: cached.quota,
            counted,
            held: MemberAmounts::default(),
            idle_floors: counted.idle_floors().clone(),
            anyones: ResourceList::default(),
            formerly: MemberAmounts::default(),
            unallotted: ResourceList::default(),
            in_doubt: ResourceList::default(),
        };
        let mut known = Vec::new();
        for held in holds {
            known.extend(room.sort_out(held));
        }
        let is_tested = |(.., reliance): &(_, _, Reliance)| {
            *reliance == Reliance::Tested && Rule::DiscountTestedHolds.applies()
        };
        let (tested, untested): (Vec<_>, Vec<_>) = known.into_iter().partition(is_tested);

        // Keep floors: tested room is within its member's floor, or was gained while every floor
        // fitted beside it. So it cannot put the floors in doubt, even where it covers objects that
        // are counted as well. Retest: all other room can.
        let mut committed = cached.used.clone();
        for (member, amount, _) in untested {
            room.hold(member, &amount);
            committed.add(&amount);
        }
        committed.add(&room.anyones);
        committed.add(&room.idle_floors);
        room.in_doubt = cached.quota.room(&committed).overdrawn();

        for (member, amount, _) in tested {
            room.hold(member, &amount);
        }
        Some(room)
    }

    /// Notes the part of a hold's amount that may be anyone's, and returns the rest by member.
    fn sort_out<'h>(&mut self, held: &Held<'h>) -> Vec<(&'h Member, ResourceList, Reliance)> {
        let mut known = Vec::new();
        let mut rest = held.hold.amount.clone();
        if let Some((members, reliance)) = held.allotted {
            for (member, amount) in members.iter() {
                // Expire: another replica may have taken some kinds out of an abandoned hold.
                let mut amount = amount.clone();
                amount.retain(|name, _| held.hold.amount.get(name).is_some());
                rest.subtract(&amount);
                if reliance == Reliance::Outdated {
                    self.formerly.add(member, &amount);
                    self.anyones.add(&amount);
                } else {
                    known.push((member, amount, reliance));
                }
            }
        }
        self.anyones.add(&rest);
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
        let mut taken = self.counted.of(member).clone();
        taken.add(self.held.of(member));
        taken
    }

    /// What a member may still gain of each resource that is limited for it, when `taken` is all
    /// that is counted or held. It is negative where the member has too much.
    pub(super) fn left(
        &self,
        member: &Member,
        taken: &ResourceList,
        wanted: &Wanted,
    ) -> ResourceList {
        let own = self.taken_by(member);
        let idle_floors = if Rule::KeepIdleFloors.applies() {
            &self.idle_floors
        } else {
            ResourceList::none()
        };
        let standing = Standing::of(self.quota, taken).for_member(member, &own, idle_floors);

        let mut left = self.quota.hard().map(|name, _| {
            let wanted_by_all = wanted.by_all.amount(name);
            let of_hard = self.quota.room(taken).left(name) - wanted_by_all;
            let of_surplus = standing.left_of_surplus(name) - wanted_by_all;
            let mut of_floor = standing.left_of_floor(name) - wanted.by_own_member.amount(name);
            // Retest: room that may be this member's must fit in its floor too, or what is gained
            // now would pass for being within it.
            if Rule::CountAnyonesRoomInFloor.applies() {
                of_floor = of_floor - self.anyones.amount(name);
            }
            // Never over: only while every floor is sure to fit may others' holds be passed over.
            if self.in_doubt.get(name).is_some() {
                of_floor = of_floor.min(of_hard);
            }
            of_floor.max(of_surplus)
        });
        left.lower_to(&self.left_of_cap(member, &standing, wanted));
        left
    }

    /// Cap: on what is counted and all that may be held for the member.
    fn left_of_cap(&self, member: &Member, standing: &Standing, wanted: &Wanted) -> ResourceList {
        let left = standing.cap().all_left();
        if !Rule::CountHoldsInCap.applies() {
            return left.map(|name, left| left + self.held.of(member).amount(name));
        }
        let mut besides = self.unallotted.clone();
        besides.add(self.formerly.of(member));
        besides.add(&wanted.by_own_member);
        left.map(|name, left| left - besides.amount(name))
    }
}
