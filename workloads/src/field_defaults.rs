//! The API server's own defaults for the fields that a Meter is likely to read. A manifest lacks them.

use serde_json::{Map, Value, json};

/// The kinds that have one replica unless they say otherwise.
const REPLICATED: [&str; 4] = [
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
];

/// An object of a built-in kind, with those defaults. A pod template is a `Pod`.
pub fn with_defaults(kind: &str, mut object: Value) -> Value {
    let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) else {
        return object;
    };
    if REPLICATED.contains(&kind) && spec.get("replicas").is_none_or(Value::is_null) {
        spec.insert("replicas".into(), json!(1));
    }
    if kind == "Pod" {
        for volume in items(spec, "volumes") {
            default_source(volume);
        }
        for list in ["containers", "initContainers"] {
            for container in items(spec, list) {
                default_requests(container);
            }
        }
    }
    object
}

fn items<'s>(
    spec: &'s mut Map<String, Value>,
    list: &str,
) -> impl Iterator<Item = &'s mut Map<String, Value>> {
    let items = spec.get_mut(list).and_then(Value::as_array_mut);
    items.into_iter().flatten().filter_map(Value::as_object_mut)
}

/// A volume without a source is an `emptyDir`.
fn default_source(volume: &mut Map<String, Value>) {
    if volume
        .iter()
        .all(|(key, value)| key == "name" || value.is_null())
    {
        volume.insert("emptyDir".into(), json!({}));
    }
}

/// A limit stands in for a missing request.
fn default_requests(container: &mut Map<String, Value>) {
    let Some(resources) = container
        .get_mut("resources")
        .and_then(Value::as_object_mut)
    else {
        return;
    };
    let amounts = |side| {
        resources
            .get(side)
            .and_then(Value::as_object)
            .cloned()
            .unwrap_or_default()
    };
    let mut requests = amounts("limits");
    requests.extend(amounts("requests"));
    resources.insert("requests".into(), requests.into());
}
