//! What requests take of their namespaces' ResourceQuotas, which Kubernetes enforces after kquota.

use std::collections::BTreeMap;
use std::sync::Arc;

use kquota_evaluators::{Quota, QuotaName, ResourceList};

/// By the `namespace/name` of each ResourceQuota.
pub(crate) type InTreeRoom = BTreeMap<String, ResourceList>;

/// What a request needs of one ResourceQuota.
#[derive(Clone, Debug)]
pub struct InTreeCharge {
    pub(crate) key: String,
    pub(crate) quota: Arc<Quota>,
    pub(crate) amount: ResourceList,
}

impl InTreeCharge {
    /// A request that adds `amount` to the usage of `quota`.
    pub fn new(quota: Arc<Quota>, amount: ResourceList) -> Self {
        let QuotaName {
            namespace, name, ..
        } = quota.name();
        Self {
            key: format!("{}/{name}", namespace.as_deref().unwrap_or_default()),
            quota,
            amount,
        }
    }

    pub(crate) fn total<'c>(charges: impl Iterator<Item = &'c Self>) -> InTreeRoom {
        let mut room = InTreeRoom::new();
        for charge in charges {
            let total = room.entry(charge.key.clone()).or_default();
            total.add(&charge.amount);
        }
        room
    }
}
