//! From one object's JSON to its manifest.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kquota_evaluators::{
    FieldError, GroupKind, KubernetesVersion, Labels, Owner, cost, is_namespace_name,
};
use kquota_workloads::Fields;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::body::Body;
use super::delivery::{Delivery, Deployer};
use super::id::Id;
use super::kinds::{self, Builtin};
use super::manifest::Manifest;
use super::variables::{self, UNRENDERED};
use super::{quantities, typed};
use crate::finding::{Place, Severity};

pub(super) struct Decoder {
    object: Value,
    /// What is wrong with it, short of what stops it from being decoded.
    pub problems: Vec<(Severity, FieldError)>,
}

impl Decoder {
    pub(super) fn new(object: Value) -> Self {
        Self {
            object,
            problems: Vec::new(),
        }
    }

    /// `namespace` is for an object that names none.
    pub(super) fn manifest(
        &mut self,
        kind: &GroupKind,
        namespace: &str,
        version: KubernetesVersion,
        deployer: Option<Deployer>,
        place: Option<Place>,
    ) -> Result<Manifest, FieldError> {
        let builtin = kinds::builtin(kind.group(), kind.kind());
        self.upgrade_claim();
        let metadata = self.take_metadata()?;
        if builtin.is_some_and(Builtin::is_read_whole) {
            self.problems.extend(quantities::check(&mut self.object));
        }
        let is_namespaced = builtin.is_none_or(|builtin| builtin.namespaced);
        let id = identify(kind, &metadata, is_namespaced.then_some(namespace))?;
        let labels: Labels = metadata.labels.iter().flatten().collect();
        Ok(Manifest {
            body: Body::decode(&id, &metadata, version, self)?,
            generated_name: given(metadata.name.as_deref()).is_none(),
            owner: Owner::of(
                metadata.owner_references.as_deref().unwrap_or_default(),
                &labels,
            ),
            delivery: Delivery::of(&metadata, deployer),
            id,
            place,
            labels,
            readings: Default::default(),
            ruled: None,
            written_pod: None,
        })
    }

    /// The pod template of the `manifest` that this has decoded, or the pod itself.
    pub(super) fn written_pod(&self, manifest: &Manifest) -> Option<Box<Value>> {
        let template = manifest.body.template()?;
        let parent = manifest
            .body
            .workload()
            .map_or("", |workload| workload.controller().template_field());
        let written = parent
            .split_terminator('.')
            .fold(&self.object, |value, key| &value[key]);
        let map = |marks: &Labels| Value::from_iter(marks.iter());
        let metadata =
            json!({"labels": map(template.labels()), "annotations": map(template.annotations())});
        Some(json!({"metadata": metadata, "spec": written["spec"]}).into())
    }

    /// Gives a `v1beta1` claim, or the one in such a template, the shape that `v1` has.
    fn upgrade_claim(&mut self) {
        if self.object["apiVersion"] != "resource.k8s.io/v1beta1" {
            return;
        }
        for place in ["/spec", "/spec/spec"] {
            if let Some(spec) = self.object.pointer_mut(place) {
                cost::upgrade_claim_spec(spec);
            }
        }
    }

    /// Leaves only the object's other fields.
    fn take_metadata(&mut self) -> Result<ObjectMeta, FieldError> {
        let mut head = json!({"metadata": self.object["metadata"].take()});
        // Metadata has no quantities, but its nulls must be settled too.
        quantities::check(&mut head);
        if let Some(fields) = self.object.as_object_mut() {
            fields.retain(|key, _| !["apiVersion", "kind", "metadata"].contains(&key.as_str()));
        }
        let unknown = |field| self.problems.push((Severity::Warning, field));
        typed::decode(
            head.get("metadata").unwrap_or(&json!({})),
            "metadata",
            unknown,
        )
    }
}

impl Fields for Decoder {
    fn json(&self) -> &Value {
        &self.object
    }

    fn typed<T: DeserializeOwned>(&mut self) -> Result<T, FieldError> {
        typed::decode(&self.object, "", |field| {
            self.problems.push((Severity::Warning, field));
        })
    }
}

/// `default_namespace` is `None` for a cluster-scoped kind.
fn identify(
    kind: &GroupKind,
    metadata: &ObjectMeta,
    default_namespace: Option<&str>,
) -> Result<Id, FieldError> {
    let Some(name) = given(metadata.name.as_deref()).or(given(metadata.generate_name.as_deref()))
    else {
        let reason = format!("missing; every {} needs a name", kind.kind());
        return Err(FieldError {
            field: "metadata.name".into(),
            reason,
        });
    };
    let namespace =
        default_namespace.map(|default| given(metadata.namespace.as_deref()).unwrap_or(default));
    if name.contains("{{") {
        return Err(FieldError::new("metadata.name", UNRENDERED));
    }
    if kind.group().is_empty() && kind.kind() == "Namespace" && metadata.name.is_some() {
        check_namespace_name("metadata.name", name)?;
    }
    if let Some(written) = given(metadata.namespace.as_deref())
        && namespace.is_some()
    {
        check_namespace_name("metadata.namespace", written)?;
    }
    Ok(Id {
        group: kind.group().into(),
        kind: kind.kind().into(),
        namespace: namespace.map(Into::into),
        name: name.into(),
    })
}

/// A quota in a namespace that cannot exist would cover nothing, and so let anything pass.
fn check_namespace_name(field: &str, name: &str) -> Result<(), FieldError> {
    if is_namespace_name(name) {
        return Ok(());
    }
    let reason = match variables::unfilled(name) {
        Some(cause) => cause.into(),
        None => format!(
            "no namespace can be named {name:?}; use up to 63 lower-case letters, digits and hyphens"
        ),
    };
    Err(FieldError::new(field, reason))
}

fn given(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty())
}
