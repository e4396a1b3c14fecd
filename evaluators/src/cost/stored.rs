//! From an object's JSON to the small values that kquota keeps.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use crate::cost::StoredSpec;
use crate::{
    FieldError, Footprint, GroupResource, KubernetesVersion, Labels, Owner, PodNetwork, Uid,
    Version, cost,
};

/// How long a pod stays charged after its grace. A delete with no grace is two writes, a mark and
/// then the removal, and a pod admitted on the mark could be stored while the old one still is.
const REMOVAL: SignedDuration = SignedDuration::from_secs(3);

/// Never over: in these fields JSON can be nested deeper than serde will decode, which would make an
/// object unreadable, and so free. No evaluator reads them.
const FREE_FORM: [&[&str]; 4] = [
    &["metadata", "managedFields"],
    &["spec", "devices", "config"],
    &["status", "allocation", "devices", "config"],
    &["status", "devices"],
];

/// The labels by which controllers tell one template of a workload from the next.
const REVISION_LABELS: [&str; 3] = [
    "pod-template-hash",
    "controller-revision-hash",
    "batch.kubernetes.io/controller-uid",
];

/// An object that its evaluator cannot read.
#[derive(Debug, thiserror::Error)]
pub enum ConvertError {
    /// It does not have the shape of its kind.
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    /// It has the shape, but a value in it is not valid.
    #[error(transparent)]
    Field(#[from] FieldError),
}

/// The metadata that kquota reads. Annotations are not among it: one of them can hold a copy of a
/// Secret.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    /// Its name.
    pub name: SmolStr,
    /// Empty if its kind has none.
    pub namespace: SmolStr,
    /// Tells it from earlier and later objects of its name.
    pub uid: Uid,
    /// Its own labels, not those of a template in it.
    pub labels: Labels,
    /// Rises with each change of spec, in the kinds that have it.
    pub generation: Option<i64>,
    resource_version: SmolStr,
    owner_references: Option<Vec<OwnerReference>>,
    deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
}

#[derive(Deserialize)]
struct WithMeta<T> {
    metadata: T,
}

impl Meta {
    /// Reads an object's metadata, and skips the rest.
    pub fn of(object: &RawValue) -> serde_json::Result<Self> {
        serde_json::from_str(object.get()).map(|object: WithMeta<Self>| object.metadata)
    }

    /// Reads the version alone, so that a watch gets past an object whatever else is wrong with it.
    pub fn version_of(object: &RawValue) -> serde_json::Result<Version> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Versioned {
            resource_version: Version,
        }
        serde_json::from_str(object.get())
            .map(|object: WithMeta<Versioned>| object.metadata.resource_version)
    }

    /// `None` for an object that has not been stored.
    pub fn version(&self) -> Option<Version> {
        self.resource_version.parse().ok().map(Version)
    }

    /// Whether its deletion has begun.
    pub fn is_being_deleted(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// The workload that it belongs to, if any.
    pub fn owner(&self) -> Option<Owner> {
        Owner::of(self.owner_references.as_deref()?, &self.labels)
    }

    /// The kind that its controlling owner reference names.
    pub fn controller_kind(&self) -> Option<&str> {
        let mut references = self.owner_references.iter().flatten();
        let controller = references.find(|owner| owner.controller == Some(true))?;
        Some(&controller.kind)
    }

    /// Which of its workload's templates it was made from. It is empty if no label says so.
    pub fn revision(&self) -> &str {
        let mut labels = REVISION_LABELS.into_iter();
        let revision = labels.find_map(|label| self.labels.get(label));
        revision.unwrap_or_default()
    }
}

/// Evaluates an object of any resource, as it stands at `now`.
pub fn evaluate(
    version: KubernetesVersion,
    resource: &GroupResource,
    object: &RawValue,
    now: Timestamp,
) -> Result<(Meta, Footprint), ConvertError> {
    if *resource == GroupResource::PODS {
        return pod(version, object.get(), now);
    }
    let meta = Meta::of(object)?;
    let mut text = Text {
        object,
        upgrade_spec: resource.evaluator().and_then(|it| it.upgrade_spec),
    };
    let evaluated = cost::evaluate(version, resource, &mut text)?;
    let footprint =
        evaluated.unwrap_or_else(|| cost::counted(resource.clone(), meta.labels.clone()));
    Ok((meta, footprint))
}

/// An object less the fields at these paths, which are skipped and never decoded.
fn without(object: &RawValue, paths: &[&[&str]]) -> serde_json::Result<Box<RawValue>> {
    if paths.is_empty() || !object.get().starts_with('{') {
        return Ok(object.to_owned());
    }
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(object.get())?;
    let mut kept = BTreeMap::new();
    for (name, value) in fields {
        let below = paths
            .iter()
            .filter_map(|path| path.strip_prefix(&[name.as_str()]));
        let below: Vec<_> = below.collect();
        if !below.iter().any(|path| path.is_empty()) {
            let value = without(value, &below)?;
            kept.insert(name, value);
        }
    }
    serde_json::value::to_raw_value(&kept)
}

struct Text<'a> {
    object: &'a RawValue,
    upgrade_spec: Option<fn(&mut Value)>,
}

impl cost::Decode for Text<'_> {
    type Error = ConvertError;

    fn object<T: serde::de::DeserializeOwned>(&mut self) -> Result<T, ConvertError> {
        let text = without(self.object, &FREE_FORM)?;
        let Some(upgrade_spec) = self.upgrade_spec else {
            return Ok(serde_json::from_str(text.get())?);
        };
        let mut fields: serde_json::Map<String, Value> = serde_json::from_str(text.get())?;
        fields.remove("apiVersion");
        if let Some(spec) = fields.get_mut("spec") {
            upgrade_spec(spec);
        }
        Ok(serde_json::from_value(fields.into())?)
    }
}

/// Pods are the busy path. One pass reads them, and skips `managedFields`, which can be half of the
/// text.
fn pod(
    version: KubernetesVersion,
    text: &str,
    now: Timestamp,
) -> Result<(Meta, Footprint), ConvertError> {
    #[derive(Deserialize)]
    enum Kind {
        Pod,
    }
    #[derive(Deserialize)]
    struct Parts {
        #[serde(rename = "kind")]
        _kind: Option<Kind>,
        metadata: Meta,
        spec: Option<StoredSpec>,
        status: Option<PodStatus>,
    }
    let Parts {
        metadata: meta,
        spec,
        status,
        ..
    } = serde_json::from_str(text)?;
    let metadata = ObjectMeta {
        generation: meta.generation,
        deletion_timestamp: meta.deletion_timestamp.clone(),
        deletion_grace_period_seconds: meta.deletion_grace_period_seconds,
        ..ObjectMeta::default()
    };
    let spec = spec.unwrap_or_default();
    let is_on_host_network = spec.host_network == Some(true);
    let mut footprint = cost::pod_on(version, &spec.into_shape()?, &metadata, status.as_ref())?;
    if let Some(status) = &status
        && !cost::has_finished(status)
    {
        let has_node = footprint.placement.node.is_some();
        footprint.network = PodNetwork::of(has_node, is_on_host_network, status);
    }
    footprint.labels = meta.labels.clone();
    footprint.charged_until = footprint
        .charged_until
        .and_then(|until| until.checked_add(REMOVAL).ok());
    Ok((meta, footprint.at(now)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_marked_as_deleted_is_charged_until_it_has_had_time_to_go() {
        let metadata =
            json!({"deletionTimestamp": "2030-01-01T00:00:00Z", "deletionGracePeriodSeconds": 0});
        let pod =
            serde_json::value::to_raw_value(&json!({"metadata": metadata, "status": {}})).unwrap();
        for (now, want) in [
            ("2030-01-01T00:00:02Z", "count/pods=1,pods=1"),
            ("2030-01-01T00:00:04Z", "count/pods=1"),
        ] {
            let (_, footprint) = evaluate(
                Default::default(),
                &GroupResource::PODS,
                &pod,
                now.parse().unwrap(),
            )
            .unwrap();
            assert_eq!(footprint.cost.amounts().to_string(), want, "{now}");
        }
    }
}
