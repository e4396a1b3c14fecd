//! What a quota says to a request, given its member and where its pod can land.

use std::ops::Deref;

use crate::{
    Demand, Denial, Enforcement, Footprint, Landing, Member, NodePool, Nodes, Quota, Refusal,
    ResourceName, Standing,
};

/// What one quota says of a request that is admitted.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    warning: Option<String>,
    audit_note: Option<String>,
    waived: Option<Denial>,
}

impl Verdict {
    /// For the client: what a `Warn` quota would have refused, or that usage is above `warnAt`.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// For the audit log: what an `Audit` quota would have refused.
    pub fn audit_note(&self) -> Option<&str> {
        self.audit_note.as_deref()
    }

    /// The refusal that `Deny` would have given, if the quota is in another mode.
    pub fn waived(&self) -> Option<&Refusal> {
        self.waived.as_ref().map(Denial::refusal)
    }

    /// The same, with which limit it comes from.
    pub fn waived_denial(&self) -> Option<&Denial> {
        self.waived.as_ref()
    }
}

/// A [`Demand`], with where its object stands to the quota's node pool.
#[derive(Clone, Debug)]
pub struct PlacedDemand<'q, K> {
    demand: Demand<'q, K>,
    landing: Option<Landing>,
}

impl<'q, K> Deref for PlacedDemand<'q, K> {
    type Target = Demand<'q, K>;

    fn deref(&self) -> &Self::Target {
        &self.demand
    }
}

impl<'q, K> PlacedDemand<'q, K> {
    /// As [`demands`](crate::demands), in a cluster that has these nodes.
    pub fn all(
        quotas: impl IntoIterator<Item = (K, &'q Quota)>,
        new: &Footprint,
        old: Option<&Footprint>,
        nodes: &Nodes,
    ) -> Vec<Self> {
        let placed = |(key, quota): (K, &'q Quota)| {
            Some(Self {
                demand: Demand::of(key, quota, new, old, nodes)?,
                landing: quota.landing(&new.cost, &new.placement, nodes),
            })
        };
        quotas.into_iter().filter_map(placed).collect()
    }

    /// Asks for none of a resource.
    pub fn waive(&mut self, resource: &ResourceName) {
        self.demand.amount.retain(|name, _| name != resource);
    }

    /// Without the resources that only other members have a cap on. `None` if nothing is left.
    pub fn of_member(mut self, member: &Member) -> Option<Self> {
        let Some(shares) = self.demand.quota.shares() else {
            return Some(self);
        };
        let limits = [self.demand.quota.hard(), shares.cap(member)];
        let is_limited = |name: &_| limits.iter().any(|limits| limits.get(name).is_some());
        self.demand.amount.retain(|name, _| is_limited(name));
        if let Some(Refusal::MustSpecify { missing, .. }) = &mut self.demand.unspecified {
            missing.retain(|(name, _)| is_limited(name));
            if missing.is_empty() {
                self.demand.unspecified = None;
            }
        }
        (!self.amount.is_empty() || self.unspecified.is_some()).then_some(self)
    }

    /// What the quota has to say of a member's request, should that be admitted.
    pub fn verdict_at(&self, standing: &Standing) -> Verdict {
        let mut verdict = Verdict::default();
        match (self.quota.enforcement(), self.denial(standing)) {
            (Enforcement::Warn, Some(denial)) => {
                verdict.warning = Some(denial.to_string());
                verdict.waived = Some(denial);
            }
            (Enforcement::Audit, Some(denial)) => {
                verdict.audit_note = Some(denial.to_string());
                verdict.waived = Some(denial);
            }
            (Enforcement::Deny, _) | (_, None) => {
                verdict.warning = standing.near_limit(&self.amount);
            }
        }
        verdict
    }

    /// What the quota would answer to a member if it were enforced.
    pub fn denial(&self, standing: &Standing) -> Option<Denial> {
        let denial = match self.omission() {
            Some(refusal) => refusal.into(),
            None => standing.denial(&self.amount)?,
        };
        Some(self.explained(denial))
    }

    /// Adds what would keep the pod out of the pool, if it is charged only because it may land there.
    pub fn explained(&self, denial: Denial) -> Denial {
        match self.pool_if_unpinned() {
            Some(pool) => denial.with_advice(pool.advice()),
            None => denial,
        }
    }

    /// The verdict of the enforced quotas among `demands`, for a member of each. What the request
    /// leaves out is reported before any excess, and otherwise the first quota in the order given.
    pub fn first_denial<'s>(
        demands: &[Self],
        standing: impl Fn(&K) -> Standing<'s>,
    ) -> Option<(&Self, Denial)> {
        let enforced = || demands.iter().filter(|demand| demand.is_enforced());
        let omitting = enforced().filter(|demand| demand.omission().is_some());
        let mut in_order = omitting.chain(enforced());
        in_order.find_map(|demand| Some((demand, demand.denial(&standing(&demand.key))?)))
    }

    /// The refusal for what the request leaves out, which no room would cure.
    fn omission(&self) -> Option<Refusal> {
        if self.unspecified.is_some() {
            return self.unspecified.clone();
        }
        if !self.pool_if_unpinned()?.denies_unpinned() {
            return None;
        }
        let asked = self.amount.names().map(|name| name.as_str().into());
        Some(Refusal::MustSpecify {
            quota: self.quota.name().name.clone(),
            missing: vec![("nodeSelector".into(), asked.collect())],
        })
    }

    fn pool_if_unpinned(&self) -> Option<&'q NodePool> {
        match self.landing? {
            Landing::Unpinned => self.demand.quota.node_pool(),
            Landing::Outside | Landing::Possible | Landing::Bound => None,
        }
    }
}
