//! What each member of a quota uses, as running totals.

use std::collections::HashMap;

use crate::{Member, Quota, ResourceList};

/// The usage of each member of one quota. No question or change costs more with more members.
#[derive(Clone, Debug, Default)]
pub struct MemberUsage {
    /// Only of those that use anything.
    used: HashMap<Member, ResourceList>,
    idle_floors: ResourceList,
}

impl MemberUsage {
    /// While nothing is used.
    pub fn new(quota: &Quota) -> Self {
        let floors = quota.shares().map(|shares| shares.floors().clone());
        Self {
            used: HashMap::new(),
            idle_floors: floors.unwrap_or_default(),
        }
    }

    /// What one member uses. Without shares it is nothing, since the quota's total says it all.
    pub fn of(&self, member: &Member) -> &ResourceList {
        self.used.get(member).unwrap_or(ResourceList::none())
    }

    /// The sum of what members leave unused of their floors.
    pub fn idle_floors(&self) -> &ResourceList {
        &self.idle_floors
    }

    /// The same, if the floors were those of another version of the quota.
    pub(crate) fn idle_floors_under(&self, quota: &Quota) -> ResourceList {
        let mut idle = ResourceList::default();
        if let Some(shares) = quota.shares() {
            for member in shares.named() {
                idle.add(&shares.floor(member).beyond(self.of(member)));
            }
        }
        idle
    }

    /// Takes in a version of the quota that has the same members, and may have other floors.
    pub(crate) fn follow_floors(&mut self, quota: &Quota) {
        self.idle_floors = self.idle_floors_under(quota);
    }

    /// Moves a member's usage by the difference between two charges.
    pub fn adjust(
        &mut self,
        quota: &Quota,
        member: &Member,
        before: &ResourceList,
        after: &ResourceList,
    ) {
        let Some(shares) = quota.shares() else {
            return;
        };
        let floor = shares.floor(member);
        let used = self.used.entry(member.clone()).or_default();
        let idle_before = floor.beyond(used);
        used.add(after);
        used.subtract(before);
        self.idle_floors.add(&floor.beyond(used));
        self.idle_floors.subtract(&idle_before);
        if used.is_empty() {
            self.used.remove(member);
        }
    }
}
