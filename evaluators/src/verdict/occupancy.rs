//! What takes up a quota's room: stored objects, and the room that is kept for replacement pods.

use crate::{
    Baseline, Headroom, Member, MemberHeadroom, MemberUsage, NewPod, Quantity, Quota, Replacement,
    ResourceList, Rule, WorkloadRoom,
};

/// A total, and each member's part of it.
#[derive(Clone, Debug)]
pub struct Totals {
    /// Of all members together.
    pub used: ResourceList,
    /// By member, if the quota has shares.
    pub members: MemberUsage,
}

impl Totals {
    fn adjust(
        &mut self,
        quota: &Quota,
        member: &Member,
        before: &ResourceList,
        after: &ResourceList,
    ) {
        self.used.add(after);
        self.used.subtract(before);
        self.members.adjust(quota, member, before, after);
    }
}

/// The running totals of one quota.
#[derive(Clone, Debug)]
pub struct Occupancy {
    stored: Totals,
    with_kept: Totals,
    surging: Totals,
    /// The part of `surging` that controllers will remove.
    outgoing: Totals,
}

impl Occupancy {
    /// While nothing is used.
    pub fn new(quota: &Quota) -> Self {
        let nothing = Totals {
            used: ResourceList::default(),
            members: MemberUsage::new(quota),
        };
        Self {
            stored: nothing.clone(),
            with_kept: nothing.clone(),
            surging: nothing.clone(),
            outgoing: nothing,
        }
    }

    /// What stored objects use.
    pub fn stored(&self) -> &Totals {
        &self.stored
    }

    /// The same, with kept room counted as its member's usage.
    pub fn with_kept(&self) -> &Totals {
        &self.with_kept
    }

    /// All the room that is kept.
    pub fn kept(&self) -> ResourceList {
        self.with_kept.used.beyond(&self.stored.used)
    }

    /// The room that is kept for one member's workloads.
    pub fn kept_for(&self, member: &Member) -> ResourceList {
        let stored = self.stored.members.of(member);
        self.with_kept.members.of(member).beyond(stored)
    }

    /// What workloads are charged beyond their baselines.
    pub fn surging(&self) -> &ResourceList {
        &self.surging.used
    }

    /// The part of what is surging that the quota's surge covers.
    pub fn in_surge(&self, quota: &Quota) -> ResourceList {
        if !Rule::FloorsPassSurge.applies() {
            return ResourceList::default();
        }
        // Never over: pods can be surging in free room too, and that must not lift the ceiling.
        quota.surge().within(self.surging())
    }

    /// How far a request within its floor may pass `hard`, so that neither another member's rollout
    /// nor the end of another member's grant takes anything from it.
    pub fn floor_allowance(&self, quota: &Quota) -> ResourceList {
        let in_surge = self.in_surge(quota);
        let in_draining = self
            .surging()
            .beyond(&in_surge)
            .within(quota.spare_draining());
        [&in_surge, &in_draining, quota.ended_grants()]
            .into_iter()
            .sum()
    }

    /// What a member will use once each of its workloads is at its baseline.
    pub fn at_rest(&self, member: &Member) -> ResourceList {
        let with_kept = self.with_kept.members.of(member);
        with_kept.beyond(self.surging.members.of(member))
    }

    /// By how much a member will then be past its cap.
    pub fn above_cap(&self, quota: &Quota, member: &Member) -> ResourceList {
        let cap = quota.cap_of(member);
        self.at_rest(member).only_in(cap).beyond(cap)
    }

    /// What must fit under the `hard` of a version of the quota for every floor to be kept.
    pub(crate) fn committed_under(&self, quota: &Quota) -> ResourceList {
        let Totals { used, members } = &self.with_kept;
        used.plus(&members.idle_floors_under(quota))
            .beyond(&self.in_surge(quota))
    }

    /// What a new pod of a workload with this `baseline` may use.
    pub fn replacement(
        &self,
        quota: &Quota,
        member: &Member,
        baseline: &Baseline,
        pod: NewPod,
    ) -> Replacement {
        // Another member's outgoing pods would not make room under this member's cap.
        let outgoing = match quota.shares() {
            Some(_) => self.outgoing.members.of(member),
            None => &self.outgoing.used,
        };
        // A member that is above its cap is the one to give the granted room back.
        let is_to_drain = !quota.draining().is_empty()
            && !self.above_cap(quota, member).only_in(pod.charge).is_empty()
            && Rule::DrainingServesMembersWithinCaps.applies();
        let draining = if is_to_drain {
            ResourceList::none()
        } else {
            quota.draining()
        };
        let replacement = baseline.replacement(pod, quota.surge(), draining, outgoing);
        if quota.is_enforced() {
            return replacement;
        }
        // A quota that refuses nothing keeps no room.
        replacement.only_surge()
    }

    /// Whether a request need leave no kept room alone. A pod that fits in its own workload's kept
    /// room takes none of another's, so it does not wait while that is counted twice, as kept and as
    /// reserved.
    pub fn passes_kept_room(replacement: &Replacement) -> bool {
        replacement.fits_in_kept && Rule::KeptRoomIsSeparate.applies()
    }

    /// What a member may still take, for a request that may use this `replacement`.
    pub fn headroom<'a>(
        &'a self,
        quota: &'a Quota,
        member: &'a Member,
        replacement: &Replacement,
    ) -> MemberHeadroom<'a> {
        if Self::passes_kept_room(replacement) {
            return self.headroom_beside(&self.stored, quota, member, replacement);
        }
        self.headroom_beside(&self.with_kept, quota, member, replacement)
            .of_which_kept(self.kept(), self.kept_for(member))
            .less_own_kept(&replacement.kept)
    }

    fn headroom_beside<'a>(
        &self,
        totals: &'a Totals,
        quota: &'a Quota,
        member: &'a Member,
        replacement: &Replacement,
    ) -> MemberHeadroom<'a> {
        MemberHeadroom::of_member(quota, &totals.used, &totals.members, member)
            .with_surge(replacement, self.floor_allowance(quota))
    }

    /// Whether every member can reach its floor, beside what is stored and kept.
    pub fn fits_floors(&self, quota: &Quota) -> bool {
        let Totals { used, members } = &self.with_kept;
        let committed = used
            .plus(members.idle_floors())
            .beyond(&self.floor_allowance(quota));
        quota.headroom(&committed).overdrawn().is_empty()
    }

    /// Whether `amount` is within a member's floor, and only kept room is in its way.
    pub fn keeps_from_floor(&self, quota: &Quota, member: &Member, amount: &ResourceList) -> bool {
        let beside_kept = self.headroom(quota, member, Replacement::none());
        let left = beside_kept.left();
        let lacking = Headroom::new(&left, ResourceList::none()).too_large(amount);
        let is_within_floor = lacking
            .iter()
            .all(|(name, asked)| asked <= beside_kept.left_of_floor(name));

        let beside_stored = self.headroom_beside(&self.stored, quota, member, Replacement::none());
        is_within_floor && beside_stored.refusal(amount).is_none()
    }

    /// By how much a member will be past a limit once every workload is at its baseline.
    pub fn overdraft_at_rest(&self, quota: &Quota, member: &Member) -> ResourceList {
        let Totals { used, members } = &self.with_kept;
        let headroom = MemberHeadroom::of_member(quota, used, members, member);
        let left = headroom
            .without(self.surging(), self.surging.members.of(member))
            .left();
        left.map(|_, _| Quantity::ZERO).beyond(&left)
    }

    /// Takes in a version of the quota that counts the same objects in the same members.
    pub fn follow_floors(&mut self, quota: &Quota) {
        let Self {
            stored,
            with_kept,
            surging,
            outgoing,
        } = self;
        for totals in [stored, with_kept, surging, outgoing] {
            totals.members.follow_floors(quota);
        }
    }

    /// Moves a member's usage by the difference between two charges.
    pub fn adjust_stored(
        &mut self,
        quota: &Quota,
        member: &Member,
        before: &ResourceList,
        after: &ResourceList,
    ) {
        self.stored.adjust(quota, member, before, after);
        self.with_kept.adjust(quota, member, before, after);
    }

    /// Moves the totals with the room of one of a member's workloads.
    pub fn adjust_workload(
        &mut self,
        quota: &Quota,
        member: &Member,
        before: &WorkloadRoom,
        after: &WorkloadRoom,
    ) {
        // A quota that refuses nothing keeps no room.
        if quota.is_enforced() && Rule::KeepRoom.applies() {
            self.with_kept
                .adjust(quota, member, &before.kept, &after.kept);
        }
        self.surging
            .adjust(quota, member, &before.surging, &after.surging);
        self.outgoing
            .adjust(quota, member, &before.outgoing, &after.outgoing);
    }
}
