//! Whether one workload's rollout gets through the room that the others leave.
//!
//! New pods become ready and old ones stop at once. Usage is then linear in the number of pods
//! replaced, between a few corners, so only the corners are tried and the number of replicas costs
//! nothing.

use kquota_evaluators::{Headroom, Quantity, ResourceList};
use serde::Serialize;

use crate::canary::Stage;
use crate::old_pods::OldPods;
use crate::strategy::{Pace, Strategy};
use crate::{Controller, Workload};

/// How a rollout goes. Worse outcomes are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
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
    /// Whether it goes from one of its `stages` straight to the next, whatever its pace.
    swaps: bool,
    stages: Vec<Stage>,
    /// Whether the controller scales the old pods up if the number of replicas rises, as a
    /// Deployment's does. A StatefulSet and a DaemonSet make the missing pods from the new
    /// template, and replace none until they have them all.
    scales_old_pods: bool,
    old_pods: OldPods,
    /// What further old pods use, which go as soon as none is missing.
    stranded: ResourceList,
    /// The quota's share of a new pod.
    new_pod: ResourceList,
    /// How many new pods run when it starts.
    new_at_start: u64,
}

impl Rollout {
    /// The replacement of `old_pods` by so many `replicas`, of which `new_at_start` run already.
    pub(crate) fn new(
        workload: &Workload,
        replicas: u64,
        old_pods: OldPods,
        new_pod: ResourceList,
        new_at_start: u64,
    ) -> Self {
        let pace = workload.strategy.pace(replicas);
        // A StatefulSet reuses the pod's name, and Recreate and a DaemonSet without surge wait for
        // the old pod to go.
        let overlaps_shutdown = workload.is_rolling_deployment() || pace.surge > 0;
        let swaps = matches!(workload.strategy, Strategy::Swap);
        let stages = if swaps {
            workload.canary().routed_stages(replicas)
        } else {
            workload.canary().stages_by_ratio(replicas, pace.surge > 0)
        };
        Self {
            replicas,
            pace,
            overlaps_shutdown,
            swaps,
            stages,
            scales_old_pods: !matches!(
                workload.controller(),
                Controller::StatefulSet | Controller::DaemonSet
            ),
            old_pods,
            stranded: ResourceList::default(),
            new_pod,
            new_at_start,
        }
    }

    /// The same, where pods that nothing replaces use so much until no pod is missing.
    pub(crate) fn beside(self, stranded: ResourceList) -> Self {
        Self { stranded, ..self }
    }

    /// What the pods use when it starts, once any that the workload has too many of have gone.
    pub(crate) fn usage_at_start(&self) -> ResourceList {
        let wanted_old = self.replicas.saturating_sub(self.new_at_start);
        let mut usage = self.old_pods.usage(wanted_old.min(self.old_pods.count()));
        usage.add(&self.new_pod.times(self.new_at_start));
        usage
    }

    /// What old pods can use while they shut down beside their replacements, if there are so many
    /// `replicas`.
    pub(crate) fn shutting_down(&self, replicas: u64) -> ResourceList {
        if !self.overlaps_shutdown {
            return self.new_pod.map(|_, _| Quantity::ZERO);
        }
        self.usage(replicas, 0)
    }

    /// The least room in which no pod is refused.
    pub(crate) fn peak(&self) -> ResourceList {
        let mut peak = if self.swaps {
            ResourceList::default()
        } else {
            self.peak_at_its_pace()
        };
        for stage in &self.stages {
            peak.raise_to(&self.usage(stage.old, stage.new));
        }
        peak
    }

    fn peak_at_its_pace(&self) -> ResourceList {
        let Pace { surge, unavailable } = self.pace;
        let most_pods = self.replicas + surge;
        let beside_old_pods = |new_pods: u64| {
            let mut old_pods = most_pods - new_pods;
            if !self.scales_old_pods {
                old_pods = old_pods.min(self.old_pods.count());
            }
            self.usage(old_pods, new_pods)
        };
        // If new pods are the larger, the peak is at the end, when the last of the old ones still
        // run.
        let mut peak = beside_old_pods(self.replicas);

        // If old pods are the larger, it is right after the first step, or where their size
        // changes.
        let first_step = if surge > 0 { surge } else { unavailable };
        let fewest = self.replicas.min(self.new_at_start + first_step);
        peak.raise_to(&beside_old_pods(fewest));
        for old_pods in self.old_pods.corners() {
            let new_pods = most_pods.saturating_sub(old_pods);
            peak.raise_to(&beside_old_pods(new_pods.clamp(fewest, self.replicas)));
        }
        if let Some(filled) = self.usage_once_filled() {
            peak.raise_to(&filled);
        }
        peak
    }

    /// How many pods it lacks at the start.
    fn missing(&self) -> u64 {
        let present = self.old_pods.count() + self.new_at_start;
        self.replicas.saturating_sub(present)
    }

    /// What must fit before any old pod goes, if the controller first makes the missing pods anew.
    fn usage_once_filled(&self) -> Option<ResourceList> {
        if self.scales_old_pods || self.missing() == 0 {
            return None;
        }
        let usage = self.usage(self.old_pods.count(), self.new_at_start + self.missing());
        Some(usage.map(|name, amount| amount + self.stranded.amount(name)))
    }

    /// What must fit without a quota's surge, for its new pods to be replacements: the workload at its
    /// new size, and all its pods before any goes.
    pub(crate) fn usage_outside_surge(&self) -> ResourceList {
        let old = self.old_pods.count();
        let missing = self.missing();
        let mut usage = self.usage(0, self.replicas);
        if missing > 0 {
            usage.raise_to(&self.usage(old, self.new_at_start + missing));
        }
        if missing > 0 && self.scales_old_pods {
            usage.raise_to(&self.usage(old + missing, self.new_at_start));
        }
        usage
    }

    /// `room` is what the quota has for this workload's pods.
    pub(crate) fn outcome(&self, room: Headroom) -> RolloutOutcome {
        if self.replicas == 0 {
            RolloutOutcome::Fits
        } else if self.gets_stuck(room) {
            RolloutOutcome::Stuck
        } else if room.fits(&self.peak()) {
            RolloutOutcome::Fits
        } else {
            RolloutOutcome::Slow
        }
    }

    /// Whether it surges, and would fit if it replaced one pod at a time.
    ///
    /// Allowing an unavailable pod is not enough. The controller would still ask for its surge, be
    /// refused, and back off for so long that the workload stays a pod short for many minutes.
    pub(crate) fn would_fit_without_surge(&self, room: Headroom) -> bool {
        if self.swaps || self.pace.surge == 0 {
            return false;
        }
        let one_at_a_time = Self {
            pace: Pace::WITHOUT_SURGE,
            // Without a surge, no step of a canary has more pods than the replicas.
            stages: Vec::new(),
            ..self.clone()
        };
        one_at_a_time.outcome(room) == RolloutOutcome::Fits
    }

    /// Whether, at some point, the next new pod does not fit beside the old ones that must stay.
    fn gets_stuck(&self, room: Headroom) -> bool {
        let Some(last) = self.replicas.checked_sub(1) else {
            return false;
        };
        let old_at_start = self.old_pods.count().min(self.replicas);
        let fits = |stage: &Stage| room.fits(&self.usage(stage.old.min(old_at_start), stage.new));
        if !self.stages.iter().all(fits) {
            return true;
        }
        if self.swaps {
            return false;
        }
        if self
            .usage_once_filled()
            .is_some_and(|filled| !room.fits(&filled))
        {
            return true;
        }
        let mut most_old_pods = old_at_start;
        if self.scales_old_pods {
            most_old_pods += self.missing().min(self.further_old_pods(room));
        }

        let must_be_ready = self.replicas - self.pace.unavailable;
        let is_blocked = |new_pods: u64| {
            let old_pods = must_be_ready.saturating_sub(new_pods).min(most_old_pods);
            !room.fits(&self.usage(old_pods, new_pods + 1))
        };
        // The corners: the first new pod, the last, and those that let the first old pod of each
        // size go.
        let old_corners = self.old_pods.corners().chain([most_old_pods]);
        let first_to_go = old_corners.map(|old_pods| must_be_ready.saturating_sub(old_pods));
        let mut corners = [0, last].into_iter().chain(first_to_go);
        corners.any(|new_pods| is_blocked(new_pods.max(self.new_at_start).min(last)))
    }

    /// How many more old pods fit beside all that run at the start.
    fn further_old_pods(&self, room: Headroom) -> u64 {
        let left = room.all_left();
        Headroom::new(&left, &self.usage_at_start()).times(self.old_pods.further())
    }

    /// What so many old and new pods use, of the resources for which a new pod can be refused.
    fn usage(&self, old_pods: u64, new_pods: u64) -> ResourceList {
        let old = self.old_pods.usage(old_pods);
        self.new_pod
            .map(|name, each| each.times(new_pods) + old.amount(name))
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
            stages: Vec::new(),
            scales_old_pods: true,
            old_pods: OldPods::alike(cpu(old), replicas),
            stranded: ResourceList::default(),
            new_pod: cpu(new),
            new_at_start: 0,
        }
    }

    impl Rollout {
        /// From old pods of these sizes, the last to go first.
        fn starting_with(mut self, old_sizes: &[u64], new_pods: u64) -> Self {
            self.old_pods = OldPods::default();
            for size in old_sizes {
                self.old_pods.push(cpu(*size), 1);
            }
            self.new_at_start = new_pods;
            self
        }

        fn without_scaling_old_pods(mut self) -> Self {
            self.scales_old_pods = false;
            self
        }
    }

    fn outcome(rollout: &Rollout, cores: u64) -> RolloutOutcome {
        rollout.outcome(Headroom::new(&cpu(cores), &ResourceList::default()))
    }

    /// What a Deployment's controller does, one pod at a time.
    fn step_by_step(
        replicas: u64,
        (surge, unavailable): (u64, u64),
        (old_sizes, new): (&[u64], u64),
        cores: u64,
    ) -> bool {
        let old_usage = |left: u64| old_sizes[..left as usize].iter().sum::<u64>();
        let mut old_pods = replicas;
        let mut new_pods = 0;
        while new_pods < replicas {
            let may_add = old_pods + new_pods < replicas + surge
                && old_usage(old_pods) + (new_pods + 1) * new <= cores;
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
        let grown = || rollout(3, (0, 1), (3, 1)).starting_with(&[3], 0);
        let cases = [
            (rollout(3, (1, 0), (1, 1)), 4, Fits),
            (rollout(3, (1, 0), (1, 1)), 3, Stuck),
            (rollout(4, (1, 1), (1, 1)), 4, Slow),
            (rollout(3, (0, 3), (1, 2)), 6, Fits),
            (rollout(3, (1, 0), (4, 1)), 13, Fits),
            (rollout(3, (1, 0), (4, 1)), 12, Stuck),
            (
                rollout(3, (1, 0), (4, 1)).starting_with(&[4, 4], 1),
                10,
                Fits,
            ),
            (grown(), 6, Stuck),
            (grown().without_scaling_old_pods(), 6, Fits),
            (grown().without_scaling_old_pods(), 4, Stuck),
            (grown().without_scaling_old_pods().beside(cpu(2)), 6, Stuck),
            (grown().without_scaling_old_pods().beside(cpu(2)), 7, Fits),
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
            let mut old_sizes = vec![rng.u64(1..5); replicas as usize];
            for _ in 0..rng.u8(..3) {
                old_sizes[rng.usize(..replicas as usize)..].fill(rng.u64(1..5));
            }
            let sizes = (&old_sizes[..], rng.u64(1..5));
            let cores = old_sizes.iter().sum::<u64>() + rng.u64(0..12);
            let rollout = rollout(replicas, pace, (0, sizes.1)).starting_with(&old_sizes, 0);
            let is_stuck = outcome(&rollout, cores) == Stuck;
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
    fn giving_up_the_surge_is_advised_only_where_it_would_help() {
        let cases = [
            ((1, 0), (1, 1), true),
            ((1, 0), (1, 2), false),
            ((1, 1), (1, 1), true),
            ((0, 1), (1, 1), false),
        ];
        for (pace, sizes, want) in cases {
            let hard = cpu(3);
            let taken = ResourceList::default();
            let advised =
                rollout(3, pace, sizes).would_fit_without_surge(Headroom::new(&hard, &taken));
            assert_eq!(advised, want, "{pace:?} {sizes:?}");
        }
    }
}
