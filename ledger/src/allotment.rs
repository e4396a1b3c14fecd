//! Whose room a hold is, in a quota with shares.
//!
//! This is stored beside the hold, where an earlier release drops it when it writes. The hold itself
//! still has all the room, which is then taken to be any member's.

use kquota_evaluators::{Member, Version};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::CachedShares;
use crate::member_amounts::MemberAmounts;
use crate::rules::Rule;

/// One replica's hold, by member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Allotment {
    /// The generation of the quota that the replica had.
    pub generation: i64,
    /// How far the replica's watch of namespaces had got.
    #[schemars(with = "String")]
    pub namespaces_version: Version,
    /// Whether all the room was gained under the floors and the members that the quota had then.
    pub tested: bool,
    /// The hold's amount.
    pub members: MemberAmounts,
    /// The part of it that is overdue.
    #[serde(default, skip_serializing_if = "MemberAmounts::is_empty")]
    pub overdue: MemberAmounts,
    /// The member whose request the hold's want stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub wanting: Option<Member>,
}

/// How far a replica can rely on an allotment.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reliance {
    /// The room was gained under the floors and the members as they are now.
    Tested,
    /// The members are right, but some of the room is from before the last change.
    Untested,
    /// It is from before the last change, so its namespaces may have other members by now.
    Outdated,
}

impl Allotment {
    pub(crate) fn reliance(&self, shares: &CachedShares) -> Reliance {
        // Retest: a replica that has died, or lags, cannot say that its room is from before.
        let is_current = self.generation == shares.generation
            && self.namespaces_version >= shares.relabelled_version;
        if !is_current && Rule::DistrustOutdatedAllotments.applies() {
            Reliance::Outdated
        } else if self.tested {
            Reliance::Tested
        } else {
            Reliance::Untested
        }
    }
}
