//! Room, by the member that it is for.

use std::collections::BTreeMap;

use kquota_evaluators::{Member, ResourceList};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Amounts by member. Only members that have some room are listed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct MemberAmounts(
    #[schemars(with = "BTreeMap<String, ResourceList>")] BTreeMap<Member, ResourceList>,
);

impl MemberAmounts {
    /// Whether no member has any room.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The members and their room, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&Member, &ResourceList)> {
        self.0.iter()
    }

    /// One member's room.
    pub fn of(&self, member: &Member) -> &ResourceList {
        self.0.get(member).unwrap_or(ResourceList::none())
    }

    /// Adds to a member's room.
    pub fn add(&mut self, member: &Member, amount: &ResourceList) {
        if !amount.is_empty() {
            self.0.entry(member.clone()).or_default().add(amount);
        }
    }

    /// Takes from a member's room.
    pub fn subtract(&mut self, member: &Member, amount: &ResourceList) {
        let Some(own) = self.0.get_mut(member) else {
            return;
        };
        own.subtract(amount);
        if own.is_empty() {
            self.0.remove(member);
        }
    }

    /// What each member has here beyond what it has in `other`.
    pub fn beyond(&self, other: &Self) -> Self {
        let mut rest = Self::default();
        for (member, amount) in self.iter() {
            rest.add(member, &amount.beyond(other.of(member)));
        }
        rest
    }
}
