//! `apiVersion` and `kind`, and the usual mistakes in them.

use kquota_evaluators::{FieldError, GroupKind};
use serde_json::Value;

use super::kinds::{self, Builtin};

/// The groups in which a kind that is not built in can only be a mistake.
const CLOSED_GROUPS: [&str; 4] = ["", "apps", "batch", "kquota.dev"];

/// Kinds that OpenShift also took under `apiVersion: v1`, with their groups.
const LEGACY_KINDS: [(&str, &str); 2] = [
    ("DeploymentConfig", "apps.openshift.io"),
    ("Template", "template.openshift.io"),
];

pub(super) enum Header {
    Object(GroupKind),
    List,
    Kustomization,
    /// What Helm prints before a chart that it has pulled from a registry.
    PullLog,
    /// Not meant as a Kubernetes object: `values.yaml`, `Chart.yaml`, `package.json`.
    Stranger,
}

pub(super) fn read(object: &Value) -> Result<Header, FieldError> {
    let text = |field: &str| object[field].as_str().filter(|text| !text.is_empty());
    let has = |field: &str| object.get(field).is_some();
    match (text("apiVersion"), text("kind")) {
        (_, Some(kind)) if kind.ends_with("List") && has("items") => Ok(Header::List),
        (Some(api_version), Some(kind)) => identify(api_version, kind, has("metadata")),
        (None, Some("Kustomization")) => Ok(Header::Kustomization),
        // One of the two is missing. That is a mistake only if the rest looks like an object.
        (_, None) if has("metadata") || (has("apiVersion") && has("spec")) => wrong(
            "kind",
            "missing; add a line such as `kind: Deployment`".into(),
        ),
        (None, Some(kind)) if has("metadata") || kinds::builtin_by_kind(kind).is_some() => {
            let example =
                kinds::builtin_by_kind(kind).map_or("group/v1".into(), Builtin::api_version);
            wrong(
                "apiVersion",
                format!("missing; add `apiVersion: {example}`"),
            )
        }
        _ if is_pull_log(object) => Ok(Header::PullLog),
        _ => Ok(Header::Stranger),
    }
}

fn is_pull_log(object: &Value) -> bool {
    object.as_object().is_some_and(|fields| {
        !fields.is_empty() && fields.keys().all(|key| key == "Pulled" || key == "Digest")
    })
}

fn identify(api_version: &str, kind: &str, has_metadata: bool) -> Result<Header, FieldError> {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    if group == "kustomize.config.k8s.io" {
        return Ok(Header::Kustomization);
    }
    if api_version == "v1"
        && let Some((_, group)) = LEGACY_KINDS.iter().find(|(legacy, _)| *legacy == kind)
    {
        return Ok(Header::Object(GroupKind::new(group, kind)));
    }
    let header = Header::Object(GroupKind::new(group, kind));
    if let Some(builtin) = kinds::builtin(group, kind) {
        // What is read of an autoscaler is the same in all its versions.
        let needs_its_version = builtin.is_read_whole() && kind != "HorizontalPodAutoscaler";
        let version = builtin.api_version();
        if needs_its_version && !builtin.is_read_at(api_version) {
            return wrong(
                "apiVersion",
                format!("{api_version:?} is not supported for {kind}; use {version}"),
            );
        }
        return Ok(header);
    }

    let is_custom_group = group.contains('.');
    let is_closed_group = CLOSED_GROUPS.contains(&group);
    if let Some(similar) = kinds::builtin_by_kind(kind) {
        let right_kind = similar.kind.kind();
        if similar.kind.group() == group {
            return wrong(
                "kind",
                format!("{kind:?} is not a kind; kinds are case-sensitive, so use {right_kind}"),
            );
        }
        // A custom group may have a kind of the same name as a built-in one.
        if !is_custom_group {
            let cure = format!("use {} with kind {right_kind}", similar.api_version());
            return wrong(
                "apiVersion",
                format!("{api_version:?} has no kind {kind}; {cure}"),
            );
        }
    } else if is_closed_group && has_metadata {
        return wrong(
            "kind",
            format!("{api_version} has no kind {kind:?}; check its spelling and its apiVersion"),
        );
    }

    // Many tools' own settings have an apiVersion and a kind, and no metadata.
    if !has_metadata && (is_custom_group || is_closed_group) {
        return Ok(Header::Stranger);
    }
    Ok(header)
}

fn wrong(field: &str, reason: String) -> Result<Header, FieldError> {
    Err(FieldError {
        field: field.into(),
        reason,
    })
}
