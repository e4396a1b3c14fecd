//! A pod as its author wrote it.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodSpec, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kquota_evaluators::cost::PodShape;
use kquota_evaluators::{FieldError, Labels};

/// A pod as written, before any default.
pub struct Template {
    pub(crate) shape: PodShape,
    pub(crate) labels: Labels,
    /// Where the pod's `spec` stands in its object.
    pub(crate) field: String,
    pub(crate) priority: Option<i32>,
    pub(crate) runtime_class: Option<String>,
    ephemeral_volumes: Vec<PersistentVolumeClaim>,
    device_claims: Vec<String>,
    injection: Option<String>,
}

impl Template {
    /// Of a Pod itself.
    pub fn of_pod(metadata: &ObjectMeta, spec: &PodSpec) -> Result<Self, FieldError> {
        Self::under("", metadata, spec)
    }

    /// `parent` is where it stands in its object, such as `spec.template.`.
    pub(crate) fn under(
        parent: &str,
        metadata: &ObjectMeta,
        spec: &PodSpec,
    ) -> Result<Self, FieldError> {
        let in_object = |error: FieldError| FieldError {
            field: format!("{parent}{}", error.field),
            ..error
        };
        let marks = metadata
            .labels
            .iter()
            .chain(&metadata.annotations)
            .flatten();
        let device_claims = spec.resource_claims.iter().flatten();
        Ok(Self {
            shape: PodShape::of(spec).map_err(in_object)?,
            labels: metadata.labels.iter().flatten().collect(),
            field: format!("{parent}spec"),
            priority: spec.priority,
            runtime_class: spec
                .runtime_class_name
                .clone()
                .filter(|name| !name.is_empty()),
            ephemeral_volumes: spec.volumes.iter().flatten().filter_map(claim_of).collect(),
            device_claims: device_claims
                .filter_map(|claim| claim.resource_claim_template_name.clone())
                .collect(),
            injection: injection(marks.map(|(key, value)| (key.as_str(), value.as_str()))),
        })
    }

    /// The labels of its pods.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// The claims that are made for each pod's ephemeral volumes.
    pub fn ephemeral_volumes(&self) -> &[PersistentVolumeClaim] {
        &self.ephemeral_volumes
    }

    /// The names of its ResourceClaimTemplates.
    pub fn device_claims(&self) -> &[String] {
        &self.device_claims
    }

    /// A label or annotation that asks a mutating webhook for a sidecar.
    pub fn injection(&self) -> Option<&str> {
        self.injection.as_deref()
    }
}

fn claim_of(volume: &Volume) -> Option<PersistentVolumeClaim> {
    let template = volume.ephemeral.as_ref()?.volume_claim_template.clone()?;
    Some(PersistentVolumeClaim {
        metadata: template.metadata.unwrap_or_default(),
        spec: Some(template.spec),
        status: None,
    })
}

/// The label or annotation, if any, by which a service mesh or the like is asked to inject a
/// container.
pub fn injection<'a>(mut marks: impl Iterator<Item = (&'a str, &'a str)>) -> Option<String> {
    let asks =
        |key: &str| key.contains("inject") || ["dapr.io/enabled", "istio.io/rev"].contains(&key);
    marks
        .find(|(key, value)| asks(key) && !["false", "disabled"].contains(value))
        .map(|(key, _)| key.to_owned())
}
