//! How fast a controller replaces pods.

/// `maxSurge` or `maxUnavailable`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Portion {
    Pods(u32),
    PercentUp(u32),
    PercentDown(u32),
}

impl Portion {
    pub(crate) fn rounded_down(self) -> Self {
        match self {
            Self::PercentUp(percent) => Self::PercentDown(percent),
            other => other,
        }
    }

    fn of(self, replicas: u64) -> u64 {
        let pods = match self {
            Self::Pods(pods) => pods.into(),
            Self::PercentUp(percent) => replicas.saturating_mul(percent.into()).div_ceil(100),
            Self::PercentDown(percent) => replicas.saturating_mul(percent.into()) / 100,
        };
        pods.min(replicas)
    }
}

/// How a changed template reaches running pods.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Strategy {
    Rolling {
        surge: Portion,
        unavailable: Portion,
    },
    /// New pods must be ready before old ones go, as in a blue-green release. That is all of them,
    /// unless the steps of a canary say otherwise.
    Swap,
    Recreate,
    /// It does not: only new pods get it.
    Never,
}

/// How far a rollout may stray from its number of replicas, in pods. Neither is more than that
/// number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pace {
    pub surge: u64,
    pub unavailable: u64,
}

impl Pace {
    /// One pod at a time, and the old one goes first.
    pub(crate) const WITHOUT_SURGE: Self = Self {
        surge: 0,
        unavailable: 1,
    };
}

impl Strategy {
    pub(crate) fn pace(self, replicas: u64) -> Pace {
        let (surge, unavailable) = match self {
            Self::Rolling { surge, unavailable } => (surge, unavailable),
            Self::Swap => (Portion::PercentUp(100), Portion::Pods(0)),
            Self::Recreate | Self::Never => (Portion::Pods(0), Portion::PercentUp(100)),
        };
        match (surge.of(replicas), unavailable.of(replicas)) {
            // Nothing could ever happen, so the controller lets one pod go.
            (0, 0) => Pace {
                surge: 0,
                unavailable: replicas.min(1),
            },
            (surge, unavailable) => Pace { surge, unavailable },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Portion::{PercentDown, PercentUp, Pods};
    use super::*;

    #[test]
    fn surge_rounds_up_unavailable_rounds_down_and_one_pod_may_always_move() {
        let cases = [
            (PercentUp(25), PercentDown(25), 3, (1, 0)),
            (PercentUp(25), PercentDown(25), 10, (3, 2)),
            (Pods(0), PercentDown(25), 3, (0, 1)),
            (Pods(9), Pods(9), 2, (2, 2)),
            (Pods(0), Pods(0), 0, (0, 0)),
        ];
        for (surge, unavailable, replicas, want) in cases {
            let pace = Strategy::Rolling { surge, unavailable }.pace(replicas);
            assert_eq!(
                (pace.surge, pace.unavailable),
                want,
                "{surge:?} and {unavailable:?} of {replicas}"
            );
        }
    }
}
