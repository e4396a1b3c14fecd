//! Which objects a quota counts, and what it charges them.

use std::borrow::Cow;

use crate::{ChargeContext, Cost, Footprint, Labels, Landing, Placement, Quota, ResourceList};

impl Quota {
    /// Whether this quota counts an object that lies in one of its namespaces. If it has a node
    /// pool, the object is taken to be in that.
    pub fn matches(&self, cost: &Cost, labels: &Labels) -> bool {
        self.limits_on(cost.resource()).next().is_some()
            && self
                .spec
                .scopes
                .iter()
                .all(|scope| scope.matches(&cost.traits))
            && self.spec.objects.matches(labels)
            && self.pool_reaches(cost.resource())
    }

    /// Where an object stands to the quota's node pool. `None` if the quota has none.
    pub fn landing(
        &self,
        cost: &Cost,
        placement: &Placement,
        context: &ChargeContext,
    ) -> Option<Landing> {
        Some(self.node_pool()?.landing(cost, placement, &context.nodes))
    }

    /// Whether the quota [matches](Self::matches) an object, and the object can be in its node pool.
    pub fn counts(&self, object: &Footprint, context: &ChargeContext) -> bool {
        self.matches(&object.cost, &object.labels)
            && self.landing(&object.cost, &object.placement, context) != Some(Landing::Outside)
    }

    /// What an object adds to `used`, under this quota's own names and without zeros.
    pub fn charge_of(&self, object: &Footprint, context: &ChargeContext) -> ResourceList {
        self.charge_of_parts(&object.cost, &object.labels, &object.placement, context)
    }

    /// What these objects add to `used` together.
    pub fn charge_of_all<'o>(
        &self,
        objects: impl IntoIterator<Item = &'o Footprint>,
        context: &ChargeContext,
    ) -> ResourceList {
        let mut total = ResourceList::default();
        for object in objects {
            total.add(&self.charge_of(object, context));
        }
        total
    }

    /// [`Quota::charge_of`], for a caller that keeps the parts of a footprint apart.
    pub fn charge_of_parts(
        &self,
        cost: &Cost,
        labels: &Labels,
        placement: &Placement,
        context: &ChargeContext,
    ) -> ResourceList {
        if self.landing(cost, placement, context) == Some(Landing::Outside) {
            return ResourceList::default();
        }
        self.charge_anywhere(cost, labels, context)
    }

    /// What an object would add to `used` if it were in the quota's node pool.
    pub fn charge_anywhere(
        &self,
        cost: &Cost,
        labels: &Labels,
        context: &ChargeContext,
    ) -> ResourceList {
        if !self.matches(cost, labels) {
            return ResourceList::default();
        }
        let amounts = self.unpaid_amounts(cost, context);
        let limits = self.limits_on(cost.resource());
        let charges = limits.map(|limit| (limit.name.clone(), limit.charge(cost, &amounts)));
        charges.filter(|(_, amount)| amount.is_positive()).collect()
    }

    /// An object's amounts, less those that this quota has charged to the object's pod already.
    pub(crate) fn unpaid_amounts<'c>(
        &self,
        cost: &'c Cost,
        context: &ChargeContext,
    ) -> Cow<'c, ResourceList> {
        let mut amounts = context.amounts(cost);
        // Never over: anyone can write a claim that names a pod, so a pod which this quota does not
        // count pays for nothing here.
        if let Some(pod) = cost.payer()
            && self.matches(&pod.cost, &pod.labels)
            && self.landing(&pod.cost, &pod.placement, context) != Some(Landing::Outside)
        {
            amounts.to_mut().subtract(pod.cost.amounts());
        }
        amounts
    }
}
