//! The status that kquota gives to quotas of either kind.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kquota_evaluators::{
    GroupResource, KubernetesVersion, Member, ObservedWorkload, Quota, RecordedGrant, ResourceList,
    ResourceName, Version,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::RecordedMeter;

/// The usage of a quota as last counted. Admission reads no usage from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// Helm and Flux take an object without a status to be ready, and wait for one that is out of date.
#[schemars(extend("default" = json!({"observedGeneration": -1})))]
pub struct Status {
    /// The limits that were in force, with what grants add.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub hard: ResourceList,
    /// The part of hard that grants add.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub granted: ResourceList,
    /// The record of the quota's valid grants. Admission goes by this, and not by the QuotaGrants.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<RecordedGrant>,
    /// It changes whenever grants does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub grants_revision: Option<Version>,
    /// It changes whenever grants change a floor, or leave less room for the floors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub floors_revision: Option<Version>,
    /// The record of the Meters that the quota limits. Admission goes by this, and not by the Meters. An entry stays in force if its Meter is deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub meters: Vec<RecordedMeter>,
    /// It changes whenever the terms in meters do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub meters_revision: Option<Version>,
    /// The usage. A resource that is not being counted and enforced is absent, never zero; Ready says why.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub used: ResourceList,
    /// The room that is kept for pods that are being replaced. It is not part of used.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub kept: ResourceList,
    /// The workloads whose rollouts are using the surge, the longest first: at most 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub surging: Vec<WorkloadAmount>,
    /// The workloads whose pods this quota has no room for, the longest waiting first: at most 100. It needs --wake-workloads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<WorkloadAmount>,
    /// For a replica of kquota that starts: the room that belongs to each workload that is replacing pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub baselines: Vec<WorkloadBaseline>,
    /// The kinds that kquota has been able to watch for this quota. If it loses the right to watch one of these, requests that depend on it are refused. Any other kind is not limited yet.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub watched_kinds: BTreeSet<GroupResource>,
    /// The resource nearest to its limit, as text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fullest: Option<String>,
    /// How many namespaces the selector matches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "int32"))]
    pub namespace_count: Option<u32>,
    /// The namespaces that use the largest part of any limit, largest first: at most 100, in at most 128 KiB.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<NamespaceUsage>,
    /// How many members it has, if it has shares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "int32"))]
    pub member_count: Option<u32>,
    /// As many of them as fit in 256 KiB: those with a floor, and then those that use the largest part of any limit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberStatus>,
    /// The sum of what members leave unused of their floors.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub idle_floors: ResourceList,
    /// If the quota has a node pool, how much of used is on its nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_pool: Option<PoolStatus>,
    /// The cluster's namespaces in which kquota refuses nothing. Those that the selector matches are still counted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exempt_namespaces: Vec<String>,
    /// The generation of the spec that this describes. It is -1 until kquota has seen the quota.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready: every resource is counted and enforced. Exceeded: usage is above a limit or a cap. FloorsKept: every member can reach its floor.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl Status {
    /// Whether a limit has been in force. One that has must fail closed, even if it has since come to
    /// depend on a further kind.
    pub fn has_enforced(&self, quota: &Quota, name: &ResourceName) -> bool {
        if let Some(meter) = name.meter() {
            return self
                .meters
                .iter()
                .any(|it| it.name == meter && it.was_counted);
        }
        // A status that was stored without `watchedKinds` shows the same by its usage.
        quota.has_enforced(name, &self.watched_kinds) || self.used.get(name).is_some()
    }

    /// A quota with the Meters and the grants that this has recorded.
    pub fn apply_to(&self, quota: &Quota, version: KubernetesVersion) -> Quota {
        let meters = RecordedMeter::to_meters(&self.meters);
        quota
            .with_meters(&meters, version)
            .with_record(&self.grants)
    }

    /// What each member uses that it lists. A quota without shares has one member.
    pub fn usage_by_member(&self) -> BTreeMap<Member, ResourceList> {
        if self.members.is_empty() {
            return [(Member::unlabelled().clone(), self.used.clone())].into();
        }
        let members = self.members.iter();
        members
            .map(|it| (it.name.as_str().into(), it.used.clone()))
            .collect()
    }
}

/// One namespace's part of a ClusterQuota.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceUsage {
    /// The namespace.
    pub name: String,
    /// What its objects use.
    pub used: ResourceList,
}

/// A workload that uses some room, or waits for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadAmount {
    /// The workload's namespace.
    pub namespace: String,
    /// Its kind and name, such as Deployment/web.
    pub workload: String,
    /// The member that its namespace belongs to, if the quota has shares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// The room.
    pub amount: ResourceList,
    /// When that began.
    pub since: Time,
}

/// What a workload's pods were charged before they began to go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadBaseline {
    /// The workload's namespace.
    pub namespace: String,
    /// Its kind and name, such as Deployment/web.
    pub workload: String,
    /// The baseline.
    pub amount: ResourceList,
    /// What the largest of its missing pods was charged.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub pod: ResourceList,
    /// When the last of its kept room lapses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_until: Option<Time>,
    /// The state of the workload that this baseline is for.
    #[serde(default)]
    pub observed: ObservedWorkload,
}

/// One member's part of a ClusterQuota.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MemberStatus {
    /// Its value of the label, or (none) for the namespaces without it.
    pub name: String,
    /// The room that is kept for it, with what grants add.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub floor: ResourceList,
    /// Its cap, with what grants add.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub hard: ResourceList,
    /// What its namespaces use.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub used: ResourceList,
    /// What it could still take, after its cap, kept room and other members' floors.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub available: ResourceList,
}

/// The usage of a node pool, in two parts that sum to used.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolStatus {
    /// How many nodes have the pool's labels.
    #[schemars(extend("format" = "int32"))]
    pub node_count: u32,
    /// What is on those nodes.
    pub bound: ResourceList,
    /// What is on no known node yet, and could land on one of them.
    pub may_land: ResourceList,
}
