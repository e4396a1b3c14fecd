//! Whether one workload's rollout gets through the room that the others leave.
//!
//! New pods become ready and old ones stop at once. Usage is then linear in the number of pods replaced, between a
//! few corners, so only the corners are tried and the number of replicas costs nothing.

use kquota_evaluators::{Quantity, ResourceList};
use serde::Serialize;

/// `maxSurge` or `maxUnavailable`.
#[derive(Clone, Copy)]
pub enum Portion {
    Pods(u32),
    PercentUp(u32),
    PercentDown(u32),
}

impl Portion {
    pub fn rounded_down(self) -> Self {
        if let Self::PercentUp(percent) = self { Self::PercentDown(percent) } else { self }
    }

    fn of(self, replicas: u64) -> u64 {
        replicas.min(match self {
            Self::Pods(pods) => pods.into(),
            Self::PercentUp(percent) => replicas.saturating_mul(percent.into()).div_ceil(100),
            Self::PercentDown(percent) => replicas.saturating_mul(percent.into()) / 100,
        })
    }
}

/// How a changed template reaches running pods.
#[derive(Clone, Copy)]
pub enum Strategy {
    Rolling {
        surge: Portion,
        unavailable: Portion,
    },
    Recreate,
    /// It does not: only new pods get it.
    Never,
}

impl Strategy {
    /// The surge and the pods that may be unavailable. If both round to nothing, the controller lets one pod go.
    pub fn pace(self, replicas: u64) -> (u64, u64) {
        match self {
            Self::Rolling { surge, unavailable } => match (surge.of(replicas), unavailable.of(replicas)) {
                (0, 0) => (0, replicas.min(1)),
                pace => pace,
            },
            Self::Recreate | Self::Never => (0, replicas),
        }
    }
}

/// How a rollout goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Fits,
    /// It finishes, but pods are refused on the way, and the controller backs off for minutes.
    Slow,
    /// No old pod may go, and the next new one does not fit.
    Stuck,
}

/// One workload's rollout within one quota.
#[derive(Clone)]
pub struct Rollout {
    pub replicas: u64,
    /// The old pods that run before it starts.
    pub running: u64,
    /// The new pods that run by then.
    pub updated: u64,
    pub surge: u64,
    pub unavailable: u64,
    /// The quota's share of an old pod, and of a new one.
    pub old: ResourceList,
    pub new: ResourceList,
}

impl Rollout {
    /// What so many old and new pods use, of the resources for which a new pod can be refused.
    fn usage(&self, old: u64, new: u64) -> ResourceList {
        self.new.map(|name, each| each.times(new) + self.old.amount(name).times(old))
    }

    /// The least room in which no pod is refused.
    pub fn peak(&self) -> ResourceList {
        let (replicas, step) = (self.replicas, if self.surge > 0 { self.surge } else { self.unavailable });
        let first = replicas.min(self.updated + step);
        let mut peak = self.usage(self.surge, replicas);
        peak.raise_to(&self.usage(replicas + self.surge - first, first));
        peak
    }

    /// `room` is what the quota has for this workload's pods.
    pub fn outcome(&self, room: &ResourceList) -> Outcome {
        let Some(last) = self.replicas.checked_sub(1) else { return Outcome::Fits };
        // If the replica count rises too, the controller first scales the old pods up as far as they fit.
        let fitting = self.old.iter().map(|(name, each)| room.get(name).unwrap_or(Quantity::ZERO).holds(each)).min();
        let at_start = fitting.unwrap_or(u64::MAX).max(self.running).min(self.replicas);
        let must_stay = self.replicas - self.unavailable;
        let blocked = |ready: u64| !room.covers(&self.usage(must_stay.saturating_sub(ready).min(at_start), ready + 1));
        if [0, must_stay.saturating_sub(at_start).min(last), last]
            .into_iter()
            .any(|ready| blocked(ready.max(self.updated).min(last)))
        {
            Outcome::Stuck
        } else if room.covers(&self.peak()) {
            Outcome::Fits
        } else {
            Outcome::Slow
        }
    }
}
