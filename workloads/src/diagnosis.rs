//! Why a rollout does not simply fit, and what cures that. `kquota check` and the webhook's warnings
//! both take their answer from here.

use kquota_evaluators::ResourceList;

use crate::RolloutOutcome;

/// How one set of limits holds up a rollout: a quota's `hard`, or a member's cap.
pub struct Obstacle {
    pub(crate) outcome: RolloutOutcome,
    pub(crate) raise_to: ResourceList,
    pub(crate) with_surge: Option<SurgeCure>,
    pub(crate) fits_without_surge: bool,
}

/// A cure that raises the limits no further than the workload needs for good.
pub struct SurgeCure {
    /// What the quota's `spec.surge` would have to be, where it is too small.
    pub surge: ResourceList,
    /// What the limits would have to be as well, where they are too small.
    pub raise_to: ResourceList,
}

/// How a rollout goes under all its limits together. `L` is the caller's name for a set of limits.
pub struct Diagnosis<L> {
    /// The worst outcome under any of the limits.
    pub outcome: RolloutOutcome,
    /// Each set of limits that is in the way, with the values at which no pod would be refused. A
    /// limit that only slows the rollout is among them.
    pub raises: Vec<(L, ResourceList)>,
    /// The limits among those whose quota's `spec.surge` would do in place of some or all of the raise.
    pub surges: Vec<(L, SurgeCure)>,
    fits_without_surge: bool,
}

impl<L: Copy> Diagnosis<L> {
    /// Combines the obstacles of several sets of limits.
    pub fn new(obstacles: impl IntoIterator<Item = (L, Obstacle)>) -> Self {
        let mut diagnosis = Self {
            outcome: RolloutOutcome::Fits,
            raises: Vec::new(),
            surges: Vec::new(),
            fits_without_surge: true,
        };
        for (limits, obstacle) in obstacles {
            diagnosis.outcome = diagnosis.outcome.max(obstacle.outcome);
            diagnosis.fits_without_surge &= obstacle.fits_without_surge;
            diagnosis.raises.push((limits, obstacle.raise_to));
            diagnosis
                .surges
                .extend(obstacle.with_surge.map(|surge| (limits, surge)));
        }
        diagnosis
    }

    /// What the workload's author can do in place of having the limits raised.
    pub fn alternative(&self) -> Option<&'static str> {
        self.fits_without_surge
            .then_some("set maxSurge: 0 and maxUnavailable: 1")
    }
}
