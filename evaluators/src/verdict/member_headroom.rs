//! The three rules of shares. For each resource that a request asks for, after it:
//!
//! ```text
//! used[member] <= cap[member]
//! sum of used <= hard
//! used[member] <= floor[member]   or   sum over members of max(used, floor) <= hard
//! ```
//!
//! Room that is kept for replacement pods counts as its member's usage. For a replacement, the surge
//! lifts the bound of all three rules. A request within its floor may pass `hard` by as much as is
//! surging. The `hard` of a grant that is draining serves both in the same way, but lifts no cap.

use std::borrow::Cow;

use crate::verdict::refusal::Bound;
use crate::{
    Headroom, Member, MemberUsage, Quantity, Quota, Refusal, Replacement, ResourceList,
    ResourceName,
};

/// What one member may still take of a quota. Without shares, only `hard` bounds it.
#[derive(Clone, Debug)]
pub struct MemberHeadroom<'a> {
    quota: &'a Quota,
    /// By all members together.
    used: Cow<'a, ResourceList>,
    member: &'a Member,
    own: Cow<'a, ResourceList>,
    floor: &'a ResourceList,
    cap: &'a ResourceList,
    kept_for_others: ResourceList,
    /// How far the request may pass each limit, as a replacement.
    surge: ResourceList,
    /// How much further it may pass `hard`, as a replacement while grants drain.
    draining: ResourceList,
    /// How far it may pass `hard` within its floor.
    floor_allowance: ResourceList,
    /// The parts of `used` and of `own` that are kept for replacement pods.
    kept: ResourceList,
    own_kept: ResourceList,
}

impl<'a> MemberHeadroom<'a> {
    /// The headroom of the quota as a whole, as if it had no shares.
    pub fn of(quota: &'a Quota, used: &'a ResourceList) -> Self {
        Self {
            quota,
            used: Cow::Borrowed(used),
            member: Member::unlabelled(),
            own: Cow::Borrowed(ResourceList::none()),
            floor: ResourceList::none(),
            cap: ResourceList::none(),
            kept_for_others: ResourceList::default(),
            surge: ResourceList::default(),
            draining: ResourceList::default(),
            floor_allowance: quota.ended_grants().clone(),
            kept: ResourceList::default(),
            own_kept: ResourceList::default(),
        }
    }

    /// The headroom of a member, when all members together have `used` so much.
    pub fn of_member(
        quota: &'a Quota,
        used: &'a ResourceList,
        members: &'a MemberUsage,
        member: &'a Member,
    ) -> Self {
        Self::of(quota, used).for_member(member, members.of(member), members.idle_floors())
    }

    /// The headroom of a member which uses `own` of the total. `idle_floors` is what all members, this one
    /// included, leave unused of their floors.
    #[must_use]
    pub fn for_member(
        self,
        member: &'a Member,
        own: &'a ResourceList,
        idle_floors: &ResourceList,
    ) -> Self {
        let Some(shares) = self.quota.shares() else {
            return self;
        };
        let floor = shares.floor(member);
        Self {
            member,
            own: Cow::Borrowed(own),
            floor,
            cap: shares.cap(member),
            kept_for_others: idle_floors.beyond(&floor.beyond(own)),
            ..self
        }
    }

    /// The headroom of a request that may pass the limits as far as this `replacement` says, and
    /// `hard` by `floor_allowance` within its floor.
    #[must_use]
    pub fn with_surge(self, replacement: &Replacement, floor_allowance: ResourceList) -> Self {
        Self {
            surge: replacement.surge.clone(),
            draining: replacement.draining.clone(),
            floor_allowance,
            ..self
        }
    }

    /// For a forecast, in which a workload frees its pods and makes them again: how far it may pass
    /// `hard` because grants are draining. That is as far as the quota is overdrawn, so it cannot grow.
    pub fn draining_for_forecast(&self) -> Replacement {
        let draining = self.quota.draining();
        let overdrawn = draining.map(|name, _| Quantity::ZERO - self.left_of_surplus(name));
        let above_cap = Headroom::new(self.cap, &self.own).overdrawn();
        let mut draining = draining.within(&overdrawn);
        draining.retain(|name, _| above_cap.get(name).is_none());
        Replacement {
            draining,
            ..Replacement::default()
        }
    }

    /// How much further such a workload may pass `hard` during a rollout.
    pub fn surge_for_forecast(&self) -> ResourceList {
        self.quota.surge_and_draining().beyond(&self.draining)
    }

    /// The headroom of a request that may use this `replacement`, while nothing is surging.
    #[must_use]
    pub fn for_replacement(self, replacement: &Replacement) -> Self {
        let floor_allowance = self.floor_allowance.clone();
        self.with_surge(replacement, floor_allowance)
    }

    /// Says how much of the usage is kept room, in all and of this member, for a refusal to tell.
    pub(super) fn of_which_kept(self, kept: ResourceList, own_kept: ResourceList) -> Self {
        Self {
            kept,
            own_kept,
            ..self
        }
    }

    /// The headroom of a request for which so much of the usage is room that is kept for it.
    #[must_use]
    pub fn less_own_kept(mut self, kept: &ResourceList) -> Self {
        if !kept.is_empty() {
            self.used.to_mut().subtract(kept);
            self.own.to_mut().subtract(kept);
            self.kept.subtract(kept);
            self.own_kept.subtract(kept);
        }
        self
    }

    /// The headroom once `all` less is used, of which this member used `own`.
    pub(super) fn without(mut self, all: &ResourceList, own: &ResourceList) -> Self {
        self.used.to_mut().subtract(all);
        self.own.to_mut().subtract(own);
        self
    }

    /// The headroom once `all` more is used, of which this member uses `own`.
    #[must_use]
    pub fn beside(mut self, all: &ResourceList, own: &ResourceList) -> Self {
        self.used.to_mut().add(all);
        self.own.to_mut().add(own);
        self
    }

    /// What other members leave unused of their floors.
    pub fn kept_for_others(&self) -> &ResourceList {
        &self.kept_for_others
    }

    /// What the member leaves of its cap, for each resource that has one.
    pub fn left_of_cap(&self) -> ResourceList {
        let left = Headroom::new(self.cap, &self.own).all_left();
        left.map(|name, left| left + self.surge.amount(name))
    }

    /// What the member leaves of its floor. It is negative once the member is past that.
    pub fn left_of_floor(&self, name: &ResourceName) -> Quantity {
        self.floor.amount(name) - self.own.amount(name)
    }

    /// What is neither used nor kept for another member.
    pub fn left_of_surplus(&self, name: &ResourceName) -> Quantity {
        self.surplus_in(name, self.quota.headroom(&self.used).left(name))
    }

    /// The same, when so much of `hard` is `unused`.
    fn surplus_in(&self, name: &ResourceName, unused: Quantity) -> Quantity {
        unused + self.past_hard(name) - self.kept_for_others.amount(name)
    }

    /// What is left of the quota for a request within its floor.
    pub fn left_for_floors(&self, name: &ResourceName) -> Quantity {
        self.for_floors_in(name, self.quota.headroom(&self.used).left(name))
    }

    /// The same, when so much of `hard` is `unused`.
    fn for_floors_in(&self, name: &ResourceName, unused: Quantity) -> Quantity {
        let allowance = match self.floor.get(name) {
            Some(_) => self.floor_allowance.amount(name),
            None => Quantity::ZERO,
        };
        unused + allowance.max(self.past_hard(name))
    }

    /// How far the request may pass `hard` as a replacement.
    fn past_hard(&self, name: &ResourceName) -> Quantity {
        self.surge.amount(name) + self.draining.amount(name)
    }

    /// What the member may take of each name in `hard`, caps aside. It can be negative.
    fn left_of_hard(&self) -> ResourceList {
        let unused = self.quota.headroom(&self.used).all_left();
        unused.map(|name, unused| {
            // Never over: where the floors no longer fit, `hard` wins.
            let of_floor = self
                .left_of_floor(name)
                .min(self.for_floors_in(name, unused));
            of_floor.max(self.surplus_in(name, unused))
        })
    }

    /// For each name in `hard`, the total to which this member may take the quota, caps aside.
    pub fn reach(&self) -> ResourceList {
        let left = self.left_of_hard();
        left.map(|name, left| self.used.amount(name) + left)
    }

    /// The least `hard` with which this member could take the quota to `total`.
    pub fn hard_for(&self, total: &ResourceList) -> ResourceList {
        total.map(|name, total| {
            let is_within_floor = total <= self.used.amount(name) + self.left_of_floor(name);
            if is_within_floor {
                total
            } else {
                total + self.kept_for_others.amount(name)
            }
        })
    }

    /// What the member may take of each resource that is limited for it. It is negative where the
    /// member, or the quota, has too much.
    pub fn left(&self) -> ResourceList {
        let mut left = self.left_of_hard();
        left.lower_to(&self.left_of_cap());
        left
    }

    /// What the member could still take of each resource that is limited for it.
    pub fn available(&self) -> ResourceList {
        self.left().map(|_, amount| amount.max(Quantity::ZERO))
    }

    /// The first rule that `amount` would break, if any.
    pub fn refusal(&self, amount: &ResourceList) -> Option<Refusal> {
        let too_large = |left| Headroom::new(left, ResourceList::none()).too_large(amount);
        let left_of_cap = self.left_of_cap();
        let over_cap = too_large(&left_of_cap);
        if !over_cap.is_empty() {
            let bound = |over: &_| self.cap_bound(over);
            return Refusal::past(self.quota, self.cap, &self.own, &over_cap, bound);
        }
        let left = self.left_of_hard();
        let over = too_large(&left);
        if over.is_empty() {
            return None;
        }
        let bound = |over: &_| self.hard_bound(over, ResourceList::default());
        let past_hard = Refusal::past(self.quota, self.quota.hard(), &self.used, &over, bound);
        past_hard.or_else(|| self.refusal_by_hard(&left, amount))
    }

    /// The refusal of `amount` where reservations leave the member only `left`. As in Kubernetes'
    /// own quota, what is reserved counts in `used`.
    pub fn refusal_within(&self, left: &ResourceList, amount: &ResourceList) -> Option<Refusal> {
        let of_hard = self.left_of_hard();
        let of_cap = self.left_of_cap();
        let mut capped = left.clone();
        capped.retain(|name, _| {
            let is_tighter = |of_cap| of_hard.get(name).is_none_or(|of_hard| of_cap <= of_hard);
            of_cap.get(name).is_some_and(is_tighter)
        });
        let bound = |over: &_| self.cap_bound(over);
        let by_cap = Refusal::leaving(self.quota, self.cap, &capped, amount, bound);
        by_cap.or_else(|| self.refusal_by_hard(left, amount))
    }

    /// Clients such as Flyte give up for good on a request that is not below `limited`. So that
    /// stays `hard`, and other members' floors count in `used`.
    fn refusal_by_hard(&self, left: &ResourceList, amount: &ResourceList) -> Option<Refusal> {
        let bound = |over: &_| self.hard_bound(over, self.kept_for_others.only_in(over));
        Refusal::leaving(self.quota, self.quota.hard(), left, amount, bound)
    }

    fn cap_bound(&self, over: &ResourceList) -> Bound {
        Bound {
            cap_of: Some(self.member.clone()),
            kept_for_floors: ResourceList::default(),
            kept_for_pods: self.own_kept.only_in(over),
            surge: self.surge.only_in(over),
        }
    }

    fn hard_bound(&self, over: &ResourceList, kept_for_floors: ResourceList) -> Bound {
        Bound {
            cap_of: None,
            kept_for_floors,
            kept_for_pods: self.kept.only_in(over),
            surge: self.surge.only_in(over),
        }
    }

    /// The warning for `amount`, if it lands above `warnAt` of the member's cap or of `hard`.
    pub fn near_limit(&self, amount: &ResourceList) -> Option<String> {
        let of_cap = self.near_cap(amount);
        let of_hard = self.near(self.quota.hard(), &self.used, amount, "");
        match (of_cap, of_hard) {
            (Some(of_cap), Some(of_hard)) => Some(format!("{of_cap}; {of_hard}")),
            (of_cap, of_hard) => of_cap.or(of_hard),
        }
    }

    /// The same, for the cap alone.
    pub fn near_cap(&self, amount: &ResourceList) -> Option<String> {
        if self.cap.is_empty() {
            return None;
        }
        let which = format!(" of the cap of member {}", self.member);
        self.near(self.cap, &self.own, amount, &which)
    }

    fn near(
        &self,
        limits: &ResourceList,
        used: &ResourceList,
        amount: &ResourceList,
        which: &str,
    ) -> Option<String> {
        let percent = self.quota.warn_at()?;
        let mut landed = amount.map(|name, asked| used.amount(name) + asked);
        landed.retain(|name, total| {
            let limit = limits.get(name);
            limit.is_some_and(|limit| total.times(100) > limit.times(percent.into()))
        });
        let limited = landed.map(|name, _| limits.amount(name));
        let name = &self.quota.name().name;
        (!landed.is_empty()).then(|| {
            format!("quota {name} is above {percent}%{which}: used: {landed}, limited: {limited}")
        })
    }
}
