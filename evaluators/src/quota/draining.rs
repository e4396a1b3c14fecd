//! What is left of a quota's grants that are over.

use std::collections::BTreeSet;

use crate::{Grant, GrantPhase, Member, ResourceList, Rule};

/// The room that serves floors and replacement pods, and no growth.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Draining {
    /// The `hard` of the grants that are draining.
    pub for_replacements: ResourceList,
    /// The part of that which usage and floors may still fill, with that of the grants which have
    /// only just ended.
    pub for_floors: ResourceList,
    /// The rest of `for_replacements`. Only rollouts can fill it.
    pub spare: ResourceList,
    /// The members of the grants that are draining.
    pub members: BTreeSet<Member>,
}

impl Draining {
    /// Takes in a grant that is not in force, to a quota with this `hard`.
    pub(super) fn add(
        &mut self,
        (grant, phase, excess): (&Grant, GrantPhase, Option<&ResourceList>),
        hard: &ResourceList,
    ) {
        let amount = grant.hard.only_in(hard);
        let excess = amount.within(excess.unwrap_or(&amount));
        match phase {
            GrantPhase::Draining if Rule::GrantsDrain.applies() => {
                self.for_replacements.add(&amount);
                self.for_floors.add(&excess);
                self.spare.add(&amount.beyond(&excess));
                self.members.extend(grant.member_name().cloned());
            }
            // An object that was admitted just before the end may be stored only now.
            GrantPhase::Ended if Rule::EndedGrantsLinger.applies() => self.for_floors.add(&excess),
            _ => {}
        }
    }
}
