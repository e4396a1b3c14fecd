//! The figures of each object and each quota. Their fields are those of `-o json`.

use kquota_evaluators::{Enforcement, Member, Quantity, ResourceList, ResourceName};
use kquota_workloads::RolloutOutcome;
use serde::Serialize;

use crate::Level;
use crate::finding::{Gap, Place, Position};
use crate::input::Id;
use crate::simulate::{Failure, PodCount};

#[derive(Serialize)]
pub(crate) struct ObjectResult {
    #[serde(skip)]
    pub position: Position,
    #[serde(flatten)]
    pub id: Id,
    #[serde(flatten)]
    pub place: Option<Place>,
    pub allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodCount>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutOutcome>,
    /// Whether its figures rest on a rule.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
    /// Whether it is a hook that does not run this time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skipped: bool,
}

/// Something that the check did not see.
#[derive(Serialize)]
pub(crate) struct Uncounted {
    #[serde(flatten)]
    pub gap: Gap,
    pub message: String,
    /// Whether `--allow-uncounted` accepts it.
    pub allowed: bool,
}

#[derive(Serialize)]
pub(crate) struct QuotaResult {
    #[serde(flatten)]
    pub id: Id,
    #[serde(flatten)]
    pub place: Option<Place>,
    /// Set for a member's part of the quota, whose `hard` is its cap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<Member>,
    pub enforcement: Enforcement,
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    pub floor: ResourceList,
    pub hard: ResourceList,
    /// The part of `hard` that grants add.
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    pub granted: ResourceList,
    /// The usage before the input, with `--previous` or `--live`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<ResourceList>,
    pub used: ResourceList,
    pub needed: Needed,
    pub short: Vec<Shortfall>,
    /// Whether it is in the input, or covers any of it.
    pub applies: bool,
    /// Whether any of its figures rest on a rule.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
    /// How much of `needed.steady` is kept for floors that members do not use.
    #[serde(
        rename = "keptForFloors",
        skip_serializing_if = "ResourceList::is_empty"
    )]
    pub kept_for_floors: ResourceList,
    /// The parts of the members that the input concerns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<QuotaResult>,
}

impl QuotaResult {
    /// The quota, and for a part its member.
    pub(crate) fn subject(&self) -> String {
        match &self.member {
            Some(member) => format!("{}, member {member}", self.id),
            None => self.id.to_string(),
        }
    }
}

/// The smallest `hard` that would do, at each level.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Needed {
    steady: ResourceList,
    rollout: ResourceList,
    autoscaled: ResourceList,
    worst: ResourceList,
}

impl Needed {
    pub(crate) fn at(&self, level: Level) -> &ResourceList {
        match level {
            Level::Steady => &self.steady,
            Level::Rollout => &self.rollout,
            Level::Autoscaled => &self.autoscaled,
            Level::Worst => &self.worst,
        }
    }

    pub(crate) fn at_mut(&mut self, level: Level) -> &mut ResourceList {
        match level {
            Level::Steady => &mut self.steady,
            Level::Rollout => &mut self.rollout,
            Level::Autoscaled => &mut self.autoscaled,
            Level::Worst => &mut self.worst,
        }
    }
}

/// A resource of which the input needs more than a quota has.
#[derive(Serialize)]
pub(crate) struct Shortfall {
    pub resource: ResourceName,
    pub hard: Quantity,
    pub needed: Quantity,
    /// The field to raise, if the quota has shares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The objects that use the most of it.
    pub largest: Vec<Consumer>,
}

#[derive(Serialize)]
pub(crate) struct Consumer {
    #[serde(flatten)]
    pub id: Id,
    pub amount: Quantity,
}

/// What one of the input's Meters charges.
#[derive(Serialize)]
pub(crate) struct MeterResult {
    pub name: String,
    #[serde(flatten)]
    pub place: Option<Place>,
    pub total: Quantity,
    /// The objects that it cannot charge, and then the largest first.
    pub charges: Vec<MeterCharge>,
}

/// What a Meter charges one object, with all that is made for it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MeterCharge {
    #[serde(flatten)]
    pub id: Id,
    pub amount: Quantity,
    /// The terms for the object itself, and for one of each of its pods and claims.
    pub terms: Vec<String>,
    /// What a quota on the Meter would refuse it for leaving out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub must_specify: Vec<String>,
}

impl MeterCharge {
    pub(super) fn none(id: Id) -> Self {
        Self {
            id,
            amount: Quantity::ZERO,
            terms: Vec::new(),
            must_specify: Vec::new(),
        }
    }
}
