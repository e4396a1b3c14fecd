//! The members of the model's quotas. Each that has a namespace in play is a part of its quota, with
//! a usage of its own and its cap for a limit.

use kquota_evaluators::{Demand, Footprint, Member, MemberHeadroom, Quota, ResourceList};

use super::{QuotaId, QuotaUsage, Quotas};

impl<'a> Quotas<'a> {
    /// The parts of a quota, in the order of their members.
    pub(crate) fn parts_of(&self, whole: &QuotaUsage) -> impl Iterator<Item = &QuotaUsage<'a>> {
        whole.parts.values().map(|id| &self[*id])
    }

    /// The part of a quota that a namespace belongs to, if the quota has shares.
    pub(crate) fn part_for(&self, whole: QuotaId, namespace: &str) -> Option<&QuotaUsage<'a>> {
        let position = self.coverage.position(namespace, whole)?;
        let next = &self[*self.coverage.of(namespace).get(position + 1)?];
        (next.whole == whole).then_some(next)
    }

    /// What members would leave unused of their floors, if each part `used` so much.
    pub(crate) fn idle_floors<'u>(
        &self,
        whole: &QuotaUsage,
        used: impl Fn(QuotaId) -> &'u ResourceList,
    ) -> ResourceList {
        self.with_idle_parts(whole.idle_elsewhere.clone(), whole, whole.quota, used)
    }

    /// The same in another `version` of the quota.
    pub(crate) fn idle_floors_in<'u>(
        &self,
        whole: &QuotaUsage,
        version: &Quota,
        used: impl Fn(QuotaId) -> &'u ResourceList,
    ) -> ResourceList {
        let elsewhere = whole.move_idle(&whole.idle_elsewhere, whole.quota, version);
        self.with_idle_parts(elsewhere, whole, version, used)
    }

    fn with_idle_parts<'u>(
        &self,
        mut idle: ResourceList,
        whole: &QuotaUsage,
        version: &Quota,
        used: impl Fn(QuotaId) -> &'u ResourceList,
    ) -> ResourceList {
        for part in self.parts_of(whole) {
            let floor = part.floor_in(version);
            if !floor.is_empty() {
                idle.add(&floor.beyond(used(part.id)));
            }
        }
        idle
    }

    /// Where a namespace's member would stand, if the quota and each part `used` so much.
    pub(crate) fn headroom_if<'s>(
        &'s self,
        whole: QuotaId,
        namespace: &str,
        used: impl Fn(QuotaId) -> &'s ResourceList,
    ) -> MemberHeadroom<'s> {
        let headroom = MemberHeadroom::of(self[whole].quota, used(whole));
        let Some(QuotaUsage {
            id,
            member: Some(member),
            ..
        }) = self.part_for(whole, namespace)
        else {
            return headroom;
        };
        headroom.for_member(member, used(*id), &self.idle_floors(&self[whole], &used))
    }

    /// Where a namespace's member stands now.
    pub(crate) fn headroom(&self, whole: QuotaId, namespace: &str) -> MemberHeadroom<'_> {
        let headroom = self.headroom_if(whole, namespace, |id| &self[id].used);
        headroom.for_replacement(&self[whole].draining)
    }

    /// What a write asks of each of the namespace's `quotas`. Parts are asked through their quota.
    pub(crate) fn demands<'q>(
        &self,
        quotas: impl Iterator<Item = &'q QuotaUsage<'a>>,
        namespace: &str,
        new: &Footprint,
        old: Option<&Footprint>,
    ) -> Vec<Demand<'a, QuotaId>>
    where
        'a: 'q,
    {
        let wholes = quotas.filter(|usage| usage.member.is_none());
        let demand = |usage: &QuotaUsage<'a>| {
            let part = self.part_for(usage.id, namespace);
            let member = part.and_then(|part| part.member.as_ref());
            let member = member.unwrap_or(Member::unlabelled());
            Demand::new(usage.id, usage.quota, member, new, old, &self.context)
        };
        wholes.filter_map(demand).collect()
    }

    /// A quota's own status counts where it has one, since a tenant may not be allowed to list all
    /// that it counts.
    pub(super) fn take_statuses(&mut self) {
        for usage in self.iter_mut() {
            for (name, amount) in usage
                .used_by_status()
                .into_iter()
                .flat_map(ResourceList::iter)
            {
                usage.used.set(name, amount);
            }
        }
        let elsewhere = |whole: &QuotaUsage| {
            // The namespaces of a quota that changes have all been read.
            let status = whole
                .written
                .filter(|written| !written.is_changed)?
                .status()?;
            let mut idle = status.members.as_ref()?.idle_floors.clone();
            let stored = status.quota.with_record(&status.grants);
            for part in self.parts_of(whole) {
                idle.subtract(&part.floor_in(&stored).beyond(&part.used));
            }
            Some(whole.move_idle(&idle, &stored, whole.quota))
        };
        let idle: Vec<_> = self.iter().map(elsewhere).collect();
        for (usage, idle) in self.iter_mut().zip(idle) {
            if let Some(idle) = idle {
                usage.idle_elsewhere = idle;
            }
        }
    }
}
