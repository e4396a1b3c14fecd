//! `apiVersion` and `kind`, and the usual mistakes in them.

use kquota_evaluators::FieldError;
use serde_json::Value;

use crate::input::kinds;

pub enum Header {
    Object {
        group: String,
        kind: String,
    },
    List,
    Kustomization,
    /// Not meant as a Kubernetes object: `values.yaml`, `Chart.yaml`, `package.json`.
    Stranger,
}

pub fn read(object: &Value) -> Result<Header, FieldError> {
    let text = |field: &str| object.get(field).and_then(Value::as_str).filter(|text| !text.is_empty());
    let wrong = |field: &str, reason: String| Err(FieldError { field: field.into(), reason });
    let has = |field: &str| object.get(field).is_some();
    let (api_version, kind) = match (text("apiVersion"), text("kind")) {
        (_, Some(kind)) if kind.ends_with("List") && has("items") => return Ok(Header::List),
        (Some(api_version), Some(kind)) => (api_version, kind),
        (None, Some("Kustomization")) => return Ok(Header::Kustomization),
        (_, None) if has("metadata") || (has("apiVersion") && has("spec")) => {
            return wrong("kind", "missing; add a line such as `kind: Deployment`".into());
        }
        (None, Some(kind)) if has("metadata") || kinds::builtin_by_kind(kind).is_some() => {
            let example = kinds::builtin_by_kind(kind).map_or("group/v1".into(), |builtin| builtin.api_version());
            return wrong("apiVersion", format!("missing; add `apiVersion: {example}`"));
        }
        _ => return Ok(Header::Stranger),
    };
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    if group == "kustomize.config.k8s.io" {
        return Ok(Header::Kustomization);
    }
    let (exact, similar) = (kinds::builtin(group, kind), kinds::builtin_by_kind(kind));
    match (exact, similar) {
        (Some(builtin), _)
            if builtin.is_read_whole() && kind != "HorizontalPodAutoscaler" && api_version != builtin.api_version() =>
        {
            wrong("apiVersion", format!("{api_version:?} is not supported for {kind}; use {}", builtin.api_version()))
        }
        (None, Some(builtin)) if builtin.kind.group() == group => {
            wrong("kind", format!("{kind:?} is not a kind; kinds are case-sensitive, so use {}", builtin.kind.kind()))
        }
        (None, Some(builtin)) if !group.contains('.') => wrong(
            "apiVersion",
            format!(
                "{api_version:?} has no kind {kind}; use {} with kind {}",
                builtin.api_version(),
                builtin.kind.kind()
            ),
        ),
        (None, None) if ["", "apps", "batch", "kquota.dev"].contains(&group) && !has("metadata") => {
            Ok(Header::Stranger)
        }
        (None, None) if ["", "apps", "batch", "kquota.dev"].contains(&group) => {
            wrong("kind", format!("{api_version} has no kind {kind:?}; check its spelling and its apiVersion"))
        }
        _ if !has("metadata") && group.contains('.') && exact.is_none() => Ok(Header::Stranger),
        _ => Ok(Header::Object { group: group.into(), kind: kind.into() }),
    }
}
