//! Tells a pod that replaces another from one that makes its workload grow.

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
}

static NONE: std::sync::LazyLock<Replacement> = std::sync::LazyLock::new(Replacement::default);

impl Replacement {
    /// What a request that replaces nothing may use.
    pub fn none() -> &'static Self {
        &NONE
    }
}

impl Baseline {
    /// What a pod of this `revision` and `charge` may use, in a quota with this `surge`. `in_flight`
    /// are the workload's pods that may have been admitted, and are not counted here yet.
    pub fn replacement(
        &self,
        revision: &str,
        charge: &ResourceList,
        in_flight: &Pods,
        surge: &ResourceList,
    ) -> Replacement {
        let mut coming = Pods::alike(charge, 1);
        // A controller sends many pods at once, and each could pass for the one that is missing.
        if Rule::CountPodsInFlight.applies() {
            coming.add(in_flight);
        }
        let kept = self.kept();
        Replacement {
            fits_in_kept: kept.covers(&coming.amount),
            kept,
            surge: self.usable_surge(revision, charge, &coming, surge),
        }
    }

    fn usable_surge(
        &self,
        revision: &str,
        charge: &ResourceList,
        coming: &Pods,
        surge: &ResourceList,
    ) -> ResourceList {
        // Nothing is replaced in a workload that is deleted, or not known.
        if surge.is_empty() || self.desired == 0 {
            return ResourceList::default();
        }
        let mut live = self.live.clone();
        live.add(revision, coming);
        let growth = live.at_rest(self.desired).beyond(&self.amount);
        let baseline = self.amount.plus(&growth);
        let outgoing = live.amount().plus(&self.leaving).beyond(&baseline);

        let mut usable = charge.map(|name, charge| {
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
            // The pod is larger than the one that it replaces. Once the outgoing pods have gone,
            // usage must be within the limits.
            surge.min(outgoing)
        });
        usable.retain(|_, amount| amount.is_positive());
        usable
    }
}
