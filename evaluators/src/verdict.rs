//! Whether a create or an update fits, and Kubernetes' words for when it does not.

use std::fmt;

use smol_str::SmolStr;

use crate::{Enforcement, Footprint, Quota, ResourceList, ResourceName};

/// Why a quota refuses a request. It prints as the in-tree plugin words it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Containers leave out a value that the quota limits.
    MustSpecify {
        /// The quota's name.
        quota: SmolStr,
        /// Each such value, with the containers that lack it.
        missing: Vec<(ResourceName, Vec<String>)>,
    },
    /// The lists hold only the resources that would go over.
    Exceeded {
        /// The quota's name.
        quota: SmolStr,
        /// What the request adds.
        requested: ResourceList,
        /// What is counted already.
        used: ResourceList,
        /// The quota's `hard`.
        limited: ResourceList,
    },
}

impl Refusal {
    /// What the request would take past `hard`, if anything. Resources that it does not ask for
    /// play no part.
    pub fn exceeding(quota: &Quota, used: &ResourceList, amount: &ResourceList) -> Option<Self> {
        let requested = quota.room(used).too_large(amount);
        (!requested.is_empty()).then(|| Self::Exceeded {
            quota: quota.name().name.clone(),
            used: requested.map(|name, _| used.amount(name)),
            limited: requested.map(|name, _| quota.hard().amount(name)),
            requested,
        })
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MustSpecify { quota, missing } => {
                let parts: Vec<_> = missing
                    .iter()
                    .map(|(name, who)| format!("{name} for: {}", who.join(",")))
                    .collect();
                write!(
                    f,
                    "failed quota: {quota}: must specify {}",
                    parts.join("; ")
                )
            }
            Self::Exceeded {
                quota,
                requested,
                used,
                limited,
            } => {
                write!(
                    f,
                    "exceeded quota: {quota}, requested: {requested}, used: {used}, limited: \
                     {limited}"
                )
            }
        }
    }
}

/// What one quota says of a request that is admitted.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    warning: Option<String>,
    audit_note: Option<String>,
    waived: Option<Refusal>,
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

    /// What the quota has to say of the request, should that be admitted.
    pub fn verdict(&self, used: &ResourceList) -> Verdict {
        let mut verdict = Verdict::default();
        match (self.quota.enforcement(), self.refusal(used)) {
            (Enforcement::Warn, Some(refusal)) => {
                verdict.warning = Some(refusal.to_string());
                verdict.waived = Some(refusal);
            }
            (Enforcement::Audit, Some(refusal)) => {
                verdict.audit_note = Some(refusal.to_string());
                verdict.waived = Some(refusal);
            }
            (Enforcement::Deny, _) | (_, None) => verdict.warning = self.near_limit(used),
        }
        verdict
    }

    /// What the quota would answer if it were enforced.
    pub fn refusal(&self, used: &ResourceList) -> Option<Refusal> {
        self.unspecified
            .clone()
            .or_else(|| Refusal::exceeding(self.quota, used, &self.amount))
    }

    /// The verdict of the enforced quotas among `demands`. A missing value is reported before any
    /// excess, and otherwise the first quota in the order given.
    pub fn first_refusal<'u>(
        demands: &[Self],
        used: impl Fn(&K) -> &'u ResourceList,
    ) -> Option<(&Self, Refusal)> {
        let enforced = || demands.iter().filter(|demand| demand.is_enforced());
        let unspecified = enforced().find_map(|demand| Some((demand, demand.unspecified.clone()?)));
        unspecified.or_else(|| {
            enforced().find_map(|demand| Some((demand, demand.refusal(used(&demand.key))?)))
        })
    }

    /// The warning for a request that lands above `warnAt`.
    pub fn near_limit(&self, used: &ResourceList) -> Option<String> {
        let percent = self.quota.warn_at()?;
        let mut landed = self.amount.map(|name, asked| used.amount(name) + asked);
        landed.retain(|name, total| {
            total.times(100) > self.quota.hard().amount(name).times(percent.into())
        });
        let limited = landed.map(|name, _| self.quota.hard().amount(name));
        let name = &self.quota.name().name;
        (!landed.is_empty()).then(|| {
            format!("quota {name} is above {percent}%: used: {landed}, limited: {limited}")
        })
    }
}
