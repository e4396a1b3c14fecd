//! Whether usage rests on a grant.

use crate::{Grant, GrantPhase, Headroom, Occupancy, Quota, RecordedGrant, ResourceList};

/// The usage of a quota, as far as it is known.
#[derive(Clone)]
pub struct GrantUsage {
    /// What the cached objects use, and the room that is kept for replacement pods.
    pub occupancy: Occupancy,
    /// The limited names that are being counted. The usage of any other is unknown.
    pub counted: ResourceList,
}

impl GrantUsage {
    /// Whether usage is above `limits` in something that a grant raised. `None` if that is unknown.
    ///
    /// Floors that are not used count too. Otherwise a grant would end while its member still had room
    /// that belongs to another.
    pub(super) fn is_above(&self, limits: &Quota, grant: &Grant) -> Option<bool> {
        let committed = self.occupancy.committed_under(limits);
        let mut over = limits.headroom(&committed).overdrawn().only_in(&grant.hard);
        let mut raised = grant.hard.only_in(limits.hard());
        if let (Some(shares), Some(member)) = (limits.shares(), &grant.member) {
            let cap = shares.cap(&member.name).only_in(&member.hard);
            let used = self.occupancy.at_rest(&member.name);
            over.add(&Headroom::new(&cap, &used).overdrawn());
            raised.add(&cap);
        }
        if !over.is_empty() {
            return Some(true);
        }
        (raised.only_in(&self.counted) == raised).then_some(false)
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
