//! The three rules of shares. For each resource that a request asks for, after it:
//!
//! ```text
//! used[member] <= cap[member]
//! sum of used <= hard
//! used[member] <= floor[member]   or   sum over members of max(used, floor) <= hard
//! ```

use crate::verdict::refusal::Bound;
use crate::{Headroom, Member, MemberUsage, Quantity, Quota, Refusal, ResourceList, ResourceName};

/// What one member may still take of a quota. Without shares, only `hard` bounds it.
#[derive(Clone, Debug)]
pub struct MemberHeadroom<'a> {
    quota: &'a Quota,
    /// By all members together.
    used: &'a ResourceList,
    member: &'a Member,
    own: &'a ResourceList,
    floor: &'a ResourceList,
    cap: &'a ResourceList,
    kept_for_others: ResourceList,
}

impl<'a> MemberHeadroom<'a> {
    /// The headroom of the quota as a whole, as if it had no shares.
    pub fn of(quota: &'a Quota, used: &'a ResourceList) -> Self {
        Self {
            quota,
            used,
            member: Member::unlabelled(),
            own: ResourceList::none(),
            floor: ResourceList::none(),
            cap: ResourceList::none(),
            kept_for_others: ResourceList::default(),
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
            own,
            floor,
            cap: shares.cap(member),
            kept_for_others: idle_floors.beyond(&floor.beyond(own)),
            ..self
        }
    }

    /// What other members leave unused of their floors.
    pub fn kept_for_others(&self) -> &ResourceList {
        &self.kept_for_others
    }

    /// What the member leaves of its cap.
    pub fn cap(&self) -> Headroom<'a> {
        Headroom::new(self.cap, self.own)
    }

    /// What the member leaves of its floor. It is negative once the member is past that.
    pub fn left_of_floor(&self, name: &ResourceName) -> Quantity {
        self.floor.amount(name) - self.own.amount(name)
    }

    /// What is neither used nor kept for another member.
    pub fn left_of_surplus(&self, name: &ResourceName) -> Quantity {
        self.quota.headroom(self.used).left(name) - self.kept_for_others.amount(name)
    }

    /// For each name in `hard`, the total to which this member may take the quota, caps aside.
    pub fn reach(&self) -> ResourceList {
        self.quota.hard().map(|name, hard| {
            let to_surplus = hard - self.kept_for_others.amount(name);
            let to_floor = self.used.amount(name) + self.left_of_floor(name);
            // Never over: where the floors no longer fit, `hard` wins.
            to_surplus.max(to_floor).min(hard)
        })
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

    /// What the member could still take of each resource that is limited for it.
    pub fn available(&self) -> ResourceList {
        let mut left = Headroom::new(&self.reach(), self.used).all_left();
        left.lower_to(&self.cap().all_left());
        left.map(|_, amount| amount.max(Quantity::ZERO))
    }

    /// The first rule that `amount` would break, if any.
    pub fn refusal(&self, amount: &ResourceList) -> Option<Refusal> {
        let cap = |_: &_| Bound::Cap(self.member.clone());
        if let Some(refusal) = Refusal::past(self.quota, self.cap, self.own, amount, cap) {
            return Some(refusal);
        }
        let hard = self.quota.hard();
        if let Some(refusal) = Refusal::past(self.quota, hard, self.used, amount, |_| Bound::Hard) {
            return Some(refusal);
        }
        if self.kept_for_others.is_empty() {
            return None;
        }
        self.refusal_by_hard(&Headroom::new(&self.reach(), self.used).all_left(), amount)
    }

    /// The refusal of `amount` where reservations leave the member only `left`. As in Kubernetes'
    /// own quota, what is reserved counts in `used`.
    pub fn refusal_within(&self, left: &ResourceList, amount: &ResourceList) -> Option<Refusal> {
        let reach = self.reach();
        let mut capped = left.clone();
        capped.retain(|name, _| {
            let of_hard = reach.get(name).map(|reach| reach - self.used.amount(name));
            let of_cap = self.cap.get(name).map(|_| self.cap().left(name));
            of_cap.is_some_and(|of_cap| of_hard.is_none_or(|of_hard| of_cap <= of_hard))
        });
        let cap = |_: &_| Bound::Cap(self.member.clone());
        let by_cap = Refusal::leaving(self.quota, self.cap, &capped, amount, cap);
        by_cap.or_else(|| self.refusal_by_hard(left, amount))
    }

    /// Clients such as Flyte give up for good on a request that is not below `limited`. So that
    /// stays `hard`, and other members' floors count in `used`.
    fn refusal_by_hard(&self, left: &ResourceList, amount: &ResourceList) -> Option<Refusal> {
        let bound = |too_large: &ResourceList| {
            let mut kept = self.kept_for_others.clone();
            kept.retain(|name, _| too_large.get(name).is_some() && left.get(name).is_some());
            if kept.is_empty() {
                Bound::Hard
            } else {
                Bound::Floors(kept)
            }
        };
        Refusal::leaving(self.quota, self.quota.hard(), left, amount, bound)
    }

    /// The warning for `amount`, if it lands above `warnAt` of the member's cap or of `hard`.
    pub fn near_limit(&self, amount: &ResourceList) -> Option<String> {
        let of_cap = self.near_cap(amount);
        let of_hard = self.near(self.quota.hard(), self.used, amount, "");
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
        self.near(self.cap, self.own, amount, &which)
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
