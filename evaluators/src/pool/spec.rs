//! `spec.nodePool` of a ClusterQuota as it is written.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::schema;

pub(super) const MOST_LABELS: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodePoolSpec {
    /// The labels that make a node one of the pool. It must have them all.
    #[schemars(schema_with = "node_labels")]
    pub(super) node_labels: BTreeMap<String, String>,
    /// Taints that every node of the pool has. A pod that does not tolerate them is not charged before it has a node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub(super) node_taints: Vec<Taint>,
    /// For a pod that could land both in the pool and outside it: Charge counts it until it is bound elsewhere, and
    /// Deny refuses it.
    #[serde(default)]
    pub(super) unpinned: Unpinned,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(super) struct Taint {
    /// The taint's key.
    #[schemars(length(max = 317), pattern(schema::label_key_pattern()))]
    pub key: String,
    /// The taint's value. Without it, a toleration of any value counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(schema::label_value_pattern()))]
    pub value: Option<String>,
    /// The taint's effect. PreferNoSchedule keeps no pod out.
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(super) enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(super) enum Unpinned {
    #[default]
    Charge,
    Deny,
}

impl Taint {
    /// Whether a pod that does not tolerate it can never be scheduled on its node. Kubernetes' own
    /// taints come and go with a node's conditions.
    pub(super) fn keeps_pods_out(&self) -> bool {
        self.effect != Effect::PreferNoSchedule && !self.key.starts_with("node.kubernetes.io/")
    }
}

impl Effect {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

fn node_labels(_: &mut SchemaGenerator) -> Schema {
    let mut labels = schema::labels(MOST_LABELS);
    labels.insert("minProperties".into(), 1.into());
    labels
}
