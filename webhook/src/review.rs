//! AdmissionReview on the wire: the request that kquota reads, and its answer.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kquota_controller::evaluate;
use kquota_evaluators::{Footprint, GroupResource, ObjectKey, Owner, Uid, Version};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use smol_str::SmolStr;

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";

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
    pub uid: Uid,
    resource: Resource,
    sub_resource: Option<SmolStr>,
    namespace: Option<SmolStr>,
    operation: Operation,
    dry_run: Option<bool>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(default)]
    group: SmolStr,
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
    pub object: ObjectKey,
    pub uid: Uid,
    pub owner: Option<Owner>,
    pub new: Footprint,
    /// What an update replaces.
    pub old: Option<(Footprint, Version)>,
    pub dry_run: bool,
}

impl<'a> Review<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, String> {
        let envelope: Envelope = serde_json::from_slice(body).map_err(|error| format!("not an {KIND}: {error}"))?;
        if (envelope.api_version.as_str(), envelope.kind.as_str()) != (API_VERSION, KIND) {
            return Err(format!("not an {KIND} of {API_VERSION}"));
        }
        Ok(envelope.request)
    }

    /// `None` for a request that cannot raise any charge.
    pub fn write(&self, now: Timestamp) -> Result<Option<Write>, String> {
        let subresource = self.sub_resource.as_deref().unwrap_or_default();
        if !matches!(
            (&self.operation, subresource),
            (Operation::Create, "") | (Operation::Update, "" | "resize" | "status")
        ) {
            return Ok(None);
        }
        let namespace = self.namespace.clone().filter(|name| !name.is_empty()).ok_or("the request has no namespace")?;
        let kind = GroupResource::new(&self.resource.group, &self.resource.resource);
        let read = |field: &str, object: Option<&RawValue>| {
            let object = object.ok_or_else(|| format!("the request has no {field}"))?;
            evaluate(&kind, object, now).map_err(|error| format!("cannot read {field} as {kind}: {error}"))
        };
        let (meta, new) = read("object", self.object)?;
        let mut old = None;
        if self.operation == Operation::Update {
            let (meta, mut footprint) = read("oldObject", self.old_object)?;
            if subresource == "status" {
                // Status reports what has already happened, so only its relabelling can be refused.
                footprint.cost = new.cost.clone();
            }
            // An update of an object that was never stored creates it.
            old = meta.version().map(|version| (footprint, version));
        }
        Ok(Some(Write {
            owner: meta.owner(),
            object: ObjectKey { kind, namespace, name: meta.name },
            uid: if meta.uid.as_str().is_empty() { self.uid.clone() } else { meta.uid },
            new,
            old,
            dry_run: self.dry_run.unwrap_or(false),
        }))
    }
}

/// What is said about an admitted request.
#[derive(Default)]
pub struct Remarks {
    pub warnings: Vec<String>,
    /// For the audit log: what quotas in Audit mode would have refused.
    pub audit: Vec<String>,
}

/// There is no default: a request is allowed only by saying so.
pub enum Answer {
    Allowed(Remarks),
    Refused(String),
    TryAgain(String),
    Invalid(String),
}

impl Answer {
    pub const RESULTS: [&str; 4] = ["allowed", "refused", "delayed", "invalid"];

    pub fn result(&self) -> &'static str {
        match self {
            Self::Allowed(_) => "allowed",
            Self::Refused(_) => "refused",
            Self::TryAgain(_) => "delayed",
            Self::Invalid(_) => "invalid",
        }
    }

    pub fn into_review(self, uid: &Uid) -> Value {
        let denial = |code: u16, reason: &str, message: String, details: Value| {
            let status =
                json!({"status": "Failure", "code": code, "reason": reason, "message": message, "details": details});
            json!({"uid": uid, "allowed": false, "status": status})
        };
        let response = match self {
            Self::Allowed(Remarks { warnings, audit }) => {
                let audit = BTreeMap::from_iter((!audit.is_empty()).then(|| ("exceeded", audit.join("; "))));
                json!({"uid": uid, "allowed": true, "warnings": warnings, "auditAnnotations": audit})
            }
            Self::Refused(message) => denial(403, "Forbidden", message, Value::Null),
            Self::TryAgain(message) => denial(429, "TooManyRequests", message, json!({"retryAfterSeconds": 1})),
            Self::Invalid(message) => denial(400, "BadRequest", message, Value::Null),
        };
        json!({"apiVersion": API_VERSION, "kind": KIND, "response": response})
    }
}
