//! Finds misspelt fields in a rule when it is read, so that they are reported at their own line.

use kquota_evaluators::{FieldError, GroupKind};
use serde_json::{Value, json};

use crate::input::header::{self, Header};
use crate::input::object::Decoder;
use crate::input::{kinds, typed};

/// The fields of each mapping in `then`, by its path without indexes.
type Schema = [(&'static str, &'static str)];

const UNCOUNTED: &str = "message cure namespace resources quotaNames passing unless";
const QUOTA: &str = "spec namespaceAnnotations used hardAt";
const OF_KIND: &Schema = &[
    (
        "then",
        "workloads objects alsoMakes scales resizes quota quotas namespaces uncounted rulesOut",
    ),
    (
        "then.workloads",
        "part like spec templateFrom revisions swaps canary temporary",
    ),
    (
        "then.workloads.canary",
        "steps maxWeight shrinksStable minPods",
    ),
    ("then.scales", "target min max"),
    ("then.resizes", "target containers"),
    (
        "then.resizes.containers",
        "name resources min max keepsLimits boost",
    ),
    ("then.quota", QUOTA),
    ("then.quotas", QUOTA),
    ("then.namespaces", "name parent labels"),
    ("then.uncounted", UNCOUNTED),
];
const OF_SIDECAR: &Schema = &[
    ("then", "containers initContainers merges uncounted"),
    ("then.uncounted", "message cure"),
];

pub(super) fn check_rule_for_kind(then: &Value) -> Result<(), FieldError> {
    check_own_fields(then, "then", "then", OF_KIND)?;
    for (index, workload) in items(&then["workloads"]) {
        if let Some(like) = workload["like"].as_str().and_then(kinds::builtin_by_kind) {
            let field = format!("then.workloads[{index}].spec");
            let is_unknown = |spec| has_unknown_field(&like.kind, json!({"spec": spec}));
            check_object_fields(&workload["spec"], &field, &is_unknown)?;
        }
    }
    for (index, object) in items(&then["objects"]) {
        if let Ok(Header::Object(kind)) = header::read(object) {
            let field = format!("then.objects[{index}]");
            check_object_fields(object, &field, &|object| has_unknown_field(&kind, object))?;
        }
    }
    Ok(())
}

pub(super) fn check_rule_for_sidecar(then: &Value) -> Result<(), FieldError> {
    check_own_fields(then, "then", "then", OF_SIDECAR)?;
    let pod = GroupKind::new("", "Pod");
    for list in ["containers", "initContainers"] {
        let is_unknown = |containers| has_unknown_field(&pod, json!({"spec": {list: containers}}));
        check_object_fields(&then[list], &format!("then.{list}"), &is_unknown)?;
    }
    Ok(())
}

fn items(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
    list.as_array().into_iter().flatten().enumerate()
}

/// `field` is where `value` stands, and `path` is the same without indexes.
fn check_own_fields(
    value: &Value,
    field: &str,
    path: &str,
    schema: &Schema,
) -> Result<(), FieldError> {
    let Some((_, known)) = schema.iter().find(|(own, _)| *own == path) else {
        return Ok(());
    };
    for (index, item) in items(value) {
        check_own_fields(item, &format!("{field}[{index}]"), path, schema)?;
    }
    for (key, below) in value.as_object().into_iter().flatten() {
        let field = format!("{field}.{key}");
        if key == "$merge" {
            check_own_fields(below, &field, path, schema)?;
        } else if known.split(' ').any(|name| name == key) {
            check_own_fields(below, &field, &format!("{path}.{key}"), schema)?;
        } else if !key.starts_with('$') {
            let reason = format!("unknown field; use one of {}", known.replace(' ', ", "));
            return Err(FieldError::new(field, reason));
        }
    }
    Ok(())
}

/// Tries each key of a Kubernetes object alone, since the expressions beside it would not decode.
/// `is_unknown` says whether a value in the place of this one has a field that its kind lacks.
fn check_object_fields(
    value: &Value,
    field: &str,
    is_unknown: &dyn Fn(Value) -> bool,
) -> Result<(), FieldError> {
    for (index, item) in items(value) {
        check_object_fields(item, &format!("{field}[{index}]"), &|item| {
            is_unknown(json!([item]))
        })?;
    }
    for (index, layer) in items(&value["$merge"]) {
        check_object_fields(layer, &format!("{field}.$merge[{index}]"), is_unknown)?;
    }
    let fields = value.as_object().into_iter().flatten();
    for (key, below) in fields.filter(|(key, _)| !key.starts_with('$')) {
        let field = format!("{field}.{key}");
        let is_unknown = |below| is_unknown(json!({key: below}));
        if is_unknown(json!({})) {
            return Err(FieldError::new(field, typed::UNKNOWN_FIELD));
        }
        check_object_fields(below, &field, &is_unknown)?;
    }
    Ok(())
}

fn has_unknown_field(kind: &GroupKind, mut object: Value) -> bool {
    if !object["metadata"].is_object() {
        object["metadata"] = json!({});
    }
    object["metadata"]["name"] = json!("any");
    let mut decoder = Decoder::new(object);
    // The object is only a fragment, so any other error means nothing.
    let _ = decoder.manifest(kind, "any", Default::default(), None, None);
    decoder
        .problems
        .iter()
        .any(|(_, problem)| problem.reason == typed::UNKNOWN_FIELD)
}
