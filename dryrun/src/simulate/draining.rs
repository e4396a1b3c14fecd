//! While a grant drains, a workload may make again the pods that it has stopped, and no more.

use kquota_evaluators::{Replacement, ResourceList};

use super::{QuotaId, Quotas};

/// An amount of each quota whose grants are draining.
pub(super) type OfDraining = Vec<(QuotaId, ResourceList)>;

impl Quotas<'_> {
    /// What is used of those of a namespace's quotas whose grants are draining.
    pub(super) fn draining_usage(&self, namespace: &str) -> OfDraining {
        let wholes = self.covering(namespace).filter(|it| it.member.is_none());
        let draining = wholes.filter(|it| !it.quota.draining().is_empty());
        draining.map(|it| (it.id, it.used.clone())).collect()
    }

    /// What has been freed of them since their usage was `earlier`.
    pub(super) fn freed_since(&self, earlier: &OfDraining) -> OfDraining {
        let freed = |(id, used): &(QuotaId, ResourceList)| (*id, used.beyond(&self[*id].used));
        earlier.iter().map(freed).collect()
    }

    /// Lets the workload that is applied next take again what it has `freed`.
    pub(super) fn lend(&mut self, namespace: &str, freed: &OfDraining) {
        for (whole, amount) in freed {
            let headroom = self.headroom(*whole, namespace).beside(amount, amount);
            self.all[whole.0].draining = headroom.draining_for_forecast();
        }
    }

    /// Ends that.
    pub(super) fn end_lending(&mut self, freed: &OfDraining) {
        for (whole, _) in freed {
            self.all[whole.0].draining = Replacement::default();
        }
    }
}
