//! What is kept of each kind of object, beside its metadata.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, ResourceQuota, Service, Taint};
use k8s_openapi::api::resource::v1::{
    DeviceClass, DeviceClassSpec, ResourceClaim, ResourceClaimTemplate,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kquota_api::{ClusterQuotaSpec, MeterSpec, QuotaGrantSpec, validate_shares};
use kquota_evaluators::{
    FieldError, Footprint, Grant, GroupResource, KubernetesVersion, Labels, Meter, Quota, cost,
};
use kquota_workloads::{Fields, Resizing, Scaling, Setting, Template, Workload};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::id::Id;
use super::kinds::{self, Builtin};
use super::quota::QuotaManifest;
use super::unseen::Unseen;
use super::variables;

pub(crate) enum Body {
    Pod(Box<Template>),
    Workload(Box<Workload>),
    Service {
        footprint: Footprint,
        has_endpoints: bool,
    },
    VolumeClaim(Box<PersistentVolumeClaim>),
    /// Of a kind with an evaluator, to which the cluster applies no defaults and adds nothing.
    Evaluated(Footprint),
    ResourceClaimTemplate(Footprint),
    Autoscaler {
        target: Id,
        bounds: Scaling,
    },
    VerticalAutoscaler {
        target: Id,
        resizing: Resizing,
    },
    Quota(Box<QuotaManifest>),
    Grant {
        /// The name of its ClusterQuota.
        quota: String,
        grant: Box<Grant>,
    },
    Meter(Arc<Meter>),
    Setting(Setting),
    Namespace {
        annotations: Labels,
    },
    DeviceClass(Box<DeviceClass>),
    Node {
        taints: Vec<Taint>,
    },
    Definition(Definition),
    /// Where a namespace stands in a tree of namespaces.
    Branch(Box<Branch>),
    /// What a custom resource leads to, and no rule counts.
    Unseen(Vec<Unseen>),
    /// A custom resource that rules out what another would lead to. See [`Unseen::unless`].
    RulesOut(Vec<String>),
    Other,
}

/// A namespace that has these labels, and passes them on to all those below it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Branch {
    pub name: String,
    pub parent: Option<String>,
    #[serde(default)]
    pub labels: Labels,
}

/// Which resource a kind is, as a CRD or a cluster says.
pub(crate) struct Definition {
    pub kind: String,
    pub resource: GroupResource,
    pub namespaced: bool,
}

/// Any object's spec. Its status is named only so that it is no unknown field.
#[derive(Deserialize)]
struct WithSpec<T> {
    spec: T,
    #[serde(rename = "status")]
    _status: Option<Value>,
}

struct WithMetadata<'a, F>(&'a ObjectMeta, &'a mut F);

impl<F: Fields> cost::Decode for WithMetadata<'_, F> {
    type Error = FieldError;

    fn object<T: DeserializeOwned + k8s_openapi::Metadata<Ty = ObjectMeta>>(
        &mut self,
    ) -> Result<T, FieldError> {
        let mut object: T = self.1.typed()?;
        object.metadata_mut().clone_from(self.0);
        Ok(object)
    }
}

impl Body {
    pub(crate) fn decode(
        id: &Id,
        metadata: &ObjectMeta,
        version: KubernetesVersion,
        from: &mut impl Fields,
    ) -> Result<Self, FieldError> {
        let Some(builtin) = kinds::builtin(&id.group, &id.kind) else {
            return Ok(Self::Other);
        };
        let body = match builtin.kind.kind() {
            "Pod" => pod(
                Pod {
                    metadata: metadata.clone(),
                    ..from.typed()?
                },
                version,
            )?,
            "Service" => service(&Service {
                metadata: metadata.clone(),
                ..from.typed()?
            })?,
            "PersistentVolumeClaim" => Self::VolumeClaim(
                PersistentVolumeClaim {
                    metadata: metadata.clone(),
                    ..from.typed()?
                }
                .into(),
            ),
            "ResourceClaimTemplate" => claim_template(from.typed()?),
            "HorizontalPodAutoscaler" => autoscaler(id, &from.json()["spec"])?,
            "ResourceQuota" => {
                let spec = from.typed::<ResourceQuota>()?.spec.unwrap_or_default();
                quota(
                    Quota::from_resource_quota(id.namespace(), &id.name, &spec, version)?,
                    from.json(),
                )
            }
            "ClusterQuota" => {
                let WithSpec::<ClusterQuotaSpec> { spec, .. } = from.typed()?;
                let written = spec.to_quota(&id.name, version)?;
                validate_shares(&written)?;
                quota(written, from.json())
            }
            "QuotaGrant" => {
                let WithSpec::<QuotaGrantSpec> { spec, .. } = from.typed()?;
                Self::Grant {
                    grant: spec.to_grant(&id.name)?.into(),
                    quota: spec.quota,
                }
            }
            "Meter" => {
                refuse_bare_fractions("spec", &from.json()["spec"])?;
                let WithSpec::<MeterSpec> { spec, .. } = from.typed()?;
                Self::Meter(spec.to_meter(&id.name)?.into())
            }
            "Namespace" => Self::Namespace {
                annotations: metadata.annotations.iter().flatten().collect(),
            },
            "DeviceClass" => device_class(metadata, &from.json()["spec"]),
            "Node" => node(&from.json()["spec"])?,
            "CustomResourceDefinition" => definition(&from.json()["spec"]),
            _ => Self::of_other_kind(builtin, metadata, version, from)?,
        };
        Ok(body)
    }

    fn of_other_kind(
        builtin: &Builtin,
        metadata: &ObjectMeta,
        version: KubernetesVersion,
        from: &mut impl Fields,
    ) -> Result<Self, FieldError> {
        let kind = builtin.kind.kind();
        if let Some(setting) = Setting::decode(kind, metadata, from)? {
            return Ok(Self::Setting(setting));
        }
        if let Some(workload) = Workload::decode(kind, from)? {
            return Ok(Self::Workload(workload.into()));
        }
        let footprint = cost::evaluate(
            version,
            &builtin.resource,
            &mut WithMetadata(metadata, from),
        )?;
        Ok(footprint.map_or(Self::Other, Self::Evaluated))
    }

    /// Whether other objects depend on this, so that it is applied before them, wherever it stands.
    pub(crate) fn is_prerequisite(&self) -> bool {
        matches!(
            self,
            Self::Quota(_)
                | Self::Grant { .. }
                | Self::Meter(_)
                | Self::Setting(_)
                | Self::Namespace { .. }
                | Self::Definition(_)
        )
    }

    pub(crate) fn quota(&self) -> Option<&QuotaManifest> {
        match self {
            Self::Quota(quota) => Some(quota),
            _ => None,
        }
    }

    pub(crate) fn meter(&self) -> Option<&Arc<Meter>> {
        match self {
            Self::Meter(meter) => Some(meter),
            _ => None,
        }
    }

    pub(crate) fn workload(&self) -> Option<&Workload> {
        match self {
            Self::Workload(workload) => Some(workload),
            _ => None,
        }
    }

    /// What its pods are made from, or the pod itself.
    pub(crate) fn template(&self) -> Option<&Template> {
        match self {
            Self::Pod(template) => Some(template),
            other => Some(other.workload()?.template()),
        }
    }
}

fn pod(pod: Pod, version: KubernetesVersion) -> Result<Body, FieldError> {
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    if matches!(phase, Some("Succeeded" | "Failed")) {
        return cost::pod(&pod, version).map(Body::Evaluated);
    }
    let template = Template::of_pod(&pod.metadata, &pod.spec.unwrap_or_default())?;
    Ok(Body::Pod(template.into()))
}

fn service(service: &Service) -> Result<Body, FieldError> {
    // Its type decides its charge.
    let written_type = service.spec.as_ref().and_then(|spec| spec.type_.as_deref());
    if let Some(cause) = written_type.and_then(variables::unfilled) {
        return Err(FieldError::new("spec.type", cause));
    }
    let spec = service
        .spec
        .as_ref()
        .filter(|spec| spec.type_.as_deref() != Some("ExternalName"));
    let selector = spec.and_then(|spec| spec.selector.as_ref());
    let has_endpoints = selector.is_some_and(|selector| !selector.is_empty());
    Ok(Body::Service {
        footprint: cost::service(service),
        has_endpoints,
    })
}

fn claim_template(template: ResourceClaimTemplate) -> Body {
    let template = template.spec.unwrap_or_default();
    let claim = ResourceClaim {
        metadata: template.metadata.unwrap_or_default(),
        spec: template.spec,
        status: None,
    };
    Body::ResourceClaimTemplate(cost::resource_claim(&claim))
}

fn quota(quota: Quota, json: &Value) -> Body {
    Body::Quota(QuotaManifest::new(quota, json).into())
}

/// A CRD takes a quantity only as a whole number or as a string.
fn refuse_bare_fractions(field: &str, value: &Value) -> Result<(), FieldError> {
    match value {
        Value::Number(number) if number.is_f64() => Err(FieldError::new(
            field,
            format!("must be of type integer or string; write \"{number}\" in quotes"),
        )),
        Value::Array(items) => (0..).zip(items).try_for_each(|(index, item)| {
            refuse_bare_fractions(&format!("{field}[{index}]"), item)
        }),
        Value::Object(fields) => fields
            .iter()
            .try_for_each(|(name, value)| refuse_bare_fractions(&format!("{field}.{name}"), value)),
        _ => Ok(()),
    }
}

fn node(spec: &Value) -> Result<Body, FieldError> {
    let taints = Option::<Vec<Taint>>::deserialize(&spec["taints"])
        .map_err(|error| FieldError::new("spec.taints", error.to_string()))?;
    Ok(Body::Node {
        taints: taints.unwrap_or_default(),
    })
}

/// This field is the same in every version of the kind.
fn device_class(metadata: &ObjectMeta, spec: &Value) -> Body {
    let spec = DeviceClassSpec {
        extended_resource_name: spec["extendedResourceName"].as_str().map(Into::into),
        ..DeviceClassSpec::default()
    };
    Body::DeviceClass(Box::new(DeviceClass {
        metadata: metadata.clone(),
        spec: Some(spec),
    }))
}

fn definition(spec: &Value) -> Body {
    let text = |pointer: &str| {
        spec.pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    Body::Definition(Definition {
        kind: text("/names/kind").into(),
        resource: GroupResource::new(text("/group"), text("/names/plural")),
        namespaced: text("/scope") != "Cluster",
    })
}

/// These fields are the same in every version of the kind.
fn autoscaler(id: &Id, spec: &Value) -> Result<Body, FieldError> {
    let wrong = |field: &str| FieldError {
        field: format!("spec.{field}"),
        reason: "must be a whole number of replicas".into(),
    };
    let count = |field: &str| {
        spec[field]
            .as_u64()
            .filter(|count| *count <= i32::MAX as u64)
            .ok_or_else(|| wrong(field))
    };
    let target = |field: &str| spec["scaleTargetRef"][field].as_str().unwrap_or_default();
    let min = if spec["minReplicas"].is_null() {
        1
    } else {
        count("minReplicas")?
    };
    let bounds = Scaling::between(min, count("maxReplicas")?);
    Ok(Body::Autoscaler {
        target: id.sibling(target("apiVersion"), target("kind"), target("name")),
        bounds,
    })
}
