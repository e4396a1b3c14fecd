//! Finds misspelt fields in a rule when it is read, so that they are reported at their own line.

use k8s_openapi::api::core::v1::PodSpec;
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
        "workloads objects alsoMakes scales resizes quota quotas namespaces uncounted inert",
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
    let then = constant_part(then);
    for (index, workload) in items(&then["workloads"]) {
        if let Some(like) = workload["like"].as_str().and_then(kinds::builtin_by_kind) {
            let field = format!("then.workloads[{index}]");
            check_object(&like.kind, json!({"spec": workload["spec"]}), &field)?;
        }
    }
    for (index, object) in items(&then["objects"]) {
        if let Ok(Header::Object(kind)) = header::read(object) {
            check_object(&kind, object.clone(), &format!("then.objects[{index}]"))?;
        }
    }
    Ok(())
}

pub(super) fn check_rule_for_sidecar(then: &Value) -> Result<(), FieldError> {
    check_own_fields(then, "then", "then", OF_SIDECAR)?;
    let then = constant_part(then);
    let mut unknown = None;
    let spec = json!({"containers": items_or_none(&then["containers"]), "initContainers": then["initContainers"]});
    // An expression may yet give what is missing, so only an unknown field is a mistake.
    let _ = typed::decode::<PodSpec>(&spec, "then", |field| {
        unknown.get_or_insert(field);
    });
    unknown.map_or(Ok(()), Err)
}

fn items(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
    items_or_none(list).iter().enumerate()
}

fn items_or_none(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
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

/// Reports the first field that the built-in `kind` does not have.
fn check_object(kind: &GroupKind, mut object: Value, field: &str) -> Result<(), FieldError> {
    if !object["metadata"].is_object() {
        object["metadata"] = json!({});
    }
    object["metadata"]["name"] = json!("any");
    let mut decoder = Decoder::new(object);
    // An expression may yet give what is missing, so only an unknown field is a mistake.
    let _ = decoder.manifest(kind, "any", None, None);
    let mut problems = decoder.problems.into_iter().map(|(_, problem)| problem);
    match problems.find(|problem| problem.reason == typed::UNKNOWN_FIELD) {
        Some(unknown) => Err(unknown.under(field)),
        None => Ok(()),
    }
}

/// The value without its directives, and without the fields that expressions give. In a list, an
/// expression becomes an empty mapping, so that the other items keep their indexes.
fn constant_part(value: &Value) -> Value {
    let is_expression = |value: &Value| value.as_str().is_some_and(|it| it.starts_with("${"));
    let is_computed = |value: &Value| is_expression(value) || value.get("$merge").is_some();
    match value {
        Value::Array(items) => items.iter().map(constant_part).collect(),
        Value::Object(fields) => {
            let fields = fields.iter();
            let constant =
                fields.filter(|(key, field)| !key.starts_with('$') && !is_computed(field));
            constant
                .map(|(key, field)| (key.clone(), constant_part(field)))
                .collect()
        }
        _ if is_expression(value) => json!({}),
        constant => constant.clone(),
    }
}
