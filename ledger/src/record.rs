//! The ledger as it is stored: the spec of a QuotaLedger.

use std::collections::BTreeMap;

use kquota_evaluators::{GroupResource, ResourceList, ResourceName, Version};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The room that kquota's replicas hold in one quota. Only kquota writes it; deleting it can let the quota overrun.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ledger {
    /// The hold of each replica.
    #[serde(default)]
    pub holds: BTreeMap<String, Hold>,
    /// For each kind, the resource version that a cache must have reached to be trusted against this ledger.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    pub seen: BTreeMap<GroupResource, Version>,
}

/// Room that one replica may hand out, or has handed out and not yet seen stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hold {
    /// The room, apart from what is under names.
    #[serde(default)]
    pub amount: ResourceList,
    /// Room for creates of a namespace/name that was taken. Each name counts once, however many replicas list it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub names: BTreeMap<String, ResourceList>,
    /// Changes with every write by the replica, which shows that it is alive.
    #[schemars(extend("format" = "int64"))]
    pub serial: u64,
    /// What the replica's oldest blocked request is waiting for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wants: Option<Want>,
}

/// Room that other replicas should give back, and leave alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Want {
    /// The room that the request needs.
    pub amount: ResourceList,
    /// Wants are served in this order.
    #[schemars(extend("format" = "int64"))]
    pub turn: u64,
}

/// A ledger at a resource version.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredLedger {
    /// The base for a compare-and-swap.
    pub version: Version,
    /// What is stored at that version.
    pub ledger: Ledger,
}

impl Ledger {
    /// The kind that stores a ledger, in kquota's own namespace and under its quota's UID.
    pub const KIND: GroupResource = GroupResource::from_static("quotaledgers.kquota.dev");
    /// The API version that ledgers are stored in.
    pub const VERSION: &str = "v1alpha1";

    /// All the room that is held.
    pub fn reserved(&self) -> ResourceList {
        let mut total = ResourceList::default();
        let mut names = BTreeMap::<&str, ResourceList>::new();
        for hold in self.holds.values() {
            total.add(&hold.amount);
            for (name, amount) in &hold.names {
                names.entry(name).or_default().raise_to(amount);
            }
        }
        // Reserve: only one object can have a name, so it counts once, at the largest.
        for amount in names.values() {
            total.add(amount);
        }
        total
    }
}

impl Hold {
    /// The same hold without its want, and with only some of its resources.
    pub(crate) fn keeping(&self, is_kept: impl Fn(&ResourceName) -> bool) -> Self {
        let mut rest = Self {
            wants: None,
            ..self.clone()
        };
        rest.amount.retain(|name, _| is_kept(name));
        for amount in rest.names.values_mut() {
            amount.retain(|name, _| is_kept(name));
        }
        rest.names.retain(|_, amount| !amount.is_empty());
        rest
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.amount.is_empty() && self.names.is_empty() && self.wants.is_none()
    }
}

pub(crate) fn raise(
    seen: &mut BTreeMap<GroupResource, Version>,
    kind: &GroupResource,
    version: Version,
) {
    if seen.get(kind).copied().unwrap_or_default() < version {
        seen.insert(kind.clone(), version);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Clusters hold ledgers in this form, so every later release must read it whole.
    #[test]
    fn a_stored_ledger_is_read_whole() {
        let stored = json!({
            "holds": {
                "a": {"amount": {"pods": "2"}, "names": {"shop/web": {"pods": "1"}}, "serial": 7},
                "b": {"amount": {}, "names": {"shop/web": {"pods": "1"}}, "serial": 9, "wants": {"amount": {"pods": "5"}, "turn": 1}},
            },
            "seen": {"clusterquotas.kquota.dev": "12", "pods": "88120"},
        });
        let ledger: Ledger = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(ledger.reserved().to_string(), "pods=3");
        assert_eq!(json!(ledger), stored);
    }
}
