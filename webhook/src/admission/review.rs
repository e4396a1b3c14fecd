//! AdmissionReview on the wire: the request that kquota reads.

#![cfg_attr(
    not(feature = "simulation"),
    expect(unreachable_pub, reason = "public for the simulation")
)]

use std::collections::BTreeMap;

use k8s_openapi::api::autoscaling::v1::ScaleSpec;
use k8s_openapi::jiff::Timestamp;
use kquota_api::{Ledger, Sender, WorkloadRef};
use kquota_evaluators::cost::Evaluator;
use kquota_evaluators::stored::{Meta, evaluate};
use kquota_evaluators::{
    FieldTerms, Footprint, GroupResource, KubernetesVersion, ObjectKey, Uid, Version,
};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use smol_str::SmolStr;

use super::sender::User;

pub(super) const API_VERSION: &str = "admission.k8s.io/v1";
pub(super) const KIND: &str = "AdmissionReview";
/// The user that kube-scheduler runs as.
const SCHEDULER: &str = "system:kube-scheduler";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: SmolStr,
    kind: SmolStr,
    #[serde(borrow)]
    request: Review<'a>,
}

/// The request of an AdmissionReview. Its objects are not decoded until they are needed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review<'a> {
    /// Names the review, not its object. The answer must repeat it.
    pub uid: Uid,
    kind: Option<ObjectKind>,
    resource: Resource,
    sub_resource: Option<SmolStr>,
    namespace: Option<SmolStr>,
    operation: Operation,
    dry_run: Option<bool>,
    #[serde(default)]
    user_info: User,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct ObjectKind {
    kind: SmolStr,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(default)]
    group: SmolStr,
    /// The API version that the objects have been converted to.
    #[serde(default)]
    version: SmolStr,
    resource: SmolStr,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

/// A create or an update, reduced to what quota needs.
pub struct Write {
    /// Where the object would be stored.
    pub object: ObjectKey,
    /// The object's UID.
    pub uid: Uid,
    /// What the object belongs to.
    pub workload: WorkloadRef,
    /// Who sent it.
    pub sender: Sender,
    /// The object as it would be stored.
    pub new: Footprint,
    /// What an update replaces.
    pub old: Option<(Footprint, Version)>,
    /// The replicas that a write to `scale` asks for. `new` and `old` then lack all of the object but
    /// its name, until that has been read.
    pub scales_to: Option<u64>,
    /// Whether nothing will be stored, whatever the answer.
    pub dry_run: bool,
    /// Whether the write comes from kube-scheduler.
    pub is_the_schedulers: bool,
}

/// A create or an update, as it was sent.
pub(crate) struct Written<'a> {
    pub resource: GroupResource,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub object: &'a RawValue,
    pub old_object: Option<&'a RawValue>,
}

impl<'a> Review<'a> {
    /// Reads the body of an AdmissionReview, or says why it is none.
    pub fn parse(body: &'a [u8]) -> Result<Self, String> {
        let envelope: Envelope =
            serde_json::from_slice(body).map_err(|error| format!("not an {KIND}: {error}"))?;
        if (envelope.api_version.as_str(), envelope.kind.as_str()) != (API_VERSION, KIND) {
            return Err(format!("not an {KIND} of {API_VERSION}"));
        }
        Ok(envelope.request)
    }

    /// Whether this is a replica's test of the way from the API server to the webhook.
    pub fn is_probe(&self, own_namespace: &str) -> bool {
        self.dry_run == Some(true)
            && self.namespace.as_deref() == Some(own_namespace)
            && self.resource() == Ledger::RESOURCE
    }

    /// The kind that it is about.
    pub fn resource(&self) -> GroupResource {
        GroupResource::new(&self.resource.group, &self.resource.resource)
    }

    /// The object that it writes, whatever that may be charged. `None` if it writes none.
    pub(crate) fn written(&self) -> Option<Written<'_>> {
        if !matches!(self.operation, Operation::Create | Operation::Update) {
            return None;
        }
        Some(Written {
            resource: self.resource(),
            subresource: self.sub_resource.as_deref().unwrap_or_default(),
            namespace: self.namespace.as_deref().unwrap_or_default(),
            object: self.object?,
            old_object: self.old_object,
        })
    }

    fn workload(&self, object: &Meta) -> WorkloadRef {
        let Some(owner) = object.owner() else {
            let kind = self
                .kind
                .as_ref()
                .map_or(&self.resource.resource, |kind| &kind.kind);
            return WorkloadRef::object(kind, &object.name);
        };
        WorkloadRef::controller(&owner, object.revision())
    }

    /// The object as it would be stored, with the metadata that it has now.
    fn with_old_metadata(&self) -> Option<Box<RawValue>> {
        let mut new: BTreeMap<String, &RawValue> = serde_json::from_str(self.object?.get()).ok()?;
        let mut old: BTreeMap<String, _> = serde_json::from_str(self.old_object?.get()).ok()?;
        new.extend(old.remove_entry("metadata"));
        to_raw_value(&new).ok()
    }

    /// `None` for a request that cannot raise any charge. Its objects are read with `terms`.
    pub fn write(
        &self,
        version: KubernetesVersion,
        terms: &FieldTerms,
        now: Timestamp,
    ) -> Result<Option<Write>, String> {
        let subresource = self.sub_resource.as_deref().unwrap_or_default();
        let resource = self.resource();
        let terms = terms.of_kind(&resource, &self.resource.version);
        let raising = resource
            .evaluator()
            .map_or(&[][..], Evaluator::raising_subresources);
        let can_raise_a_charge = match self.operation {
            Operation::Create => subresource.is_empty(),
            Operation::Update => {
                matches!(subresource, "" | "status" | "scale") || raising.contains(&subresource)
            }
            Operation::Delete | Operation::Connect => false,
        };
        if !can_raise_a_charge {
            return Ok(None);
        }
        let namespace = self
            .namespace
            .clone()
            .filter(|name| !name.is_empty())
            .ok_or("the request has no namespace")?;
        let read = |field: &str, object: Option<&RawValue>| {
            let object = object.ok_or_else(|| format!("the request has no {field}"))?;
            let (meta, footprint) = evaluate(version, &resource, object, now)
                .map_err(|error| format!("cannot read {field} as {resource}: {error}"))?;
            Ok::<_, String>((meta, footprint.with_readings(terms.read(object))))
        };
        let (meta, new) = read("object", self.object)?;
        let mut old = None;
        if self.operation == Operation::Update {
            // Status reports what has already happened, so only a change of metadata that comes
            // with it can be refused.
            let reported = (subresource == "status").then(|| self.with_old_metadata());
            let before = reported.flatten();
            let (meta, footprint) = read("oldObject", before.as_deref().or(self.old_object))?;
            // An update of an object that was never stored creates it.
            old = meta.version().map(|version| (footprint, version));
        }
        let scales_to = match (subresource, self.object) {
            ("scale", Some(scale)) => Some(replicas_of(scale)?),
            _ => None,
        };
        let user = &self.user_info;
        let sender = self.object.map(|object| user.sender_of(object));
        Ok(Some(Write {
            workload: self.workload(&meta),
            sender: sender.ok_or("the request has no object")?,
            object: ObjectKey {
                resource,
                namespace,
                name: meta.name,
            },
            uid: if meta.uid.is_empty() {
                self.uid.clone()
            } else {
                meta.uid
            },
            new,
            old,
            scales_to,
            dry_run: self.dry_run.unwrap_or(false),
            is_the_schedulers: user.username == SCHEDULER,
        }))
    }
}

fn replicas_of(scale: &RawValue) -> Result<u64, String> {
    #[derive(Deserialize)]
    struct Scale {
        #[serde(default)]
        spec: ScaleSpec,
    }
    let scale: Scale = serde_json::from_str(scale.get())
        .map_err(|error| format!("cannot read object as a Scale: {error}"))?;
    let replicas = scale.spec.replicas.unwrap_or_default();
    Ok(replicas.try_into().unwrap_or_default())
}
