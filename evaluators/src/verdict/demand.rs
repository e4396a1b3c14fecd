//! What a create or an update asks of a quota, and what the quota answers.

use super::omissions::Omissions;
use super::refusal::RefusalReason;
use crate::{
    ChargeContext, Cost, Enforcement, Footprint, Landing, Member, MemberHeadroom, NodePool, Quota,
    Refusal, ResourceList, ResourceName,
};

/// What one request asks of one quota.
#[derive(Clone, Debug)]
pub struct Demand<'q, K> {
    /// The caller's handle for the quota.
    pub key: K,
    /// The quota that is asked.
    pub quota: &'q Quota,
    /// `max(0, new - old)`, where a side that the quota does not match counts as zero.
    pub amount: ResourceList,
    omissions: Omissions,
    landing: Option<Landing>,
    /// If a Meter charges the object: its cost, and the amounts that are weighed.
    metered: Option<Box<(Cost, ResourceList)>>,
}

/// What one quota says of a request that is admitted.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// The request fits.
    Fits,
    /// The request fits, and takes usage above `warnAt`. The text is for the client.
    NearLimit(String),
    /// A `Warn` quota would have refused the request. The client is told.
    Warn(Refusal),
    /// An `Audit` quota would have refused the request. The audit log is told.
    Audit(Refusal),
}

impl<'q, K> Demand<'q, K> {
    /// What a create (`old` is `None`) or an update in one of `member`'s namespaces asks of a quota.
    /// `None` if it asks nothing.
    pub fn new(
        key: K,
        quota: &'q Quota,
        member: &Member,
        new: &Footprint,
        old: Option<&Footprint>,
        context: &ChargeContext,
    ) -> Option<Self> {
        if !quota.counts(new, context) {
            return None;
        }
        let old = old.filter(|old| quota.counts(old, context));
        let mut amount = quota.charge_of(new, context);
        if let Some(old) = old {
            amount.subtract(&quota.charge_of(old, context));
        }
        let mut omissions = Omissions::default();
        omissions.add_fields(quota, new, old);
        // A pod may be older than the quota's demand for values, and can still be updated.
        if old.is_none() || !amount.is_empty() {
            omissions.add_containers(quota, new);
        }
        // A resource that only other members have a cap on is not limited for this one.
        if let Some(shares) = quota.shares() {
            let limits = [quota.hard(), shares.cap(member)];
            let is_limited = |name: &_| limits.iter().any(|limits| limits.get(name).is_some());
            amount.retain(|name, _| is_limited(name));
            omissions.retain(is_limited);
        }
        let metered = amount.names().any(|name| name.meter().is_some()).then(|| {
            let amounts = quota.unpaid_amounts(&new.cost, context);
            (new.cost.clone(), amounts.into_owned()).into()
        });
        let demand = Self {
            key,
            quota,
            amount,
            omissions,
            landing: quota.landing(&new.cost, &new.placement, context),
            metered,
        };
        (!demand.is_empty()).then_some(demand)
    }

    /// Whether it asks for nothing, and leaves nothing out.
    pub fn is_empty(&self) -> bool {
        self.amount.is_empty() && self.omissions.limits().next().is_none()
    }

    /// Whether the limit of this name has a say in it.
    pub fn concerns(&self, limit: &ResourceName) -> bool {
        self.amount.get(limit).is_some() || self.omissions.limits().any(|name| name == limit)
    }

    /// The requests and limits that the quota demands, and that some container leaves out.
    pub fn unspecified(&self) -> impl Iterator<Item = &ResourceName> {
        self.omissions.of_containers()
    }

    /// Whether the quota refuses what does not fit.
    pub fn is_enforced(&self) -> bool {
        self.quota.is_enforced()
    }

    /// Asks for none of a resource.
    pub fn waive(&mut self, resource: &ResourceName) {
        self.amount.retain(|name, _| name != resource);
        self.omissions.retain(|name| name != resource);
    }

    /// What the quota says of the request, should every `Deny` quota admit it.
    pub fn verdict(&self, headroom: &MemberHeadroom) -> Verdict {
        let waived = match self.quota.enforcement() {
            Enforcement::Warn => self.refusal(headroom).map(Verdict::Warn),
            Enforcement::Audit => self.refusal(headroom).map(Verdict::Audit),
            Enforcement::Deny => None,
        };
        waived.unwrap_or_else(|| {
            let warning = headroom.near_limit(&self.amount);
            warning.map_or(Verdict::Fits, Verdict::NearLimit)
        })
    }

    /// What the quota would answer if it were enforced.
    pub fn refusal(&self, headroom: &MemberHeadroom) -> Option<Refusal> {
        let refusal = self
            .refusal_at_any_usage()
            .or_else(|| headroom.refusal(&self.amount))?;
        Some(self.explain(refusal))
    }

    /// Adds to a refusal of this request how it came by its charge: the terms of each Meter that it
    /// would exceed, and how to keep out of a node pool that charges it only for what it may do.
    pub fn explain(&self, mut refusal: Refusal) -> Refusal {
        let mut remarks = Vec::new();
        if let Some((cost, amounts)) = self.metered.as_deref() {
            for meter in self.quota.meters().filter(|it| refusal.exceeds(it.name())) {
                let terms = meter.explain(cost, amounts).join(" + ");
                remarks.push(format!("{} charges it for {terms}", meter.name()));
            }
        }
        remarks.extend(self.pool_if_unpinned().map(NodePool::advice));
        refusal.remarks = remarks;
        refusal
    }

    /// The answer of the enforced quotas among `demands`. What the request leaves out is reported
    /// before any excess, and otherwise the first quota in the order given.
    pub fn first_refusal<'h>(
        demands: &[Self],
        headroom: impl Fn(&Self) -> MemberHeadroom<'h>,
    ) -> Option<(&Self, Refusal)> {
        let enforced = || demands.iter().filter(|demand| demand.is_enforced());
        let incurable = enforced().filter(|demand| demand.refusal_at_any_usage().is_some());
        let mut in_order = incurable.chain(enforced());
        in_order.find_map(|demand| Some((demand, demand.refusal(&headroom(demand))?)))
    }

    /// The refusal that no room would cure, as for a value that the request leaves out.
    fn refusal_at_any_usage(&self) -> Option<Refusal> {
        let must_specify = |missing| Refusal::new(self.quota, RefusalReason::MustSpecify(missing));
        let missing = self.omissions.listed();
        if !missing.is_empty() {
            return Some(must_specify(missing));
        }
        if !self.pool_if_unpinned()?.denies_unpinned() {
            return None;
        }
        let asked = self.amount.names().map(|name| name.as_str().into());
        Some(must_specify(vec![("nodeSelector".into(), asked.collect())]))
    }

    fn pool_if_unpinned(&self) -> Option<&'q NodePool> {
        match self.landing? {
            Landing::Unpinned => self.quota.node_pool(),
            Landing::Outside | Landing::Possible | Landing::Bound => None,
        }
    }
}
