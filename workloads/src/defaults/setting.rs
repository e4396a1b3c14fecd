//! The objects that give pods and claims their defaults and their bounds.

use k8s_openapi::api::core::v1::LimitRange;
use k8s_openapi::api::node::v1::{RuntimeClass, Scheduling};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kquota_evaluators::{FieldError, ResourceList};

use super::limit_range::Limits;
use crate::Fields;

const DEFAULT_CLASS_MARKS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

/// What a LimitRange, a PriorityClass, a RuntimeClass or a StorageClass says.
#[derive(PartialEq)]
pub struct Setting(pub(super) Body);

#[derive(PartialEq)]
pub(super) enum Body {
    LimitRange(Limits),
    PriorityClass {
        value: i32,
        is_default: bool,
    },
    RuntimeClass {
        overhead: ResourceList,
        scheduling: Scheduling,
    },
    StorageClass {
        is_default: bool,
        created: Option<Time>,
    },
}

impl Setting {
    /// The requests that it gives to containers which lack them. Only a LimitRange has any.
    pub fn default_requests(&self) -> ResourceList {
        match &self.0 {
            Body::LimitRange(limits) => limits.default_requests(),
            _ => ResourceList::default(),
        }
    }

    /// Reads an object of a built-in kind. `None` for any other than those.
    pub fn decode(
        kind: &str,
        metadata: &ObjectMeta,
        from: &mut impl Fields,
    ) -> Result<Option<Self>, FieldError> {
        let body = match kind {
            "LimitRange" => Body::LimitRange(Limits::of(&from.typed::<LimitRange>()?)?),
            "PriorityClass" => priority_class(&from.typed()?),
            "RuntimeClass" => runtime_class(from.typed()?)?,
            "StorageClass" => storage_class(metadata),
            _ => return Ok(None),
        };
        Ok(Some(Self(body)))
    }
}

fn priority_class(class: &PriorityClass) -> Body {
    Body::PriorityClass {
        value: class.value.unwrap_or(0),
        is_default: class.global_default == Some(true),
    }
}

fn runtime_class(class: RuntimeClass) -> Result<Body, FieldError> {
    let fixed = class.overhead.and_then(|overhead| overhead.pod_fixed);
    Ok(Body::RuntimeClass {
        overhead: ResourceList::parse(fixed.as_ref(), "overhead.podFixed")?,
        scheduling: class.scheduling.unwrap_or_default(),
    })
}

fn storage_class(metadata: &ObjectMeta) -> Body {
    let mut annotations = metadata.annotations.iter().flatten();
    let is_default = annotations
        .any(|(key, value)| DEFAULT_CLASS_MARKS.contains(&key.as_str()) && value == "true");
    Body::StorageClass {
        is_default,
        created: metadata.creation_timestamp.clone(),
    }
}
