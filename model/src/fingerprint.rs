//! Tells whether a pod template changed, although the cluster's copy has gained defaults that the
//! file lacks.

use std::hash::{DefaultHasher, Hash, Hasher};

use kquota_evaluators::Quantity;
use serde_json::Value;

/// What the cluster adds to a template, whatever the value.
const ADDED: [&str; 7] = [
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

/// Equal for two templates that the API server would store alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(Option<u64>);

impl Fingerprint {
    /// Of a template that is gone, although pods still have it.
    pub const UNKNOWN: Self = Self(None);

    pub(crate) fn of(template: &Value) -> Self {
        Self(digest("", template))
    }
}

/// `None` for a value that says nothing.
fn digest(key: &str, value: &Value) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    match value {
        Value::Null => return None,
        Value::Bool(_) | Value::Number(_)
            if (value == false || value == 0) && !ZERO_MATTERS.contains(&key) =>
        {
            return None;
        }
        Value::String(text) if text.is_empty() => return None,
        Value::Bool(_) | Value::Number(_) | Value::String(_)
            if ["requests", "limits", "sizeLimit", "divisor"].contains(&key) =>
        {
            let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            let amount = text
                .parse::<Quantity>()
                .ok()
                .filter(|amount| key != "divisor" || amount.is_positive())?;
            amount.ceil_to_milli().hash(&mut hasher);
        }
        Value::Bool(_) | Value::Number(_) | Value::String(_) => value.hash(&mut hasher),
        Value::Array(items) if items.is_empty() => return None,
        Value::Array(items) => {
            for item in items {
                digest(key, item).hash(&mut hasher);
            }
        }
        Value::Object(fields) => {
            let written = fields.iter().filter(|(name, field)| {
                !ADDED.contains(&name.as_str()) && !is_default(key, name, field, value)
            });
            let as_key = |name| {
                if matches!(key, "requests" | "limits") {
                    key
                } else {
                    name
                }
            };
            let current = |name| {
                if name == "serviceAccount" {
                    "serviceAccountName"
                } else {
                    name
                }
            };
            let mut digests = written
                .filter_map(|(name, field)| Some((current(name), digest(as_key(name), field)?)))
                .peekable();
            digests.peek()?;
            for entry in digests {
                entry.hash(&mut hasher);
            }
        }
    }
    Some(hasher.finish())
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
