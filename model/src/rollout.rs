//! Whether one workload's rollout gets through the room that the others leave.
//!
//! New pods become ready and old ones stop at once. Usage is then linear in the number of pods
//! replaced, between a few corners, so only the corners are tried and the number of replicas costs
//! nothing.

use kquota_evaluators::{Quantity, ResourceList, Room};
use serde::Serialize;

use crate::Workload;
use crate::strategy::{Pace, Strategy};

/// How a rollout goes. Worse outcomes are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RolloutOutcome {
    /// No pod is refused.
    Fits,
    /// It finishes, but pods are refused on the way, and the controller backs off for minutes.
    Slow,
    /// No old pod may go, and the next new one does not fit.
    Stuck,
}

/// One workload's rollout within one quota.
#[derive(Clone, Debug)]
pub(crate) struct Rollout {
    replicas: u64,
    pace: Pace,
    /// Whether a new pod starts while the one that it replaces is still shutting down.
    overlaps_shutdown: bool,
    /// Whether no old pod goes until all the new ones run.
    swaps: bool,
    /// The quota's share of an old pod, and of a new one.
    old_pod: ResourceList,
    new_pod: ResourceList,
    /// How many old pods run when it starts, and how many new ones.
    old_at_start: u64,
    new_at_start: u64,
}

impl Rollout {
    /// The replacement of all of a workload's `replicas`, given the quota's share of one old pod
    /// and one new.
    pub(crate) fn new(
        workload: &Workload,
        replicas: u64,
        old_pod: ResourceList,
        new_pod: ResourceList,
    ) -> Self {
        let pace = workload.strategy.pace(replicas);
        // A StatefulSet reuses the pod's name, and Recreate and a DaemonSet without surge wait for
        // the old pod to go.
        let overlaps_shutdown = workload.is_rolling_deployment() || pace.surge > 0;
        Self {
            replicas,
            pace,
            overlaps_shutdown,
            swaps: matches!(workload.strategy, Strategy::Swap),
            old_pod,
            new_pod,
            old_at_start: replicas,
            new_at_start: 0,
        }
    }

    /// The same rollout, from a workload that has so many old and new pods.
    #[must_use]
    pub(crate) fn starting_with(self, old_pods: u64, new_pods: u64) -> Self {
        Self {
            old_at_start: old_pods,
            new_at_start: new_pods,
            ..self
        }
    }

    /// What the pods use when it starts, once any that the workload has too many of have gone.
    pub(crate) fn usage_at_start(&self) -> ResourceList {
        let old_pods = self
            .replicas
            .saturating_sub(self.new_at_start)
            .min(self.old_at_start);
        let mut usage = self.old_pod.times(old_pods);
        usage.add(&self.new_pod.times(self.new_at_start));
        usage
    }

    /// What old pods can use while they shut down beside their replacements, if there are so many
    /// `replicas`.
    pub(crate) fn shutting_down(&self, replicas: u64) -> ResourceList {
        if !self.overlaps_shutdown {
            return self.new_pod.map(|_, _| Quantity::ZERO);
        }
        self.new_pod
            .map(|name, _| self.old_pod.amount(name).times(replicas))
    }

    /// The least room in which no pod is refused.
    pub(crate) fn peak(&self) -> ResourceList {
        let Pace { surge, unavailable } = self.pace;
        // If new pods are the larger, the peak is at the end, when the last of the old ones still
        // run.
        let mut peak = self.usage(surge, self.replicas);

        // If old pods are the larger, it is right after the first step.
        let first_step = if surge > 0 { surge } else { unavailable };
        let new_pods = self.replicas.min(self.new_at_start + first_step);
        let old_pods = self.replicas + surge - new_pods;
        peak.raise_to(&self.usage(old_pods, new_pods));
        peak
    }

    /// `room` is what the quota has for this workload's pods.
    pub(crate) fn outcome(&self, room: Room) -> RolloutOutcome {
        if self.replicas == 0 {
            RolloutOutcome::Fits
        } else if self.gets_stuck(room, self.pace.unavailable) {
            RolloutOutcome::Stuck
        } else if room.fits(&self.peak()) {
            RolloutOutcome::Fits
        } else {
            RolloutOutcome::Slow
        }
    }

    /// Whether it allows no pod to be unavailable, and would finish if it allowed one.
    pub(crate) fn would_finish_with_one_unavailable(&self, room: Room) -> bool {
        self.pace.unavailable == 0 && !self.gets_stuck(room, 1)
    }

    /// Whether, at some point, the next new pod does not fit beside the old ones that must stay.
    fn gets_stuck(&self, room: Room, unavailable: u64) -> bool {
        let Some(last) = self.replicas.checked_sub(1) else {
            return false;
        };
        if self.swaps {
            return !room.fits(&self.usage(self.old_at_start.min(self.replicas), self.replicas));
        }
        let must_be_ready = self.replicas - unavailable;
        // If the replica count rises too, the controller first scales the old pods up as far as
        // they fit.
        let most_old_pods = room
            .times(&self.old_pod)
            .max(self.old_at_start)
            .min(self.replicas);

        let is_blocked = |new_pods: u64| {
            let old_pods = must_be_ready.saturating_sub(new_pods).min(most_old_pods);
            !room.fits(&self.usage(old_pods, new_pods + 1))
        };
        // The corners: the first new pod, the one that lets the first old pod go, and the last.
        let first_old_pod_goes = must_be_ready.saturating_sub(most_old_pods);
        let corners = [0, first_old_pod_goes, last];
        corners
            .into_iter()
            .any(|new_pods| is_blocked(new_pods.max(self.new_at_start).min(last)))
    }

    /// What so many old and new pods use, of the resources for which a new pod can be refused.
    fn usage(&self, old_pods: u64, new_pods: u64) -> ResourceList {
        self.new_pod
            .map(|name, each| each.times(new_pods) + self.old_pod.amount(name).times(old_pods))
    }
}

#[cfg(test)]
mod tests {
    use super::RolloutOutcome::{Fits, Slow, Stuck};
    use super::*;

    fn cpu(cores: u64) -> ResourceList {
        serde_json::from_value(serde_json::json!({"cpu": cores.to_string()})).unwrap()
    }

    fn rollout(replicas: u64, (surge, unavailable): (u64, u64), (old, new): (u64, u64)) -> Rollout {
        Rollout {
            replicas,
            pace: Pace { surge, unavailable },
            overlaps_shutdown: true,
            swaps: false,
            old_pod: cpu(old),
            new_pod: cpu(new),
            old_at_start: replicas,
            new_at_start: 0,
        }
    }

    fn outcome(rollout: &Rollout, cores: u64) -> RolloutOutcome {
        rollout.outcome(Room::new(&cpu(cores), &ResourceList::default()))
    }

    /// What a Deployment's controller does, one pod at a time.
    fn step_by_step(
        replicas: u64,
        (surge, unavailable): (u64, u64),
        (old, new): (u64, u64),
        cores: u64,
    ) -> bool {
        let mut old_pods = replicas;
        let mut new_pods = 0;
        while new_pods < replicas {
            let may_add = old_pods + new_pods < replicas + surge
                && old_pods * old + (new_pods + 1) * new <= cores;
            if may_add {
                new_pods += 1;
            } else if old_pods > 0 && old_pods + new_pods > replicas - unavailable {
                old_pods -= 1;
            } else {
                return false;
            }
        }
        true
    }

    #[test]
    fn a_rollout_fits_with_room_for_its_surge_and_is_stuck_if_no_pod_can_move() {
        let cases = [
            (rollout(3, (1, 0), (1, 1)), 4, Fits),
            (rollout(3, (1, 0), (1, 1)), 3, Stuck),
            (rollout(4, (1, 1), (1, 1)), 4, Slow),
            (rollout(3, (0, 3), (1, 2)), 6, Fits),
            (rollout(3, (1, 0), (4, 1)), 13, Fits),
            (rollout(3, (1, 0), (4, 1)), 12, Stuck),
            (rollout(3, (1, 0), (4, 1)).starting_with(2, 1), 10, Fits),
            (rollout(0, (0, 0), (1, 1)), 0, Fits),
            (rollout(1 << 31, (1 << 29, 0), (1, 1)), (1 << 31) + 1, Slow),
        ];
        for (rollout, cores, want) in cases {
            assert_eq!(
                outcome(&rollout, cores),
                want,
                "{rollout:?} in {cores} cores"
            );
        }
    }

    #[test]
    fn the_corners_find_every_rollout_that_a_controller_cannot_finish() {
        let mut rng = fastrand::Rng::with_seed(11);
        let mut stuck = 0;
        for _ in 0..5_000 {
            let replicas = rng.u64(1..9);
            let surge = rng.u64(0..=replicas);
            let pace = (surge, rng.u64(u64::from(surge == 0)..=replicas.min(2)));
            let sizes = (rng.u64(1..5), rng.u64(1..5));
            let cores = replicas * sizes.0 + rng.u64(0..12);
            let is_stuck = outcome(&rollout(replicas, pace, sizes), cores) == Stuck;
            assert_eq!(
                is_stuck,
                !step_by_step(replicas, pace, sizes, cores),
                "{replicas} {pace:?} {sizes:?} {cores}"
            );
            stuck += usize::from(is_stuck);
        }
        assert!((500..4_500).contains(&stuck), "{stuck}");
    }

    #[test]
    fn one_unavailable_pod_is_advised_only_where_it_would_help() {
        let cases = [
            ((1, 0), (1, 1), true),
            ((1, 0), (1, 2), false),
            ((1, 1), (1, 1), false),
        ];
        for (pace, sizes, want) in cases {
            let hard = cpu(3);
            let taken = ResourceList::default();
            let advised =
                rollout(3, pace, sizes).would_finish_with_one_unavailable(Room::new(&hard, &taken));
            assert_eq!(advised, want, "{pace:?} {sizes:?}");
        }
    }
}
