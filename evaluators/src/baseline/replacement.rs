//! Tells a pod that replaces another from one that makes its workload grow.

use std::sync::LazyLock;

use super::{Baseline, Pods};
use crate::{Quantity, ResourceList, Rule};

/// What a new pod may use because it replaces another. The default is that of any other request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replacement {
    /// The room that is kept for the pod's workload, and so is not in the pod's way.
    pub kept: ResourceList,
    /// Whether the pod fits in that room, beside its workload's other pods in flight.
    pub fits_in_kept: bool,
    /// How far the pod may take usage past each limit.
    pub surge: ResourceList,
    /// How much further it may take usage past `hard`, but not past a cap, because grants are draining.
    pub draining: ResourceList,
}

static NONE: LazyLock<Replacement> = LazyLock::new(Replacement::default);

impl Replacement {
    /// What a request that replaces nothing may use.
    pub fn none() -> &'static Self {
        &NONE
    }

    /// The same, for totals that have no kept room in them.
    #[must_use]
    pub fn only_surge(&self) -> Self {
        Self {
            surge: self.surge.clone(),
            draining: self.draining.clone(),
            ..Self::default()
        }
    }
}

/// A pod that a workload's controller has sent.
#[derive(Clone, Copy)]
pub struct NewPod<'a> {
    /// The template that it is made from.
    pub revision: &'a str,
    /// What the quota would charge it.
    pub charge: &'a ResourceList,
    /// The workload's other pods that may have been admitted, and are not counted yet.
    pub in_flight: &'a Pods,
}

impl Baseline {
    /// What a pod may use of a quota's `surge`, and of its grants that are `draining`. `all_outgoing`
    /// is what the outgoing pods of this workload and its neighbours are charged.
    pub(crate) fn replacement(
        &self,
        pod: NewPod,
        surge: &ResourceList,
        draining: &ResourceList,
        all_outgoing: &ResourceList,
    ) -> Replacement {
        let mut coming = Pods::alike(pod.charge, 1);
        // A controller sends many pods at once, and each could pass for the one that is missing.
        if Rule::CountPodsInFlight.applies() {
            coming.add(pod.in_flight);
        }
        let kept = self.kept();
        let usable = |surge: &ResourceList| self.usable_surge(pod, &coming, surge, all_outgoing);
        let of_surge = usable(surge);
        let mut of_draining = ResourceList::default();
        if !draining.is_empty() {
            of_draining = usable(&surge.plus(draining)).beyond(&of_surge);
        }
        Replacement {
            fits_in_kept: kept.covers(&coming.amount),
            kept,
            surge: of_surge,
            draining: of_draining,
        }
    }

    fn usable_surge(
        &self,
        pod: NewPod,
        coming: &Pods,
        surge: &ResourceList,
        all_outgoing: &ResourceList,
    ) -> ResourceList {
        // Nothing is replaced in a workload that is deleted, or not known.
        if surge.is_empty() || self.desired == 0 {
            return ResourceList::default();
        }
        let mut live = self.live.clone();
        live.add(pod.revision, coming);
        let growth = live.at_rest(self.desired).beyond(&self.amount);
        let baseline = self.amount.plus(&growth);
        let outgoing = live.amount().plus(&self.leaving).beyond(&baseline);

        let of_neighbours = all_outgoing.beyond(&self.outgoing());

        let mut usable = pod.charge.map(|name, charge| {
            let surge = surge.amount(name);
            let growth = growth.amount(name);
            let outgoing = outgoing.amount(name);
            // A pod can be made to stop for days, so each restart could leave more pods running.
            if outgoing > baseline.amount(name) && Rule::LimitSurgeToBaseline.applies() {
                return Quantity::ZERO;
            }
            if growth.is_zero() || !Rule::GrowthFitsWithoutSurge.applies() {
                return surge;
            }
            // No pod will go for this one.
            if growth >= charge {
                return Quantity::ZERO;
            }
            // The pod is larger than the one that it replaces. Once all outgoing pods have gone,
            // usage must be within the limits.
            surge.min(outgoing + of_neighbours.amount(name))
        });
        usable.retain(|_, amount| amount.is_positive());
        usable
    }
}
