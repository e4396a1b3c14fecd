//! The QuotaLedger object. "Never over" rests on `holds`, `seen` and `allotments`. `workloads` tells
//! replacement pods from growth. The other fields only decide who waits, and what they are told.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kquota_evaluators::{
    GroupResource, Member, Pods, QuotaKind, QuotaName, ResourceList, Uid, Version,
};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Holder, MemberAmounts, Overdue};

/// The annotation that names the ledger's quota, as JSON.
const QUOTA_ANNOTATION: &str = "kquota.dev/quota";

/// Amounts by the `namespace/name` of each ResourceQuota.
pub type InTreeRoom = BTreeMap<String, ResourceList>;

/// Pods that are admitted and not seen stored, by the `namespace/Kind/name` of their workloads.
pub type PodsInFlight = BTreeMap<String, Pods>;

/// The room that kquota's replicas hold in one quota. Only kquota writes it; deleting it can let the quota overrun.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "kquota.dev",
    version = "v1alpha1",
    kind = "QuotaLedger",
    namespaced
)]
#[kube(
    doc = "The room that kquota's replicas hold in one quota, named by the quota's UID. Do not \
        edit or delete it."
)]
#[kube(
    printcolumn = r#"{"name": "Quota", "type": "string", "jsonPath": ".metadata.annotations.kquota\\.dev/quota"}"#
)]
#[kube(
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    /// The hold of each replica.
    #[serde(default)]
    pub holds: BTreeMap<String, Hold>,
    /// For each resource, the resource version that a replica's cache must have reached before the replica takes more room.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    pub seen: BTreeMap<GroupResource, Version>,
    /// In a quota with shares, which members each replica's hold is for. A hold without an entry counts for any member.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub allotments: BTreeMap<String, Allotment>,
    /// For each replica, the part of its hold that is for workloads' pods, by namespace/Kind/name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub workloads: BTreeMap<String, PodsInFlight>,
    /// For each replica, the part of its hold that is for objects which were admitted and have not appeared.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub overdue: BTreeMap<String, Overdue>,
    /// Rises when overdue room keeps out a workload that holds none of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "int64"))]
    pub kept_out: Option<u64>,
    /// For each replica, what the objects that it has just admitted will take of ResourceQuotas, by namespace/name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub in_tree: BTreeMap<String, InTreeRoom>,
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

/// Which members one replica's hold is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Allotment {
    /// The generation of the quota that the replica had.
    pub generation: i64,
    /// The status.floorsRevision of the quota that the replica had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub floors_revision: Option<Version>,
    /// How far the replica's watch of namespaces had got.
    #[schemars(with = "String")]
    pub namespaces_version: Version,
    /// Whether all the room was gained under the floors and the members that the quota had then.
    pub tested: bool,
    /// The hold's amount.
    pub members: MemberAmounts,
    /// The part of it that is overdue.
    #[serde(default, skip_serializing_if = "MemberAmounts::is_empty")]
    pub overdue: MemberAmounts,
    /// The member whose request the hold's want stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub wanting: Option<Member>,
}

impl Ledger {
    /// The resource that stores ledgers, in kquota's own namespace and under their quotas' UIDs.
    pub const RESOURCE: GroupResource = GroupResource::from_static("quotaledgers.kquota.dev");
    /// The API version that ledgers are stored in.
    pub const VERSION: &str = "v1alpha1";

    /// All the room that is held.
    pub fn reserved(&self) -> ResourceList {
        self.holds.values().map(|hold| &hold.amount).sum()
    }

    /// The room that is held for objects which should have appeared by now, on all replicas.
    pub fn overdue_room(&self) -> ResourceList {
        self.overdue.values().map(|overdue| &overdue.amount).sum()
    }

    /// The workloads that hold overdue room, on all replicas.
    pub fn holders(&self) -> Vec<Holder> {
        let all = self.overdue.values().flat_map(|overdue| &overdue.holders);
        Holder::merge(all.cloned())
    }
}

impl Hold {
    /// Whether the hold has no room and asks for none, so that it need not be stored.
    pub fn is_empty(&self) -> bool {
        self.amount.is_empty() && self.wants.is_none()
    }
}

impl QuotaLedger {
    /// A quota's first ledger.
    pub fn for_quota(uid: &Uid, quota: &QuotaName, spec: Ledger) -> serde_json::Result<Self> {
        let mut ledger = Self::new(&uid.to_string(), spec);
        ledger
            .annotations_mut()
            .insert(QUOTA_ANNOTATION.into(), serde_json::to_string(quota)?);
        // An owner in another namespace counts as absent, and the garbage collector would delete a
        // live ledger.
        if quota.kind == QuotaKind::ClusterQuota {
            ledger.owner_references_mut().push(OwnerReference {
                api_version: quota.kind.api_version().into(),
                kind: quota.kind.to_string(),
                name: quota.name.to_string(),
                uid: uid.to_string(),
                ..OwnerReference::default()
            });
        }
        Ok(ledger)
    }

    /// The UID of its quota.
    pub fn quota_uid(&self) -> Uid {
        self.name_any().as_str().into()
    }

    /// The name of its quota, unless someone has removed or changed the annotation.
    pub fn quota_name(&self) -> Option<QuotaName> {
        serde_json::from_str(self.annotations().get(QUOTA_ANNOTATION)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_stored_ledger_is_read_whole_with_its_named_room_added_to_the_amount() {
        for (text, reserved) in [
            (
                include_str!("../../../tests/stored/6f51143/quotaledger.json"),
                "pods=4,requests.cpu=2300m",
            ),
            (
                include_str!("../../../tests/stored/3f3ce4a/quotaledger.json"),
                "pods=1,requests.cpu=1600m",
            ),
        ] {
            let ledger: QuotaLedger = serde_json::from_str(text).unwrap();
            assert_eq!(ledger.spec.reserved().to_string(), reserved);
            assert_eq!(ledger.quota_name().unwrap().name, "retail");

            let mut stored: Value = serde_json::from_str(text).unwrap();
            for hold in stored["spec"]["holds"]
                .as_object_mut()
                .unwrap()
                .values_mut()
            {
                *hold = json!({"amount": ledger.spec.reserved(), "serial": hold["serial"]});
            }
            assert_eq!(json!(ledger.spec), stored["spec"]);
        }
    }
}
