//! The teams of a quota, and how near each is to its limit.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use kquota_api::{MemberStatus, WorkloadAmount};
use kquota_evaluators::{Quantity, ResourceList, ResourceName};

use super::report::QuotaReport;

/// A member of a quota, or all of a quota without shares.
pub(super) struct Team<'a> {
    pub quota: &'a QuotaReport,
    /// `None` without shares.
    pub member: Option<&'a str>,
    pub floor: &'a ResourceList,
    /// Without shares, the quota's `hard`.
    pub cap: &'a ResourceList,
    pub used: &'a ResourceList,
    pub available: ResourceList,
}

impl<'a> Team<'a> {
    /// Those that status lists, in its order.
    pub(super) fn all_of(quota: &'a QuotaReport) -> Vec<Self> {
        if quota.member_count.is_none() && quota.members.is_empty() {
            return vec![Self::whole(quota)];
        }
        let team = |member: &'a MemberStatus| Self {
            quota,
            member: Some(&member.name),
            floor: &member.floor,
            cap: &member.hard,
            used: &member.used,
            available: member.available.clone(),
        };
        quota.members.iter().map(team).collect()
    }

    /// All of a quota, with or without shares.
    pub(super) fn whole(quota: &'a QuotaReport) -> Self {
        let free = quota.hard.beyond(&quota.used.plus(&quota.kept));
        Self {
            quota,
            member: None,
            floor: ResourceList::none(),
            cap: &quota.hard,
            used: &quota.used,
            available: quota
                .used
                .only_in(&quota.hard)
                .map(|name, _| free.amount(name)),
        }
    }

    /// The teams of all these quotas, by their fullest resource.
    pub(super) fn fullest_first(quotas: impl IntoIterator<Item = &'a QuotaReport>) -> Vec<Self> {
        let mut teams: Vec<_> = quotas.into_iter().flat_map(Self::all_of).collect();
        teams.sort_by_cached_key(|team| {
            let fullest = team.fullest().map(|(_, percent)| percent);
            Reverse((fullest, team.waiting().count()))
        });
        teams
    }

    pub(super) fn resources(&self) -> BTreeSet<&'a ResourceName> {
        let lists = [self.floor, self.cap, self.used];
        lists.into_iter().flat_map(ResourceList::names).collect()
    }

    /// What it leaves unused of its floor. `None` if it has no floor, or its usage is not known.
    pub(super) fn idle(&self, name: &ResourceName) -> Option<Quantity> {
        let unused = self.floor.get(name)? - self.used.get(name)?;
        Some(unused.max(Quantity::ZERO))
    }

    /// The most that it could use now, which others' usage and floors may hold below its cap.
    pub(super) fn limit(&self, name: &ResourceName) -> Option<Quantity> {
        let reach = self.used.get(name)? + self.available.get(name)?;
        // Usage can be above these, and then nothing is available.
        let ceilings = [self.cap.get(name), self.quota.hard.get(name)];
        ceilings.into_iter().flatten().chain([reach]).min()
    }

    /// How much of its [limit](Self::limit) it uses.
    pub(super) fn percent(&self, name: &ResourceName) -> Option<u64> {
        let used = self.used.get(name)?;
        let limit = self.limit(name)?;
        // A team that has nothing of a resource, and can get nothing, is full only if it needs some.
        if limit.is_zero()
            && self
                .waiting()
                .any(|it| it.amount.amount(name).is_positive())
        {
            return Some(100);
        }
        Some(percent(used, limit))
    }

    pub(super) fn fullest(&self) -> Option<(&'a ResourceName, u64)> {
        let resources = self.resources().into_iter();
        let percents = resources.filter_map(|name| Some((name, self.percent(name)?)));
        percents.min_by_key(|(_, percent)| Reverse(*percent))
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = &'a WorkloadAmount> + use<'a> {
        let member = self.member;
        let all = self.quota.waiting.iter();
        all.filter(move |it| it.member.as_deref() == member)
    }
}

/// Rounded down, so that 100 means full. Any usage fills a limit of zero.
pub(super) fn percent(used: Quantity, limit: Quantity) -> u64 {
    match (used.is_positive(), limit.is_positive()) {
        (false, _) => 0,
        (true, false) => 100,
        (true, true) => used.times(100).holds(limit),
    }
}
