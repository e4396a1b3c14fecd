//! The result of a check. Every output is a rendering of it, and `-o json` is the thing itself.

pub(crate) mod render;

use kquota_evaluators::{Enforcement, Quantity, QuotaName, ResourceList, ResourceName};
use serde::Serialize;

use crate::finding::{Finding, Place};
use crate::input::manifest::Id;
use crate::model::cluster::{Failure, PodCount};
use crate::model::rollout::Outcome;
use crate::options::Level;

/// What a check found.
#[derive(Serialize)]
pub struct Report {
    pub(crate) passed: bool,
    /// The objects that are not policy, in the order given.
    pub(crate) objects: Vec<ObjectReport>,
    pub(crate) quotas: Vec<QuotaReport>,
    pub(crate) findings: Vec<Finding>,
    /// Quotas sized for the input, if they were asked for.
    #[serde(skip)]
    pub(crate) sized: Vec<serde_json::Value>,
}

impl Report {
    /// Whether nothing was refused, and nothing that was asked to fail the run did.
    pub fn passed(&self) -> bool {
        self.passed
    }

    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }
}

#[derive(Serialize)]
pub struct ObjectReport {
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
    pub rollout: Option<Outcome>,
}

#[derive(Serialize)]
pub struct QuotaReport {
    #[serde(flatten)]
    pub name: QuotaName,
    #[serde(flatten)]
    pub place: Option<Place>,
    pub enforcement: Enforcement,
    pub hard: ResourceList,
    /// The usage before the input, with `--previous` or `--live`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<ResourceList>,
    pub used: ResourceList,
    pub needed: Needed,
    pub short: Vec<Shortfall>,
}

/// The smallest `hard` that would do, at each level.
#[derive(Serialize)]
pub struct Needed {
    steady: ResourceList,
    rollout: ResourceList,
    autoscaled: ResourceList,
    worst: ResourceList,
}

impl Needed {
    pub fn flat(steady: ResourceList) -> Self {
        Self { rollout: steady.clone(), autoscaled: steady.clone(), worst: steady.clone(), steady }
    }

    pub fn at(&self, level: Level) -> &ResourceList {
        [&self.steady, &self.rollout, &self.autoscaled, &self.worst][level as usize]
    }

    pub fn at_mut(&mut self, level: Level) -> &mut ResourceList {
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
pub struct Shortfall {
    pub resource: ResourceName,
    pub hard: Quantity,
    pub needed: Quantity,
    /// The objects that use the most of it.
    pub largest: Vec<Consumer>,
}

#[derive(Serialize)]
pub struct Consumer {
    #[serde(flatten)]
    pub id: Id,
    pub amount: Quantity,
}
