//! Why a rollout does not simply fit, and what cures that. `kquota check` and the webhook's warnings
//! both take their answer from here.

use kquota_evaluators::ResourceList;

use crate::RolloutOutcome;

/// How one set of limits holds up a rollout: a quota's `hard`, or a member's cap.
pub struct Obstacle {
    pub(crate) outcome: RolloutOutcome,
    pub(crate) raise_to: ResourceList,
    pub(crate) surge_to: Option<ResourceList>,
    pub(crate) fits_without_surge: bool,
}

/// How a rollout goes under all its limits together. `L` is the caller's name for a set of limits.
pub struct Diagnosis<L> {
    /// The worst outcome under any of the limits.
    pub outcome: RolloutOutcome,
    /// Each set of limits that is in the way, with the values at which no pod would be refused. A
    /// limit that only slows the rollout is among them.
    pub raises: Vec<(L, ResourceList)>,
    /// The limits among those whose quota's `spec.surge` would do in place of a raise, with its values.
    pub surges: Vec<(L, ResourceList)>,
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
                .extend(obstacle.surge_to.map(|surge| (limits, surge)));
        }
        diagnosis
    }

    /// What the workload's author can do in place of having the limits raised.
    pub fn alternative(&self) -> Option<&'static str> {
        self.fits_without_surge
            .then_some("set maxSurge: 0 and maxUnavailable: 1")
    }
}
