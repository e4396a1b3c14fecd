//! One workload's baseline, and how it moves with its pods and its replicas.

use k8s_openapi::jiff::Timestamp;

use super::lapses::Lapses;
use super::live_pods::{LivePods, Pods};
use crate::{ResourceList, Rule};

/// One workload's pods in one quota, and the room that is theirs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Baseline {
    pub(super) amount: ResourceList,
    /// How many pods the workload asks for. It is zero if the workload is deleted, or not known.
    pub(super) desired: u64,
    pub(super) live: LivePods,
    /// What the pods that have ended, or are being deleted, are still charged.
    pub(super) leaving: ResourceList,
    /// The largest pod that has gone since the workload was last whole. It prices a missing pod,
    /// since a template lacks injected sidecars.
    pub(super) largest_gone: ResourceList,
    pub(super) lapses: Lapses,
    /// Whether it was worked out from stored pods that need not show it, and is not confirmed yet.
    pub(super) is_presumed: bool,
}

/// One stored pod of a workload.
#[derive(Clone, Copy, PartialEq)]
pub struct PodCharge<'a> {
    /// The template that it was made from.
    pub revision: &'a str,
    /// Whether its controller still counts on it.
    pub state: PodState,
    /// What the quota charges it.
    pub charge: &'a ResourceList,
}

/// Whether a pod counts towards its workload's replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PodState {
    /// It does, whether or not it is ready.
    Live,
    /// It has ended, or is being deleted.
    Leaving,
}

/// What one workload adds to its quota's totals, beside the charges of its pods.
#[derive(Debug, PartialEq)]
pub struct WorkloadRoom {
    /// The room that waits for replacement pods.
    pub kept: ResourceList,
    /// What the workload's pods are charged beyond its baseline.
    pub surging: ResourceList,
    /// The part of `surging` that the controller will remove.
    pub outgoing: ResourceList,
}

/// What the baseline means for the quota.
impl Baseline {
    /// The baseline itself.
    pub fn amount(&self) -> &ResourceList {
        &self.amount
    }

    /// The room that waits for replacement pods.
    pub fn kept(&self) -> ResourceList {
        self.amount.beyond(&self.charged())
    }

    /// What the workload's pods are charged beyond its baseline.
    pub fn surging(&self) -> ResourceList {
        self.charged().beyond(&self.amount)
    }

    /// What the workload will go on being charged beyond its baseline. That is left when it is
    /// scaled up during a rollout, and its controller keeps the pods that were surging.
    pub fn lasting_excess(&self) -> ResourceList {
        self.live.at_rest(self.desired).beyond(&self.amount)
    }

    /// The part of what is surging that the controller will remove.
    pub fn outgoing(&self) -> ResourceList {
        self.surging().beyond(&self.lasting_excess())
    }

    /// The kept, the surging and the outgoing room together.
    pub fn room(&self) -> WorkloadRoom {
        WorkloadRoom {
            kept: self.kept(),
            surging: self.surging(),
            outgoing: self.outgoing(),
        }
    }

    /// Whether its live pods are charged just the baseline, and none is leaving.
    pub fn is_at_rest(&self) -> bool {
        self.leaving.is_empty() && self.amount == self.live.amount()
    }

    /// Whether some of its pods are leaving, or are of different revisions. Only then can a pod of
    /// its own have come through the surge.
    pub fn is_replacing_pods(&self) -> bool {
        !self.leaving.is_empty() || self.live.has_several_revisions()
    }

    /// Whether there is nothing left to remember.
    pub fn is_empty(&self) -> bool {
        self.desired == 0 && self.live.count() == 0 && self.leaving.is_empty()
    }

    pub(super) fn charged(&self) -> ResourceList {
        self.live.amount().plus(&self.leaving)
    }

    pub(super) fn is_whole(&self) -> bool {
        self.desired > 0 && self.live.count() >= self.desired
    }
}

/// How the baseline moves.
impl Baseline {
    /// The baseline of a workload that asks for so many pods, and has none.
    pub fn new(desired: u64) -> Self {
        Self {
            desired,
            ..Self::default()
        }
    }

    /// Takes in a pod that was created (`before` is `None`), changed, or removed (`after` is).
    pub fn change_pod(
        &mut self,
        before: Option<PodCharge>,
        after: Option<PodCharge>,
        now: Timestamp,
    ) {
        let kept = self.kept();
        if let Some(pod) = before {
            self.take_out(pod);
        }
        if let Some(pod) = after {
            self.put_in(pod, 1);
        }
        match (charge_if_live(before), charge_if_live(after)) {
            (None, Some(new)) => self.raise_in(new),
            (Some(gone), None) => self.largest_gone.raise_to(gone),
            (Some(old), Some(new)) => {
                // A pod that is resized, or is bound outside a node pool, neither leaves room for a
                // replacement nor uses any.
                let kept_now = self.kept();
                self.amount.add(&kept.beyond(&kept_now));
                self.amount.subtract(&kept_now.beyond(&kept));
                self.raise_in(&new.beyond(old));
            }
            (None, None) => {}
        }
        self.settle(now);
    }

    /// Takes in that a pod has left the workload, and is still stored. Its room is not free, so
    /// its successor is growth.
    pub fn disown_pod(&mut self, pod: PodCharge, now: Timestamp) {
        self.change_pod(Some(pod), None, now);
        if Rule::OrphansTakeTheirRoom.applies() {
            self.release(pod.charge, now);
        }
    }

    /// Takes in that a stored pod has joined the workload. No admission has tested that, so the
    /// baseline stays as it is.
    pub fn take_over_pod(&mut self, pod: PodCharge, now: Timestamp) {
        self.put_in(pod, 1);
        self.settle(now);
    }

    /// Takes in how many pods the workload asks for.
    pub fn scale(&mut self, desired: u64, now: Timestamp) {
        // The baseline falls before the pods are seen to go. Otherwise a scale-down that is undone
        // at once would keep its room on some replicas, while others gave that away.
        if desired < self.desired {
            self.limit_to(desired);
        }
        self.desired = desired;
        self.settle(now);
    }

    /// Lets go of the kept room whose time is up.
    pub fn pass_time(&mut self, now: Timestamp) {
        if Rule::KeptRoomLapses.applies() {
            let lapsed = self.lapses.take_lapsed(now);
            self.release(&lapsed, now);
        }
    }

    /// Lowers the baseline.
    pub fn release(&mut self, amount: &ResourceList, now: Timestamp) {
        self.amount.subtract(amount);
        self.settle(now);
    }

    /// Raises the baseline to what the workload will be charged at rest, in the resources of
    /// `tested`. Admission has found room for that under the limits, in those resources.
    pub fn raise_in(&mut self, tested: &ResourceList) {
        let mut growth = self.lasting_excess();
        growth.retain(|name, _| tested.get(name).is_some());
        self.amount.add(&growth);
    }

    /// Lowers the baseline to what the desired replicas would cost, and notes when kept room lapses.
    pub(super) fn settle(&mut self, now: Timestamp) {
        self.limit_to(self.live.wanted(self.desired));
        if self.is_whole() {
            self.largest_gone = ResourceList::default();
            self.is_presumed = false;
        }
        self.lapses.follow(&self.kept(), now);
    }

    /// Lowers the baseline to what so many pods would cost.
    fn limit_to(&mut self, pods: u64) {
        if Rule::LimitBaselineToDesired.applies() {
            let missing = pods.saturating_sub(self.live.count());
            let most = self
                .live
                .largest(pods)
                .plus(&self.largest_gone.times(missing));
            self.amount = self.amount.within(&most);
        }
    }

    fn take_out(&mut self, pod: PodCharge) {
        match pod.state {
            PodState::Live => self
                .live
                .subtract(pod.revision, &Pods::alike(pod.charge, 1)),
            PodState::Leaving => self.leaving.subtract(pod.charge),
        }
    }

    /// Counts so many stored pods that are alike, and leaves the baseline as it is.
    pub fn put_in(&mut self, pod: PodCharge, count: u64) {
        let pods = Pods::alike(pod.charge, count);
        match pod.state {
            PodState::Live => self.live.add(pod.revision, &pods),
            PodState::Leaving => {
                self.leaving.add(&pods.amount);
                self.largest_gone.raise_to(pod.charge);
            }
        }
    }
}

fn charge_if_live(pod: Option<PodCharge<'_>>) -> Option<&ResourceList> {
    let live = pod.filter(|pod| pod.state == PodState::Live)?;
    Some(live.charge)
}
