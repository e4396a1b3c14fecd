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
#[serde(from = "StoredHold")]
pub struct Hold {
    /// The room.
    pub amount: ResourceList,
    /// Changes with every write by the replica, which shows that it is alive.
    pub serial: u64,
    /// What the replica's oldest blocked request is waiting for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wants: Option<Want>,
}

/// Room that one replica may hand out, or has handed out and not yet seen stored.
#[derive(Deserialize, JsonSchema)]
struct StoredHold {
    /// The room.
    #[serde(default)]
    amount: ResourceList,
    /// More room, by namespace/name. kquota adds it to amount when it reads a ledger, and never writes it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    names: BTreeMap<String, ResourceList>,
    /// Changes with every write by the replica, which shows that it is alive.
    #[schemars(extend("format" = "int64"))]
    serial: u64,
    /// What the replica's oldest blocked request is waiting for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wants: Option<Want>,
}

impl From<StoredHold> for Hold {
    fn from(stored: StoredHold) -> Self {
        let mut amount = stored.amount;
        for named in stored.names.values() {
            amount.add(named);
        }
        Self {
            amount,
            serial: stored.serial,
            wants: stored.wants,
        }
    }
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
        for hold in self.holds.values() {
            total.add(&hold.amount);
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
        rest
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.amount.is_empty() && self.wants.is_none()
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
