//! What a create or an update asks of a quota.

use crate::{Footprint, Nodes, Quota, Refusal, ResourceList, Standing};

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
/// object's namespace. Quotas of which it asks nothing are left out. No node is known here; see
/// [`PlacedDemand`](crate::PlacedDemand).
pub fn demands<'q, K>(
    quotas: impl IntoIterator<Item = (K, &'q Quota)>,
    new: &Footprint,
    old: Option<&Footprint>,
) -> Vec<Demand<'q, K>> {
    let nodes = Nodes::default();
    let demand = |(key, quota)| Demand::of(key, quota, new, old, &nodes);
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

impl<'q, K> Demand<'q, K> {
    /// `None` if the request asks nothing of the quota.
    pub(crate) fn of(
        key: K,
        quota: &'q Quota,
        new: &Footprint,
        old: Option<&Footprint>,
        nodes: &Nodes,
    ) -> Option<Self> {
        if !quota.counts(new, nodes) {
            return None;
        }
        let old = old.filter(|old| quota.counts(old, nodes));
        let mut amount = quota.share_of(new, nodes);
        // Reserve: an update is charged only for what it adds.
        if let Some(old) = old {
            amount.subtract(&quota.share_of(old, nodes));
        }
        // A pod that the quota already counts may be updated, although it predates the demand for
        // values.
        let unspecified = if old.is_some() && amount.is_empty() {
            None
        } else {
            unspecified(quota, new)
        };
        (!amount.is_empty() || unspecified.is_some()).then_some(Self {
            key,
            quota,
            amount,
            unspecified,
        })
    }

    /// Whether the quota refuses what does not fit.
    pub fn is_enforced(&self) -> bool {
        self.quota.is_enforced()
    }

    /// What the quota would answer if it were enforced. Shares and `unpinned` play no part.
    pub fn refusal(&self, used: &ResourceList) -> Option<Refusal> {
        let unspecified = self.unspecified.clone();
        unspecified.or_else(|| Refusal::exceeding(self.quota, used, &self.amount))
    }

    /// The verdict of the enforced quotas among `demands`. A missing value is reported before any
    /// excess, and otherwise the first quota in the order given. Shares play no part.
    pub fn first_refusal<'u>(
        demands: &[Self],
        used: impl Fn(&K) -> &'u ResourceList,
    ) -> Option<(&Self, Refusal)> {
        let enforced = || demands.iter().filter(|demand| demand.is_enforced());
        let unspecified = enforced().filter(|demand| demand.unspecified.is_some());
        let mut in_order = unspecified.chain(enforced());
        in_order.find_map(|demand| Some((demand, demand.refusal(used(&demand.key))?)))
    }

    /// The warning for a request that lands above `warnAt`. Shares play no part.
    pub fn near_limit(&self, used: &ResourceList) -> Option<String> {
        Standing::of(self.quota, used).near_limit(&self.amount)
    }
}
