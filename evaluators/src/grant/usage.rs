//! Whether usage rests on a grant.

use std::collections::BTreeSet;

use crate::{
    Grant, GrantPhase, Headroom, Occupancy, Quota, RecordedGrant, ResourceList, ResourceName,
};

/// The usage of a quota, as far as it is known.
#[derive(Clone)]
pub struct GrantUsage {
    /// What the cached objects use, and the room that is kept for replacement pods.
    pub occupancy: Occupancy,
    /// The limited names that have been enforced, and are not being counted now.
    pub unknown: BTreeSet<ResourceName>,
}

impl GrantUsage {
    /// Whether usage is above `limits` in something that a grant raised. `None` if that is unknown.
    ///
    /// Floors that are not used count too. Otherwise a grant would end while its member still had room
    /// that belongs to another.
    pub(super) fn is_above(&self, limits: &Quota, grant: &Grant) -> Option<bool> {
        let mut over = self.excess(limits).only_in(&grant.hard);
        if let (Some(shares), Some(member)) = (limits.shares(), &grant.member) {
            let cap = shares.cap(&member.name).only_in(&member.hard);
            let used = self.occupancy.at_rest(&member.name);
            over.add(&Headroom::new(&cap, &used).overdrawn());
        }
        if !over.is_empty() {
            return Some(true);
        }
        self.knows(grant).then_some(false)
    }

    /// By how much usage and unused floors are above the `hard` of `limits`.
    pub(super) fn excess(&self, limits: &Quota) -> ResourceList {
        let committed = self.occupancy.committed_under(limits);
        committed.only_in(limits.hard()).beyond(limits.hard())
    }

    /// Whether all that a grant raises is being counted.
    pub(super) fn knows(&self, grant: &Grant) -> bool {
        let mut names = grant.hard.names().chain(grant.cap().names());
        !names.any(|name| self.unknown.contains(name))
    }

    /// Whether the present usage would be above the limits once this grant of the `record` has ended.
    pub fn rests_on(&self, quota: &Quota, record: &[RecordedGrant], grant: &Grant) -> bool {
        let remaining = record.iter().filter(|entry| {
            entry.phase.is_scheduled() && entry.grant.phase_at(grant.ends()) == GrantPhase::Active
        });
        let limits = quota.with_grants(remaining.map(|entry| (&entry.grant, GrantPhase::Active)));
        self.is_above(&limits, grant) == Some(true)
    }
}
