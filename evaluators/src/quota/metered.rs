//! A quota with the Meters that it names.

use std::sync::Arc;

use super::checked::limited_names;
use crate::{
    ChargeContext, Cost, FieldTerms, KubernetesVersion, Limit, Meter, Quota, ResourceName,
};

impl Quota {
    /// The Meters that its limits name, whether or not it has been given them.
    pub fn meter_names(&self) -> impl Iterator<Item = &str> {
        limited_names(self.hard(), self.shares()).filter_map(ResourceName::meter)
    }

    /// The quota with those of these Meters that it names, in place of any that it has. It is
    /// without its grants. Of two Meters with one name, the later counts.
    #[must_use]
    pub fn with_meters(&self, meters: &[Arc<Meter>], version: KubernetesVersion) -> Self {
        let mut quota = self.without_grants().clone();
        quota.limits.retain(|limit| limit.meter().is_none());
        for name in self.meter_names().map(ResourceName::of_meter) {
            let Some(meter) = meters.iter().rfind(|meter| *meter.name() == name) else {
                continue;
            };
            let all = Limit::of_meter(meter, version);
            // A quota on a node pool need not wait for the Services that a Meter of cost charges too.
            let (mut reached, unreached): (Vec<_>, Vec<_>) =
                all.into_iter().partition(|limit| self.reaches(limit));
            if reached.is_empty() {
                reached = unreached;
            }
            quota.limits.extend(reached);
        }
        quota.limits.sort_by(|a, b| a.name.cmp(&b.name));
        quota
    }

    /// The Meters that it has been given, in the order of their names.
    pub fn meters(&self) -> impl Iterator<Item = &Arc<Meter>> {
        let by_name = self.limits.chunk_by(|a, b| a.name == b.name);
        by_name.filter_map(|limits| limits.first()?.meter())
    }

    /// The terms with which objects must be read to be charged.
    pub fn field_terms(&self) -> FieldTerms {
        self.limits.iter().flat_map(Limit::field_terms).collect()
    }

    /// The terms that make an object's charge under a name, in words. Only a Meter has any.
    pub fn terms_of(
        &self,
        name: &ResourceName,
        cost: &Cost,
        context: &ChargeContext,
    ) -> Vec<String> {
        match self.meters().find(|meter| meter.name() == name) {
            Some(meter) => meter.explain(cost, &self.unpaid_amounts(cost, context)),
            None => Vec::new(),
        }
    }
}
