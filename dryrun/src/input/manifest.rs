//! An object of the input, reduced to what bears on quota.

use std::fmt;

use k8s_openapi::api::core::v1::{LimitRange, PersistentVolumeClaim, Pod, ResourceQuota, Service};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceClaimTemplate};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kquota_evaluators::{
    ClusterQuotaSpec, FieldError, Footprint, GroupResource, Labels, Owner, Quota, ResourceList, cost,
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::finding::Place;
use crate::input::kinds;
use crate::model::policy::Bounds;
use crate::model::workload::{Template, Workload};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Id {
    #[serde(skip)]
    pub group: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl Id {
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    /// An object of a built-in kind in the same namespace.
    pub fn sibling(&self, kind: &str, name: &str) -> Self {
        let group = kinds::builtin_by_kind(kind).map_or("", |builtin| builtin.kind.group()).into();
        Self { group, kind: kind.into(), namespace: self.namespace.clone(), name: name.into() }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

pub struct Manifest {
    pub id: Id,
    /// `None` for an object read from a cluster.
    pub place: Option<Place>,
    /// With `generateName`, giving an object twice makes two.
    pub generated_name: bool,
    pub owner: Option<Owner>,
    pub labels: Labels,
    pub body: Body,
}

pub enum Body {
    Pod(Template),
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
        min: u64,
        max: u64,
    },
    /// With its spec as written, and the usage in its status.
    Quota {
        quota: Box<Quota>,
        spec: Value,
        used: ResourceList,
    },
    LimitRange(Vec<Bounds>),
    Namespace,
    PriorityClass {
        value: i32,
        global_default: bool,
    },
    RuntimeClass {
        overhead: ResourceList,
    },
    StorageClass {
        default: bool,
        created: Option<Time>,
    },
    Definition {
        kind: String,
        resource: GroupResource,
        namespaced: bool,
    },
    Other,
}

/// An object's fields other than `apiVersion`, `kind` and `metadata`.
pub trait Decode {
    fn json(&self) -> &Value;
    fn typed<T: DeserializeOwned>(&mut self) -> Result<T, FieldError>;
}

struct WithMetadata<'a, D>(&'a ObjectMeta, &'a mut D);

impl<D: Decode> cost::Decode for WithMetadata<'_, D> {
    type Error = FieldError;

    fn object<T: DeserializeOwned + k8s_openapi::Metadata<Ty = ObjectMeta>>(&mut self) -> Result<T, FieldError> {
        let mut object: T = self.1.typed()?;
        object.metadata_mut().clone_from(self.0);
        Ok(object)
    }
}

#[derive(Deserialize)]
struct ClusterQuota {
    spec: ClusterQuotaSpec,
    #[serde(rename = "status")]
    _status: Option<IgnoredAny>,
}

impl Body {
    pub fn decode(id: &Id, metadata: &ObjectMeta, from: &mut impl Decode) -> Result<Self, FieldError> {
        let Some(builtin) = kinds::builtin(&id.group, &id.kind) else { return Ok(Self::Other) };
        let quota = |quota: Quota, json: &Value| {
            let used = ResourceList::deserialize(&json["status"]["used"]).unwrap_or_default();
            Self::Quota { quota: quota.into(), spec: json["spec"].clone(), used }
        };
        Ok(match builtin.kind.kind() {
            "Pod" => Self::Pod(Template::new(Some(metadata), from.typed::<Pod>()?.spec.as_ref(), "")?),
            "Service" => {
                let service = Service { metadata: metadata.clone(), ..from.typed()? };
                let spec = service.spec.as_ref().filter(|spec| spec.type_.as_deref() != Some("ExternalName"));
                let has_endpoints =
                    spec.and_then(|spec| spec.selector.as_ref()).is_some_and(|selector| !selector.is_empty());
                Self::Service { footprint: cost::service(&service), has_endpoints }
            }
            "PersistentVolumeClaim" => {
                Self::VolumeClaim(PersistentVolumeClaim { metadata: metadata.clone(), ..from.typed()? }.into())
            }
            "ResourceClaimTemplate" => {
                let template = from.typed::<ResourceClaimTemplate>()?.spec.unwrap_or_default();
                let claim = ResourceClaim {
                    metadata: template.metadata.unwrap_or_default(),
                    spec: template.spec,
                    status: None,
                };
                Self::ResourceClaimTemplate(cost::resource_claim(&claim))
            }
            "HorizontalPodAutoscaler" => autoscaler(id, &from.json()["spec"])?,
            "ResourceQuota" => {
                let spec = from.typed::<ResourceQuota>()?.spec.unwrap_or_default();
                quota(Quota::from_resource_quota(id.namespace(), &id.name, &spec)?, from.json())
            }
            "ClusterQuota" => {
                quota(Quota::from_cluster_quota(&id.name, &from.typed::<ClusterQuota>()?.spec)?, from.json())
            }
            "LimitRange" => Self::LimitRange(Bounds::of(&from.typed::<LimitRange>()?)?),
            "Namespace" => Self::Namespace,
            "PriorityClass" => {
                let class: PriorityClass = from.typed()?;
                Self::PriorityClass {
                    value: class.value.unwrap_or(0),
                    global_default: class.global_default == Some(true),
                }
            }
            "RuntimeClass" => {
                let fixed = from.typed::<RuntimeClass>()?.overhead.and_then(|overhead| overhead.pod_fixed);
                Self::RuntimeClass { overhead: ResourceList::parse(fixed.as_ref(), "overhead.podFixed")? }
            }
            "StorageClass" => {
                let marks =
                    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
                let default = metadata
                    .annotations
                    .iter()
                    .flatten()
                    .any(|(key, value)| marks.contains(&key.as_str()) && value == "true");
                Self::StorageClass { default, created: metadata.creation_timestamp.clone() }
            }
            "CustomResourceDefinition" => {
                let text = |pointer: &str| from.json().pointer(pointer).and_then(Value::as_str).unwrap_or_default();
                let resource = GroupResource::new(text("/spec/group"), text("/spec/names/plural"));
                Self::Definition {
                    kind: text("/spec/names/kind").into(),
                    resource,
                    namespaced: text("/spec/scope") != "Cluster",
                }
            }
            kind => match Workload::decode(kind, from)? {
                Some(workload) => Self::Workload(workload.into()),
                None => cost::evaluate(&builtin.resource, &mut WithMetadata(metadata, from))?
                    .map_or(Self::Other, Self::Evaluated),
            },
        })
    }

    /// Whether this is applied before the rest of the input, wherever it stands.
    pub fn is_policy(&self) -> bool {
        use Body::*;
        matches!(
            self,
            Quota { .. }
                | LimitRange(_)
                | Namespace
                | PriorityClass { .. }
                | RuntimeClass { .. }
                | StorageClass { .. }
                | Definition { .. }
        )
    }
}

/// These fields are the same in every version of the kind.
fn autoscaler(id: &Id, spec: &Value) -> Result<Body, FieldError> {
    let wrong = |field: &str| FieldError {
        field: format!("spec.{field}"),
        reason: "must be a whole number of replicas".into(),
    };
    let count =
        |field: &str| spec[field].as_u64().filter(|count| *count <= i32::MAX as u64).ok_or_else(|| wrong(field));
    let target = |field: &str| spec["scaleTargetRef"][field].as_str().unwrap_or_default();
    let min = if spec["minReplicas"].is_null() { 1 } else { count("minReplicas")? };
    Ok(Body::Autoscaler { target: id.sibling(target("kind"), target("name")), min, max: count("maxReplicas")? })
}
