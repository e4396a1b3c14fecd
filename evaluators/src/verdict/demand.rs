//! What a create or an update asks of a quota, and what the quota answers.

use super::refusal::{Missing, RefusalReason};
use crate::{
    ChargeContext, Enforcement, Footprint, Landing, Member, MemberHeadroom, NodePool, Quota,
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
    /// The values that the quota demands and the request leaves out.
    pub missing: Missing,
    landing: Option<Landing>,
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
        // A pod may be older than the quota's demand for values, and can still be updated.
        let mut missing = Missing::new();
        if old.is_none() || !amount.is_empty() {
            missing = missing_values(quota, new);
        }
        // A resource that only other members have a cap on is not limited for this one.
        if let Some(shares) = quota.shares() {
            let limits = [quota.hard(), shares.cap(member)];
            let is_limited = |name: &_| limits.iter().any(|limits| limits.get(name).is_some());
            amount.retain(|name, _| is_limited(name));
            missing.retain(|(name, _)| is_limited(name));
        }
        (!amount.is_empty() || !missing.is_empty()).then(|| Self {
            key,
            quota,
            amount,
            missing,
            landing: quota.landing(&new.cost, &new.placement, context),
        })
    }

    /// Whether the quota refuses what does not fit.
    pub fn is_enforced(&self) -> bool {
        self.quota.is_enforced()
    }

    /// Asks for none of a resource.
    pub fn waive(&mut self, resource: &ResourceName) {
        self.amount.retain(|name, _| name != resource);
    }

    /// What the quota says of the request, should every `Deny` quota admit it.
    pub fn verdict(&self, headroom: &MemberHeadroom) -> Verdict {
        match (self.quota.enforcement(), self.refusal(headroom)) {
            (Enforcement::Warn, Some(refusal)) => Verdict::Warn(refusal),
            (Enforcement::Audit, Some(refusal)) => Verdict::Audit(refusal),
            (Enforcement::Deny, _) | (_, None) => {
                let warning = headroom.near_limit(&self.amount);
                warning.map_or(Verdict::Fits, Verdict::NearLimit)
            }
        }
    }

    /// What the quota would answer if it were enforced.
    pub fn refusal(&self, headroom: &MemberHeadroom) -> Option<Refusal> {
        let mut refusal = self
            .refusal_at_any_usage()
            .or_else(|| headroom.refusal(&self.amount))?;
        refusal.advice = self.advice();
        Some(refusal)
    }

    /// How to keep the pod out of the quota's node pool, if it is charged only because it may land
    /// there.
    pub fn advice(&self) -> Option<String> {
        self.pool_if_unpinned().map(NodePool::advice)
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
        if !self.missing.is_empty() {
            return Some(must_specify(self.missing.clone()));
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

fn missing_values(quota: &Quota, object: &Footprint) -> Missing {
    let missing = quota.limits().iter().filter_map(|limit| {
        let mut unspecified = object.unspecified.iter();
        let (_, containers) = unspecified.find(|(name, _)| *name == limit.canonical)?;
        Some((limit.name.clone(), containers.clone()))
    });
    missing.collect()
}
