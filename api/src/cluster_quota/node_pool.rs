//! `spec.nodePool` of a ClusterQuota as it is written.

use std::collections::BTreeMap;

use kquota_evaluators::{FieldError, NodePool, PoolTaint, is_label_letter};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::schema;

const MOST_LABELS: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodePoolSpec {
    /// The labels that make a node one of the pool. It must have them all.
    #[schemars(schema_with = "node_labels")]
    node_labels: BTreeMap<String, String>,
    /// Taints that every node of the pool has. A pod that does not tolerate them is not charged before it has a node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    node_taints: Vec<Taint>,
    /// For a pod that could land both in the pool and outside it: Charge counts it until it is bound elsewhere, and
    /// Deny refuses it.
    #[serde(default)]
    unpinned: Unpinned,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct Taint {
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
enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
enum Unpinned {
    #[default]
    Charge,
    Deny,
}

impl NodePoolSpec {
    pub(super) fn to_pool(&self) -> Result<NodePool, FieldError> {
        self.validate()?;
        let taints = self.node_taints.iter().map(|taint| PoolTaint {
            key: taint.key.clone(),
            value: taint.value.clone(),
            effect: format!("{:?}", taint.effect),
        });
        let labels = self.node_labels.iter().collect();
        Ok(NodePool::new(
            labels,
            taints.collect(),
            self.unpinned == Unpinned::Deny,
        ))
    }

    /// The schema keeps these mistakes out of a cluster, but not out of a manifest.
    fn validate(&self) -> Result<(), FieldError> {
        const LABELS: &str = "spec.nodePool.nodeLabels";
        if !(1..=MOST_LABELS).contains(&self.node_labels.len()) {
            let reason = format!("must have from 1 to {MOST_LABELS} labels");
            return Err(FieldError::new(LABELS, reason));
        }
        for (key, value) in &self.node_labels {
            validate_pair(LABELS, key, value)?;
        }
        for Taint { key, value, .. } in &self.node_taints {
            validate_pair(
                "spec.nodePool.nodeTaints",
                key,
                value.as_deref().unwrap_or_default(),
            )?;
        }
        Ok(())
    }
}

/// Catches what people mistype, such as `gpu=true` for a key, and leaves the rest to the schema.
fn validate_pair(field: &str, key: &str, value: &str) -> Result<(), FieldError> {
    let is_key_letter = |letter: char| is_label_letter(letter) || letter == '/';
    let reason = if key.is_empty() || !key.chars().all(is_key_letter) {
        format!("{key:?} is not a key; use letters, digits, '-', '_', '.' and '/'")
    } else if !value.chars().all(is_label_letter) {
        format!("{value:?} is not a value; use letters, digits, '-', '_' and '.'")
    } else {
        return Ok(());
    };
    Err(FieldError::new(field, reason))
}

fn node_labels(_: &mut SchemaGenerator) -> Schema {
    let mut labels = schema::labels(MOST_LABELS);
    labels.insert("minProperties".into(), 1.into());
    labels
}
