//! A grant, and its entry in the record that its quota's status has.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Member, ResourceList, Uid};

/// What a QuotaGrant adds to its quota, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// The name of the QuotaGrant.
    pub name: String,
    /// What it adds to the quota's hard.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub hard: ResourceList,
    /// What it adds for one member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<MemberGrant>,
    /// When it begins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,
    /// When it ends.
    pub not_after: Time,
}

/// What a grant adds for one member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MemberGrant {
    /// The member.
    #[schemars(with = "String")]
    pub name: Member,
    /// What is added to its floor.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub floor: ResourceList,
    /// What is added to its cap.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub hard: ResourceList,
}

/// Where a grant is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(
    missing_docs,
    reason = "a comment on a variant would change the schema of the CRD"
)]
pub enum GrantPhase {
    Pending,
    Active,
    Draining,
    Ended,
    Invalid,
}

impl GrantPhase {
    /// Whether the grant is in force, or will be.
    pub fn is_scheduled(self) -> bool {
        matches!(self, Self::Pending | Self::Active)
    }
}

impl fmt::Display for GrantPhase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Grant {
    /// When it begins. A grant without `notBefore` has always begun.
    pub fn begins(&self) -> Timestamp {
        self.not_before.as_ref().map_or(Timestamp::MIN, |it| it.0)
    }

    /// The first instant at which it is no longer in force.
    pub fn ends(&self) -> Timestamp {
        self.not_after.0
    }

    /// Its phase by its times alone.
    pub fn phase_at(&self, time: Timestamp) -> GrantPhase {
        if time >= self.ends() {
            GrantPhase::Ended
        } else if time >= self.begins() {
            GrantPhase::Active
        } else {
            GrantPhase::Pending
        }
    }

    /// What it adds to its member's floor.
    pub fn floor(&self) -> &ResourceList {
        let member = self.member.as_ref();
        member.map_or(ResourceList::none(), |member| &member.floor)
    }

    /// What it adds to its member's cap.
    pub fn cap(&self) -> &ResourceList {
        let member = self.member.as_ref();
        member.map_or(ResourceList::none(), |member| &member.hard)
    }

    /// The member that it is for, if it is for one.
    pub fn member_name(&self) -> Option<&Member> {
        self.member.as_ref().map(|member| &member.name)
    }

    /// What it adds, such as `pods=4 to hard, pods=4 to the cap of member web`.
    pub fn additions(&self) -> String {
        let mut parts = Vec::new();
        if !self.hard.is_empty() {
            parts.push(format!("{} to hard", self.hard));
        }
        for (limit, amount) in [("floor", self.floor()), ("cap", self.cap())] {
            if let Some(member) = self.member_name()
                && !amount.is_empty()
            {
                parts.push(format!("{amount} to the {limit} of member {member}"));
            }
        }
        parts.join(", ")
    }
}

/// One grant in a quota's record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedGrant {
    /// What it adds, and when.
    #[serde(flatten)]
    pub grant: Grant,
    /// The UID of the QuotaGrant.
    #[schemars(with = "String")]
    pub uid: Uid,
    /// The generation of the QuotaGrant that this is from.
    pub generation: i64,
    /// Pending, Active or Draining. For a minute after that it is listed as Ended.
    pub phase: GrantPhase,
    /// When that phase began.
    pub since: Time,
    /// Once it has drained for a minute: how much of its hard the floors still need. That never rises.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excess: Option<ResourceList>,
}

impl RecordedGrant {
    /// The entry as one member may see it, if it bears on that member. It names no other member.
    pub fn for_member(&self, member: &Member) -> Option<Self> {
        let mut entry = self.clone();
        if let Some(other) = &mut entry.grant.member
            && other.name != *member
        {
            entry.grant.name = Member::other().to_string();
            other.name = Member::other();
            other.hard = ResourceList::default();
            if other.floor.is_empty() && entry.grant.hard.is_empty() {
                return None;
            }
        }
        Some(entry)
    }
}
