//! `apiVersion` and `kind`, and the usual mistakes in them.

use kquota_evaluators::{FieldError, GroupKind};
use serde_json::Value;

use super::kinds;

/// The groups in which a kind that is not built in can only be a mistake.
const CLOSED_GROUPS: [&str; 4] = ["", "apps", "batch", "kquota.dev"];

pub(super) enum Header {
    Object(GroupKind),
    List,
    Kustomization,
    /// Not meant as a Kubernetes object: `values.yaml`, `Chart.yaml`, `package.json`.
    Stranger,
}

pub(super) fn read(object: &Value) -> Result<Header, FieldError> {
    let text = |field: &str| {
        object
            .get(field)
            .and_then(Value::as_str)
            .filter(|text| !text.is_empty())
    };
    let wrong = |field: &str, reason: String| {
        Err(FieldError {
            field: field.into(),
            reason,
        })
    };
    let has = |field: &str| object.get(field).is_some();
    let (api_version, kind) = match (text("apiVersion"), text("kind")) {
        (_, Some(kind)) if kind.ends_with("List") && has("items") => return Ok(Header::List),
        (Some(api_version), Some(kind)) => (api_version, kind),
        (None, Some("Kustomization")) => return Ok(Header::Kustomization),
        (_, None) if has("metadata") || (has("apiVersion") && has("spec")) => {
            return wrong(
                "kind",
                "missing; add a line such as `kind: Deployment`".into(),
            );
        }
        (None, Some(kind)) if has("metadata") || kinds::builtin_by_kind(kind).is_some() => {
            let example = kinds::builtin_by_kind(kind)
                .map_or("group/v1".into(), |builtin| builtin.api_version());
            return wrong(
                "apiVersion",
                format!("missing; add `apiVersion: {example}`"),
            );
        }
        _ => return Ok(Header::Stranger),
    };
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    if group == "kustomize.config.k8s.io" {
        return Ok(Header::Kustomization);
    }
    let header = Header::Object(GroupKind::new(group, kind));
    if let Some(builtin) = kinds::builtin(group, kind) {
        // What is read of an autoscaler is the same in all its versions.
        let needs_its_version = builtin.is_read_whole() && kind != "HorizontalPodAutoscaler";
        let version = builtin.api_version();
        if needs_its_version && api_version != version {
            return wrong(
                "apiVersion",
                format!("{api_version:?} is not supported for {kind}; use {version}"),
            );
        }
        return Ok(header);
    }

    let is_custom_group = group.contains('.');
    match kinds::builtin_by_kind(kind) {
        Some(similar) if similar.kind.group() == group => wrong(
            "kind",
            format!(
                "{kind:?} is not a kind; kinds are case-sensitive, so use {}",
                similar.kind.kind()
            ),
        ),
        Some(similar) if !is_custom_group => {
            let cure = format!(
                "use {} with kind {}",
                similar.api_version(),
                similar.kind.kind()
            );
            wrong(
                "apiVersion",
                format!("{api_version:?} has no kind {kind}; {cure}"),
            )
        }
        None if CLOSED_GROUPS.contains(&group) && has("metadata") => wrong(
            "kind",
            format!("{api_version} has no kind {kind:?}; check its spelling and its apiVersion"),
        ),
        _ if !has("metadata") && (is_custom_group || CLOSED_GROUPS.contains(&group)) => {
            Ok(Header::Stranger)
        }
        _ => Ok(header),
    }
}
