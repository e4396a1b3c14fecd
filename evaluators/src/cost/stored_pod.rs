//! Decodes a pod only as far as quota reads it.
//!
//! A tenant chooses how many containers and volumes a pod has. The API's own types take kilobytes
//! for each of those, however short its text is.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, PodSchedulingGate, PodSpec, ResourceRequirements, Toleration,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use serde::Deserialize;

use super::PodShape;
use super::pod_shape::DeclaredContainer;
use crate::FieldError;

/// The fields of a `PodSpec` that [`PodShape::of`] reads.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StoredSpec {
    containers: Option<Vec<StoredContainer>>,
    init_containers: Option<Vec<StoredContainer>>,
    resources: Option<ResourceRequirements>,
    overhead: Option<BTreeMap<String, QuantityText>>,
    priority_class_name: Option<String>,
    active_deadline_seconds: Option<i64>,
    affinity: Option<Affinity>,
    node_name: Option<String>,
    node_selector: Option<BTreeMap<String, String>>,
    scheduling_gates: Option<Vec<PodSchedulingGate>>,
    tolerations: Option<Vec<Toleration>>,
    pub(crate) host_network: Option<bool>,
}

/// Each container is reduced as soon as it is decoded, so that no more than one has its maps.
#[derive(Deserialize)]
#[serde(from = "ContainerFields")]
struct StoredContainer(DeclaredContainer);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerFields {
    name: Option<String>,
    restart_policy: Option<String>,
    resources: Option<ResourceRequirements>,
}

impl From<ContainerFields> for StoredContainer {
    fn from(fields: ContainerFields) -> Self {
        Self(DeclaredContainer::new(
            &fields.name.unwrap_or_default(),
            fields.restart_policy.as_deref(),
            fields.resources.as_ref(),
        ))
    }
}

impl StoredSpec {
    pub(crate) fn into_shape(self) -> Result<PodShape, FieldError> {
        let rest = PodSpec {
            resources: self.resources,
            overhead: self.overhead,
            priority_class_name: self.priority_class_name,
            active_deadline_seconds: self.active_deadline_seconds,
            affinity: self.affinity,
            node_name: self.node_name,
            node_selector: self.node_selector,
            scheduling_gates: self.scheduling_gates,
            tolerations: self.tolerations,
            ..PodSpec::default()
        };
        let declared = |list: Option<Vec<StoredContainer>>| {
            list.into_iter().flatten().map(|container| container.0)
        };
        let apps = declared(self.containers);
        let inits = declared(self.init_containers);
        PodShape::with_containers(&rest, apps, inits)
    }
}
