//! The limits that are in force, once a quota's grants are added to its own.

use std::collections::BTreeSet;

use super::{Grant, GrantPhase};
use crate::{Member, Quota, QuotaSpec, ResourceList, Rule};

/// What grants have made of a quota, beside the limits that they raise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Granted {
    /// The quota as its spec has it.
    pub own: Quota,
    /// The `hard` of the grants that are draining. It serves floors and replacement pods.
    pub draining: ResourceList,
    /// The same, with the `hard` of the grants that have only just ended. It serves floors.
    pub ended: ResourceList,
    /// The members of the grants that are draining.
    pub draining_members: BTreeSet<Member>,
}

impl Granted {
    pub(crate) fn none(own: Quota) -> Self {
        Self {
            own,
            draining: ResourceList::default(),
            ended: ResourceList::default(),
            draining_members: BTreeSet::new(),
        }
    }

    /// Adds one grant to the limits in force, which `spec` holds.
    pub(crate) fn add(&mut self, spec: &mut QuotaSpec, grant: &Grant, phase: GrantPhase) {
        // The record may be of an earlier spec. A grant raises only the limits that there are, since a
        // new one would forbid what is free.
        let hard = grant.hard.only_in(&spec.hard);
        match phase {
            GrantPhase::Active => {
                spec.hard.add(&hard);
                if let (Some(shares), Some(member)) = (&mut spec.shares, &grant.member) {
                    let floor = member.floor.only_in(&spec.hard);
                    shares.raise(&member.name, &floor, &member.hard);
                }
            }
            GrantPhase::Draining if Rule::GrantsDrain.applies() => {
                self.draining.add(&hard);
                self.ended.add(&hard);
                self.draining_members.extend(grant.member_name().cloned());
            }
            // An object that was admitted just before the end may be stored only now.
            GrantPhase::Ended if Rule::EndedGrantsLinger.applies() => self.ended.add(&hard),
            _ => {}
        }
    }
}
