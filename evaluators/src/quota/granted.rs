//! A quota with its grants: the limits in force, and what is draining.

use crate::{Grant, GrantPhase, Member, Quota, RecordedGrant, ResourceList};

impl Quota {
    /// The quota with these grants in place of any that it has.
    #[must_use]
    pub fn with_grants<'g>(&self, grants: impl Iterator<Item = (&'g Grant, GrantPhase)>) -> Self {
        self.with_all(grants.map(|(grant, phase)| (grant, phase, None)))
    }

    /// Each grant comes with its phase and its [excess](RecordedGrant::excess).
    fn with_all<'g>(
        &self,
        grants: impl Iterator<Item = (&'g Grant, GrantPhase, Option<&'g ResourceList>)>,
    ) -> Self {
        let own = self.without_grants();
        let mut quota = own.clone();
        for (grant, phase, excess) in grants {
            quota.own.get_or_insert_with(|| own.clone().into());
            match phase {
                GrantPhase::Active => quota.spec.raise(grant),
                phase => quota.draining.add((grant, phase, excess), own.hard()),
            }
        }
        quota
    }

    /// The quota with the grants of a record.
    #[must_use]
    pub fn with_record(&self, record: &[RecordedGrant]) -> Self {
        self.with_all(
            record
                .iter()
                .map(|it| (&it.grant, it.phase, it.excess.as_ref())),
        )
    }

    /// The quota as its spec has it.
    pub fn without_grants(&self) -> &Self {
        self.own.as_deref().unwrap_or(self)
    }

    /// The part of `hard` that grants add.
    pub fn granted(&self) -> ResourceList {
        self.hard().beyond(self.without_grants().hard())
    }

    /// How far replacement pods may pass `hard`, beside the surge, because grants are draining.
    pub fn draining(&self) -> &ResourceList {
        &self.draining.for_replacements
    }

    /// How far a request within its floor may pass `hard`, because grants have ended.
    pub fn ended_grants(&self) -> &ResourceList {
        &self.draining.for_floors
    }

    /// The part of [`Quota::draining`] that only rollouts can fill.
    pub(crate) fn spare_draining(&self) -> &ResourceList {
        &self.draining.spare
    }

    /// Whether a grant to this member is draining.
    pub fn is_draining(&self, member: &Member) -> bool {
        self.draining.members.contains(member)
    }

    /// The most by which a replacement pod may pass `hard`.
    pub fn surge_and_draining(&self) -> ResourceList {
        self.surge().plus(self.draining())
    }
}
