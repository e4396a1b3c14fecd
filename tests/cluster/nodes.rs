//! Nodes, pools and pods with GPUs, for the tests of node pools. There is no kubelet.

use kquota_testkit::Client;
use kquota_testkit::objects::{cluster_quota, object};
use serde_json::{Value, json};

pub(crate) const GPU: &str = "nvidia.com/gpu";
pub(crate) const GPUS: &str = "requests.nvidia.com/gpu";

/// One with room for all the pods of any test.
pub(crate) fn node(name: &str, labels: Value, taints: Value) -> Value {
    let mut node = object("v1", "Node", name, json!({"taints": taints}));
    node["metadata"]["labels"] = labels;
    node["status"] = json!({"capacity": {"cpu": 1000, "memory": "1Ti", "pods": 5000, GPU: 1000}});
    node
}

pub(crate) async fn add_nodes(client: &Client, nodes: &[Value]) {
    for node in nodes {
        client.create([node.clone()]).await;
        // No controller takes the taint `not-ready` off a new Node.
        let own_taints = json!({"spec": {"taints": node["spec"]["taints"]}});
        client.patch(node, "", own_taints).await.unwrap();
    }
}

pub(crate) fn gpu_taint() -> Value {
    json!({"key": "gpu", "effect": "NoSchedule"})
}

/// The tainted `h100-0` and `h100-1`, and the untainted `a100-0` and `a100-1`.
pub(crate) fn two_of_each_model() -> Vec<Value> {
    let mut nodes = Vec::new();
    for (model, taints) in [("h100", json!([gpu_taint()])), ("a100", json!([]))] {
        for index in 0..2 {
            let name = format!("{model}-{index}");
            nodes.push(node(&name, json!({"model": model}), taints.clone()));
        }
    }
    nodes
}

/// So many H100s for the namespaces of the team `h100`.
pub(crate) fn h100_quota(gpus: u32) -> Value {
    let mut quota = cluster_quota("h100", json!({GPUS: gpus}));
    quota["spec"]["nodePool"] =
        json!({"nodeLabels": {"model": "h100"}, "nodeTaints": [gpu_taint()]});
    quota
}

/// The spec of a pod with one GPU, which needs no time to stop, and has these further fields.
pub(crate) fn gpu_spec(mut fields: Value) -> Value {
    fields["containers"] =
        json!([{"name": "app", "image": "app", "resources": {"limits": {GPU: 1}}}]);
    fields["terminationGracePeriodSeconds"] = json!(0);
    fields
}

pub(crate) fn gpu_pod(path: &str, fields: Value) -> Value {
    object("v1", "Pod", path, gpu_spec(fields))
}

/// The fields of a pod that could land on either model.
pub(crate) fn tolerating() -> Value {
    json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]})
}

pub(crate) fn pinned_to(model: &str) -> Value {
    let mut fields = tolerating();
    fields["nodeSelector"] = json!({"model": model});
    fields
}

/// As [`tolerating`], but the scheduler will choose this model.
pub(crate) fn preferring(model: &str) -> Value {
    let wish = json!({"matchExpressions": [{"key": "model", "operator": "In", "values": [model]}]});
    let mut fields = tolerating();
    fields["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
        json!([{"weight": 100, "preference": wish}]);
    fields
}
