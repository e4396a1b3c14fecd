//! Small objects for tests, and their paths in the API.

use serde_json::{Value, json};

/// The URL path at which the object is created.
pub fn collection_path(object: &Value) -> String {
    let version = object["apiVersion"].as_str().unwrap();
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None => format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" }),
    };
    let scope = object["metadata"]["namespace"]
        .as_str()
        .map(|name| format!("/namespaces/{name}"))
        .unwrap_or_default();
    format!(
        "/{}/{version}{scope}/{plural}",
        if version == "v1" { "api" } else { "apis" }
    )
}

/// The URL path at which the object is stored.
pub fn object_path(object: &Value) -> String {
    format!(
        "{}/{}",
        collection_path(object),
        object["metadata"]["name"].as_str().unwrap()
    )
}

/// `path` is `namespace/name`, or a name.
pub fn object(api_version: &str, kind: &str, path: &str, spec: Value) -> Value {
    let metadata = match path.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": path}),
    };
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    if !spec.is_null() {
        object["spec"] = spec;
    }
    object
}

/// The object with one more label.
pub fn labelled(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["labels"][key] = value.into();
    object
}

/// A Namespace with the label `team`.
pub fn namespace(name: &str, team: &str) -> Value {
    labelled(object("v1", "Namespace", name, Value::Null), "team", team)
}

/// The spec of a pod with one container, which requests `cpu`.
pub fn pod_spec(cpu: &str) -> Value {
    json!({"containers": [{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}]})
}

/// A Pod at `namespace/name` that requests `cpu`.
pub fn pod(path: &str, cpu: &str) -> Value {
    object("v1", "Pod", path, pod_spec(cpu))
}

/// A Deployment at `namespace/name` whose pods each request `cpu`.
pub fn deployment(path: &str, replicas: u32, cpu: &str) -> Value {
    let labels = json!({"app": path.rsplit('/').next()});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(cpu)});
    object(
        "apps/v1",
        "Deployment",
        path,
        json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}),
    )
}

/// A ReplicaSet, a StatefulSet or a DaemonSet that is otherwise like a [`deployment`].
pub fn workload(kind: &str, path: &str, replicas: u32, cpu: &str) -> Value {
    let mut workload = deployment(path, replicas, cpu);
    workload["kind"] = kind.into();
    if kind == "DaemonSet" {
        workload["spec"].as_object_mut().unwrap().remove("replicas");
    }
    workload
}

/// A ResourceQuota at `namespace/name`.
pub fn resource_quota(path: &str, hard: Value) -> Value {
    object("v1", "ResourceQuota", path, json!({"hard": hard}))
}

/// Over the namespaces whose `team` label is `name`.
pub fn cluster_quota(name: &str, hard: Value) -> Value {
    object(
        "kquota.dev/v1alpha1",
        "ClusterQuota",
        name,
        json!({"namespaceSelector": {"matchLabels": {"team": name}}, "hard": hard}),
    )
}

/// A Meter with these `weights` and `fields`.
pub fn meter(name: &str, spec: Value) -> Value {
    object("kquota.dev/v1alpha1", "Meter", name, spec)
}

/// The CRD of a namespaced kind with any fields, whose plural ends in `s`. Its first version is the
/// stored one, and each has a `scale` that sets `spec.instances`.
pub fn definition(group: &str, kind: &str, versions: &[&str]) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let version = |name: &&str| {
        json!({
            "name": name,
            "served": true,
            "storage": versions.first() == Some(name),
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            "subresources": {
                "status": {},
                "scale": {"specReplicasPath": ".spec.instances", "statusReplicasPath": ".status.instances"},
            },
        })
    };
    let spec = json!({
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": Vec::from_iter(versions.iter().map(version)),
    });
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.{group}"),
        spec,
    )
}
