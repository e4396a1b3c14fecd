//! Tells whether a pod template changed, although the cluster's copy has gained defaults that the
//! file lacks.

use std::hash::{DefaultHasher, Hash, Hasher};

use kquota_evaluators::Quantity;
use serde_json::Value;

/// What the cluster adds to a template, whatever the value.
const ADDED: [&str; 8] = [
    "$patch",
    "creationTimestamp",
    "pod-template-hash",
    "kubectl.kubernetes.io/restartedAt",
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];
/// Fields for which `false` or `0` is not the same as leaving them out.
const ZERO_MATTERS: [&str; 8] = [
    "allowPrivilegeEscalation",
    "automountServiceAccountToken",
    "enableServiceLinks",
    "fsGroup",
    "hostUsers",
    "runAsGroup",
    "runAsUser",
    "terminationGracePeriodSeconds",
];

/// Fields that hold quantities, which are compared by value.
const QUANTITIES: [&str; 4] = ["requests", "limits", "sizeLimit", "divisor"];

/// Equal for two templates that the API server would store alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(Option<u64>);

impl Fingerprint {
    /// Of a template that is gone, although pods still have it.
    pub const UNKNOWN: Self = Self(None);

    /// Of a template in a file, or of one that is compared with such.
    pub fn of(template: &Value) -> Self {
        Self(digest("", template))
    }

    /// Of a template as the API server has it. Between two of those any difference makes new pods,
    /// such as the annotation of `kubectl rollout restart`. It equals no fingerprint of a file.
    pub fn of_stored(template: &Value) -> Self {
        let mut template = template.clone();
        // A ReplicaSet or a ControllerRevision has its workload's template, with these added.
        for (parent, field) in [
            ("", "$patch"),
            ("/metadata", "creationTimestamp"),
            ("/metadata/labels", "pod-template-hash"),
        ] {
            if let Some(Value::Object(fields)) = template.pointer_mut(parent) {
                fields.remove(field);
            }
        }
        let mut hasher = DefaultHasher::new();
        template.hash(&mut hasher);
        Self(Some(hasher.finish()))
    }
}

/// The digest of the value of the field `key`. `None` for a value that says nothing.
fn digest(key: &str, value: &Value) -> Option<u64> {
    if is_blank(key, value) {
        return None;
    }
    let mut hasher = DefaultHasher::new();
    match value {
        Value::Array(items) => {
            for item in items {
                digest(key, item).hash(&mut hasher);
            }
        }
        Value::Object(_) => {
            let fields = field_digests(key, value);
            if fields.is_empty() {
                return None;
            }
            fields.hash(&mut hasher);
        }
        scalar if QUANTITIES.contains(&key) => quantity(key, scalar)?.hash(&mut hasher),
        scalar => scalar.hash(&mut hasher),
    }
    Some(hasher.finish())
}

/// Whether the API server stores this value as it does a field that is left out.
fn is_blank(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(_) | Value::Number(_) => {
            (value == false || value == 0) && !ZERO_MATTERS.contains(&key)
        }
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(_) => false,
    }
}

/// A quantity as the API server stores it.
fn quantity(key: &str, scalar: &Value) -> Option<Quantity> {
    let text = scalar
        .as_str()
        .map_or_else(|| scalar.to_string(), Into::into);
    let amount: Quantity = text.parse().ok()?;
    // A divisor that is left out is stored as 0.
    if key == "divisor" && !amount.is_positive() {
        return None;
    }
    Some(amount.ceil_to_milli())
}

/// The fields of an object that its author wrote, each under its present name.
fn field_digests<'a>(key: &str, object: &'a Value) -> Vec<(&'a str, u64)> {
    let mut digests = Vec::new();
    for (name, field) in object.as_object().into_iter().flatten() {
        if ADDED.contains(&name.as_str()) || is_default(key, name, field, object) {
            continue;
        }
        // Every entry of a resource list is a quantity, whatever its name.
        let is_resource_list = matches!(key, "requests" | "limits");
        let Some(digest) = digest(if is_resource_list { key } else { name }, field) else {
            continue;
        };
        match name.as_str() {
            "serviceAccount" => digests.push(("serviceAccountName", digest)),
            name => digests.push((name, digest)),
        }
    }
    digests
}

fn is_default(parent_key: &str, key: &str, value: &Value, parent: &Value) -> bool {
    match (parent_key, key) {
        ("labels" | "annotations", _) => false,
        // The old name of the field counts only without the new, and is hashed under the new.
        ("spec", "serviceAccount") => parent["serviceAccountName"]
            .as_str()
            .is_some_and(|name| !name.is_empty()),
        (_, "imagePullPolicy") => {
            let image = parent["image"]
                .as_str()
                .unwrap_or_default()
                .rsplit('/')
                .next()
                .unwrap_or_default();
            let is_latest = !image.contains(':')
                || image
                    .split('@')
                    .next()
                    .is_some_and(|name| name.ends_with(":latest"));
            value == if is_latest { "Always" } else { "IfNotPresent" }
        }
        (_, "terminationMessagePath") => value == "/dev/termination-log",
        (_, "terminationMessagePolicy") => value == "File",
        (_, "dnsPolicy") => value == "ClusterFirst",
        ("spec", "restartPolicy") => value == "Always",
        (_, "schedulerName") => value == "default-scheduler",
        (_, "terminationGracePeriodSeconds") => value == 30,
        (_, "protocol") => value == "TCP",
        (_, "defaultMode") => value == 0o644,
        (_, "timeoutSeconds" | "successThreshold") => value == 1,
        (_, "periodSeconds") => value == 10,
        (_, "failureThreshold") => value == 3,
        (_, "expirationSeconds") => value == 3600,
        (_, "volumeMode") => value == "Filesystem",
        ("httpGet", "scheme") => value == "HTTP",
        ("httpGet", "path") => value == "/",
        ("fieldRef", "apiVersion") => value == "v1",
        _ => false,
    }
}
