//! A pod as its author wrote it.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodSpec, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kquota_evaluators::cost::{PodShape, Requirements};
use kquota_evaluators::{FieldError, Labels, Readings};

/// A pod as written, before any default.
#[derive(Clone)]
pub struct Template {
    pub(crate) shape: PodShape,
    pub(crate) labels: Labels,
    /// Where the pod's `spec` stands in its object.
    pub(crate) field: String,
    pub(crate) priority: Option<i32>,
    pub(crate) runtime_class: Option<String>,
    ephemeral_volumes: Vec<PersistentVolumeClaim>,
    device_claims: Vec<String>,
    annotations: Labels,
    uses_host_network: bool,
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
            annotations: metadata.annotations.iter().flatten().collect(),
            uses_host_network: spec.host_network == Some(true),
        })
    }

    /// Gives its pods what the `fields` of Meters have read of it.
    pub fn set_readings(&mut self, readings: Readings) {
        self.shape.readings = readings;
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

    /// The annotations of its pods.
    pub fn annotations(&self) -> &Labels {
        &self.annotations
    }

    /// Whether its pods share their node's network, which keeps a service mesh out of them.
    pub fn uses_host_network(&self) -> bool {
        self.uses_host_network
    }

    /// Whether it has `spec.resources`.
    pub fn has_pod_level_resources(&self) -> bool {
        self.shape.pod_level.is_some()
    }

    /// The PriorityClass that it names.
    pub fn priority_class(&self) -> Option<&str> {
        self.shape.priority_class.as_deref()
    }

    /// Whether it names a RuntimeClass, which may add to its charge.
    pub fn has_runtime_class(&self) -> bool {
        self.runtime_class.is_some()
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

/// The containers that one mutating webhook adds to a pod.
pub struct Sidecars {
    /// A pod of only those containers.
    pub shape: PodShape,
    /// Whether a container that the pod has already is a patch to the webhook's of the same name.
    /// Otherwise the pod's own stays as it is, unless it has no resources at all.
    pub merges: bool,
}

impl Sidecars {
    /// Puts them before the pod's own containers.
    pub(crate) fn inject(&self, pod: &mut PodShape) {
        for sidecar in self.shape.containers.iter().rev() {
            let mut sidecar = sidecar.clone();
            if let Some(index) = pod
                .containers
                .iter()
                .position(|own| own.name == sidecar.name)
            {
                let own = &mut pod.containers[index].resources;
                if !self.merges {
                    if *own == Requirements::default() {
                        *own = sidecar.resources;
                    }
                    continue;
                }
                // The API server has defaulted the requests before it calls the webhook.
                own.requests.fill_from(&own.limits);
                own.requests.fill_from(&sidecar.resources.requests);
                own.limits.fill_from(&sidecar.resources.limits);
                sidecar.resources = pod.containers.remove(index).resources;
            }
            pod.containers.insert(0, sidecar);
        }
    }
}
