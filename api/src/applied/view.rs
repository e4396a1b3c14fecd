//! The AppliedClusterQuota object: a ClusterQuota as one of its namespaces may see it.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kquota_evaluators::{GroupResource, RecordedGrant, ResourceList};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::common_schema::any_object;
use crate::{ClusterQuotaSpec, MemberStatus, PoolStatus, RecordedMeter, WorkloadAmount};

/// The spec of the ClusterQuota, without what concerns only other namespaces or members.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "kquota.dev",
    version = "v1alpha1",
    kind = "AppliedClusterQuota",
    shortname = "acquota",
    status = "AppliedStatus",
    namespaced
)]
#[kube(
    doc = "A ClusterQuota as it applies to this namespace. kquota writes it, and undoes any edit."
)]
#[kube(
    printcolumn = r#"{"name": "Enforcement", "type": "string", "jsonPath": ".spec.enforcement"}"#
)]
#[kube(printcolumn = r#"{"name": "Member", "type": "string", "jsonPath": ".status.member.name"}"#)]
#[kube(printcolumn = r#"{"name": "Available", "type": "string", "jsonPath": ".status.summary"}"#)]
#[kube(
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].status"}"#
)]
#[kube(printcolumn = r#"{"name": "Updated", "type": "date", "jsonPath": ".status.updateTime"}"#)]
#[serde(transparent)]
pub struct AppliedSpec(#[schemars(schema_with = "any_object")] pub ClusterQuotaSpec);

/// The usage of a ClusterQuota, and what it leaves for this namespace. Admission does not read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AppliedStatus {
    /// The limits of the whole quota, with what grants add.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub hard: ResourceList,
    /// The part of hard that grants add.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub granted: ResourceList,
    /// The grants that bear on this namespace. One that is for another member has (other) for its name and its member's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<RecordedGrant>,
    /// The terms of the Meters that limit this namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub meters: Vec<RecordedMeter>,
    /// What all its namespaces use. A resource that is not being counted and enforced is absent, never zero.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub used: ResourceList,
    /// The room that is kept for pods that are being replaced, in all its namespaces. It is not part of used.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub kept: ResourceList,
    /// This namespace's workloads whose rollouts are using the surge.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub surging: Vec<WorkloadAmount>,
    /// This namespace's workloads whose pods the quota has no room for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<WorkloadAmount>,
    /// Those of the ClusterQuota. A kind that is not among them is not limited yet.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub watched_kinds: BTreeSet<GroupResource>,
    /// What this namespace uses.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub used_here: ResourceList,
    /// What this namespace could still take, after caps, floors and kept room.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub available: ResourceList,
    /// The first few entries of available, as text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub summary: String,
    /// The member that this namespace belongs to, if the quota has shares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<MemberStatus>,
    /// What other members leave unused of their floors.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub kept_for_others: ResourceList,
    /// If the quota has a node pool, how much of used is on its nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_pool: Option<PoolStatus>,
    /// Whether kquota only counts this namespace, and refuses nothing in it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exempt: bool,
    /// Those of the ClusterQuota.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// When this was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update_time: Option<Time>,
    /// A running kquota writes this again before then, even if nothing changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stale_time: Option<Time>,
}
