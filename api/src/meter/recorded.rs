//! A Meter as a quota's status records it. Admission goes by that record, and not by the Meter.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kquota_evaluators::{FieldError, Meter, Uid};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::{MeterObject, MeterSpec};
use crate::common_schema::any_object;

/// The terms of one Meter, as they are in force for one quota.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecordedMeter {
    /// The Meter's name.
    pub name: String,
    /// The Meter's metadata.uid.
    #[schemars(with = "String")]
    pub uid: Uid,
    /// The generation of the Meter that has this spec.
    pub generation: i64,
    /// When the Meter was created. Of two new ones that read a kind at different versions, the older is counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<Time>,
    /// The Meter's spec.
    #[schemars(schema_with = "any_object")]
    pub spec: MeterSpec,
    /// Whether the quota has ever counted this Meter. If it has, and no longer can, the requests that the Meter charges are refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_counted: bool,
}

impl RecordedMeter {
    /// A stored Meter, as it is first recorded.
    pub fn of(object: MeterObject) -> Self {
        Self {
            name: object.name_any(),
            uid: object.uid().unwrap_or_default().as_str().into(),
            generation: object.metadata.generation.unwrap_or_default(),
            created: object.metadata.creation_timestamp,
            spec: object.spec,
            was_counted: false,
        }
    }

    /// Whether it has the terms of `other`, or later ones of the same Meter.
    pub fn is_at_least(&self, other: &Self) -> bool {
        let is_same = self.generation == other.generation && self.spec == other.spec;
        self.uid == other.uid && (is_same || self.generation > other.generation)
    }

    /// Checks its spec.
    pub fn to_meter(&self) -> Result<Meter, FieldError> {
        self.spec.to_meter(&self.name)
    }

    /// Those of these Meters that are valid.
    pub fn to_meters<'r>(all: impl IntoIterator<Item = &'r Self>) -> Vec<Arc<Meter>> {
        let valid = all.into_iter().filter_map(|it| it.to_meter().ok());
        valid.map(Arc::new).collect()
    }
}
