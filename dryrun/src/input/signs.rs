//! Tells from their names which fields of a custom resource may hold pods or storage.

use serde_json::Value;

/// The ends of such fields' names, in lower case.
const OF_ANY_TYPE: [&str; 12] = [
    "cpu",
    "hard",
    "image",
    "instances",
    "memory",
    "persistence",
    "pvc",
    "replicacount",
    "replicas",
    "storage",
    "storageclass",
    "storageclassname",
];
/// The same, for names that mean something else when they hold text.
const OF_STRUCTURES: [&str; 8] = [
    "claimspec",
    "container",
    "containers",
    "podspec",
    "sidecar",
    "sidecars",
    "template",
    "templates",
];
/// The keys in these fields are the author's own words.
const FREE_FORM: [&str; 6] = [
    "annotations",
    "labels",
    "matchLabels",
    "nodeSelector",
    "parameters",
    "selector",
];
/// The last words of kinds that only configure something.
const SETTINGS: [&str; 9] = [
    "RoleBinding",
    "Class",
    "Issuer",
    "Monitor",
    "Policy",
    "Role",
    "Route",
    "Rule",
    "Rules",
];

/// A kind without a rule is harmless only if both its name and its fields say so.
pub(super) fn may_make_pods(kind: &str, object: &Value) -> bool {
    let is_setting = SETTINGS.iter().any(|word| kind.ends_with(word));
    !is_setting || first_field(object, &[]).is_some()
}

/// Whether an object has limits in the form of a ResourceQuota's, or tells of a quota that it
/// makes.
pub(super) fn may_set_limits(value: &Value) -> bool {
    match value {
        Value::String(text) => text == "ResourceQuota" || text.contains("kind: ResourceQuota"),
        Value::Array(items) => items.iter().any(may_set_limits),
        Value::Object(fields) => fields.iter().any(|(key, field)| {
            let holds_limits = key == "hard" || key.to_lowercase().ends_with("resourcequota");
            (holds_limits && field.is_object()) || may_set_limits(field)
        }),
        _ => false,
    }
}

/// The path of a field that may hold pods or storage, and is not within an `understood` one. A
/// path goes through lists without an index.
pub(super) fn first_field(value: &Value, understood: &[&str]) -> Option<String> {
    let fields = match value {
        Value::Array(items) => return items.iter().find_map(|item| first_field(item, understood)),
        Value::Object(fields) => fields,
        _ => return None,
    };
    for (key, field) in fields {
        if FREE_FORM.contains(&key.as_str()) || understood.contains(&key.as_str()) {
            continue;
        }
        let below = understood.iter();
        let below = below.filter_map(|path| path.strip_prefix(key.as_str())?.strip_prefix('.'));
        let below: Vec<_> = below.collect();
        if below.is_empty() && is_sign(key, field) {
            return Some(key.clone());
        }
        if let Some(rest) = first_field(field, &below) {
            return Some(format!("{key}.{rest}"));
        }
    }
    None
}

fn is_sign(key: &str, field: &Value) -> bool {
    let key = key.to_lowercase();
    let is_named = |ends: &[&str]| ends.iter().any(|end| key.ends_with(end));
    match field {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) if items.is_empty() => false,
        Value::Array(_) | Value::Object(_) => is_named(&OF_ANY_TYPE) || is_named(&OF_STRUCTURES),
        Value::String(text) if key.ends_with("size") => {
            text.ends_with("Gi") || text.ends_with("Ti")
        }
        _ => is_named(&OF_ANY_TYPE),
    }
}
