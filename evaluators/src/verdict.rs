//! What a create or an update asks of a quota, and what the quota says to that.

use crate::{Denial, Enforcement, Footprint, Member, Quota, Refusal, ResourceList, Standing};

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

/// What one request asks of one quota.
#[derive(Clone, Debug)]
pub struct Demand<'q, K> {
    /// The caller's handle for the quota.
    pub key: K,
    /// The quota that is asked.
    pub quota: &'q Quota,
    /// `max(0, new - old)`, where a side that the quota does not match counts as zero.
    pub amount: ResourceList,
    /// Set if the request leaves out a value that the quota demands.
    pub unspecified: Option<Refusal>,
}

/// What a create (`old` is `None`) or an update asks of each of `quotas`, which are those of the
/// object's namespace. Quotas of which it asks nothing are left out.
pub fn demands<'q, K>(
    quotas: impl IntoIterator<Item = (K, &'q Quota)>,
    new: &Footprint,
    old: Option<&Footprint>,
) -> Vec<Demand<'q, K>> {
    let demand = |(key, quota): (K, &'q Quota)| {
        if !quota.matches(&new.cost, &new.labels) {
            return None;
        }
        let old = old.filter(|old| quota.matches(&old.cost, &old.labels));
        let mut amount = quota.share(&new.cost, &new.labels);
        // Reserve: an update is charged only for what it adds.
        if let Some(old) = old {
            amount.subtract(&quota.share(&old.cost, &old.labels));
        }
        // A pod that the quota already counts may be updated, although it predates the demand for
        // values.
        let unspecified = if old.is_some() && amount.is_empty() {
            None
        } else {
            unspecified(quota, new)
        };
        (!amount.is_empty() || unspecified.is_some()).then_some(Demand {
            key,
            quota,
            amount,
            unspecified,
        })
    };
    quotas.into_iter().filter_map(demand).collect()
}

fn unspecified(quota: &Quota, object: &Footprint) -> Option<Refusal> {
    let missing = quota.limits().iter().filter_map(|limit| {
        let (_, containers) = object
            .unspecified
            .iter()
            .find(|(name, _)| *name == limit.canonical)?;
        Some((limit.name.clone(), containers.clone()))
    });
    let missing: Vec<_> = missing.collect();
    (!missing.is_empty()).then(|| Refusal::MustSpecify {
        quota: quota.name().name.clone(),
        missing,
    })
}

impl<K> Demand<'_, K> {
    /// Whether the quota refuses what does not fit.
    pub fn is_enforced(&self) -> bool {
        self.quota.is_enforced()
    }

    /// Without the resources that only other members have a cap on. `None` if nothing is left.
    pub fn of_member(mut self, member: &Member) -> Option<Self> {
        let Some(shares) = self.quota.shares() else {
            return Some(self);
        };
        let limits = [self.quota.hard(), shares.cap(member)];
        let is_limited = |name: &_| limits.iter().any(|limits| limits.get(name).is_some());
        self.amount.retain(|name, _| is_limited(name));
        if let Some(Refusal::MustSpecify { missing, .. }) = &mut self.unspecified {
            missing.retain(|(name, _)| is_limited(name));
            if missing.is_empty() {
                self.unspecified = None;
            }
        }
        (!self.amount.is_empty() || self.unspecified.is_some()).then_some(self)
    }

    /// What the quota has to say of the request, should that be admitted. Shares play no part.
    pub fn verdict(&self, used: &ResourceList) -> Verdict {
        self.verdict_at(&Standing::of(self.quota, used))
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

    /// What the quota would answer if it were enforced. Shares play no part.
    pub fn refusal(&self, used: &ResourceList) -> Option<Refusal> {
        let denial = self.denial(&Standing::of(self.quota, used))?;
        Some(denial.refusal().clone())
    }

    fn denial(&self, standing: &Standing) -> Option<Denial> {
        match &self.unspecified {
            Some(refusal) => Some(refusal.clone().into()),
            None => standing.denial(&self.amount),
        }
    }

    /// The verdict of the enforced quotas among `demands`. A missing value is reported before any
    /// excess, and otherwise the first quota in the order given. Shares play no part.
    pub fn first_refusal<'u>(
        demands: &[Self],
        used: impl Fn(&K) -> &'u ResourceList,
    ) -> Option<(&Self, Refusal)> {
        Self::first(demands, |demand| demand.refusal(used(&demand.key)))
    }

    /// As [`Demand::first_refusal`], for a member of each quota.
    pub fn first_denial<'s>(
        demands: &[Self],
        standing: impl Fn(&K) -> Standing<'s>,
    ) -> Option<(&Self, Denial)> {
        Self::first(demands, |demand| demand.denial(&standing(&demand.key)))
    }

    fn first<T>(demands: &[Self], answer: impl Fn(&Self) -> Option<T>) -> Option<(&Self, T)> {
        let enforced = || demands.iter().filter(|demand| demand.is_enforced());
        let unspecified = enforced().filter(|demand| demand.unspecified.is_some());
        let mut in_order = unspecified.chain(enforced());
        in_order.find_map(|demand| Some((demand, answer(demand)?)))
    }

    /// The warning for a request that lands above `warnAt`. Shares play no part.
    pub fn near_limit(&self, used: &ResourceList) -> Option<String> {
        Standing::of(self.quota, used).near_limit(&self.amount)
    }
}
