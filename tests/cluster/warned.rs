//! A cluster whose applies get warnings, and workloads to apply to it.

use std::time::Duration;

use futures::StreamExt;
use kquota_testkit::objects::{
    deployment, namespace, object, object_path, pod_spec, resource_quota,
};
use kquota_testkit::{Client, ControlPlane, Fleet, eventually};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::install::installed;
use crate::{KQUOTA, wait_for_used};

/// The image of a pod that never becomes ready.
pub(crate) const BROKEN: &str = "app:broken";
pub(crate) const UNKNOWN: &str = r#"kquota_warning_reviews_total{result="unknown"}"#;
const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,resourcequota";

/// The shipped manifests and their rights, real controllers, and pods that become ready.
pub(crate) struct Warned {
    _kubelet: JoinSet<()>,
    pub fleet: Fleet,
    pub plane: ControlPlane,
}

impl Warned {
    pub(crate) async fn start() -> Self {
        let (plane, fleet) = installed(KQUOTA, 1, &[]).await;
        // Its pods would only be noise.
        plane.kubectl("scale -n kquota-system deployment/kquota --replicas=0");
        // In-tree quota can miscount under churn, and by default it mends that after five minutes.
        let plane = plane.with_tuned_controllers(CONTROLLERS, &["--resource-quota-sync-period=2s"]);
        let mut kubelet = JoinSet::new();
        kubelet.spawn(make_pods_ready(plane.client.clone()));
        eventually(true, async || is_warning(&plane.client).await).await;
        Self {
            _kubelet: kubelet,
            fleet,
            plane,
        }
    }
}

async fn make_pods_ready(client: Client) {
    loop {
        let pending = "/api/v1/pods?fieldSelector=status.phase=Pending&resourceVersion=0";
        let pods = futures::stream::iter(client.items(pending).await);
        let mark = async |pod: Value| {
            let text = |field: &str| pod["metadata"][field].as_str().unwrap();
            if pod["spec"]["containers"][0]["image"] == BROKEN {
                return;
            }
            // The pod may be gone by now.
            let _ = client.mark_ready(text("namespace"), text("name")).await;
        };
        pods.for_each_concurrent(8, mark).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Whether a Deployment whose pods cannot start gets a warning.
pub(crate) async fn is_warning(client: &Client) -> bool {
    let mut web = deployment("default/web", 1, "1");
    web["spec"]["template"]["spec"]["priorityClassName"] = json!("absent");
    !dry_run(client, &web).await.is_empty()
}

/// The warnings of a write, which must be admitted.
pub(crate) async fn warnings(
    client: &Client,
    method: &str,
    path: &str,
    body: &Value,
) -> Vec<String> {
    let text = |header: String| {
        let quoted = header.strip_prefix("299 - ").unwrap();
        serde_json::from_str(quoted).unwrap()
    };
    let headers = client.warnings(method, path, body).await.unwrap();
    headers.into_iter().map(text).collect()
}

/// Creates an object, or replaces it, and returns the warnings.
pub(crate) async fn apply(client: &Client, object: &Value) -> Vec<String> {
    write(client, object, "").await
}

pub(crate) async fn dry_run(client: &Client, object: &Value) -> Vec<String> {
    write(client, object, "?dryRun=All").await
}

async fn write(client: &Client, object: &Value, query: &str) -> Vec<String> {
    let path = object_path(object);
    if client.read(object).await.is_null() {
        let (collection, _) = path.rsplit_once('/').unwrap();
        return warnings(client, "POST", &format!("{collection}{query}"), object).await;
    }
    // A Job's template has labels that the API server added, and a custom resource cannot be
    // replaced without its version.
    let is_replaceable = object["apiVersion"] == "apps/v1";
    let method = if is_replaceable { "PUT" } else { "PATCH" };
    warnings(client, method, &format!("{path}{query}"), object).await
}

pub(crate) async fn scale(client: &Client, workload: &Value, replicas: u32) -> Vec<String> {
    let path = format!("{}/scale", object_path(workload));
    warnings(
        client,
        "PATCH",
        &path,
        &json!({"spec": {"replicas": replicas}}),
    )
    .await
}

/// Whether a stored workload has all the pods that it asks for, and none of an earlier template.
pub(crate) fn has_its_pods(stored: &Value) -> bool {
    let count = |field: &str| stored["status"][field].as_u64().unwrap_or(0);
    let spec = &stored["spec"];
    let is_observed = stored["metadata"]["generation"] == count("observedGeneration");
    match stored["kind"].as_str().unwrap() {
        "Job" if spec["suspend"] == true => count("active") == 0,
        "Job" => spec["parallelism"] == count("active"),
        "DaemonSet" => {
            let counts = [
                "currentNumberScheduled",
                "updatedNumberScheduled",
                "numberReady",
            ];
            let is_desired = |field: &&str| count(field) == count("desiredNumberScheduled");
            is_observed && count("numberMisscheduled") == 0 && counts.iter().all(is_desired)
        }
        _ => {
            let counts = ["replicas", "updatedReplicas", "readyReplicas"];
            is_observed && counts.iter().all(|field| spec["replicas"] == count(field))
        }
    }
}

/// A workload of this kind at `namespace/name`, with so many pods that each request `cpu`.
pub(crate) fn workload(kind: &str, path: &str, pods: u32, cpu: &str) -> Value {
    let mut workload = deployment(path, pods, cpu);
    workload["kind"] = json!(kind);
    let mut run = json!({"parallelism": pods, "template": {"spec": pod_spec(cpu)}});
    run["template"]["spec"]["restartPolicy"] = json!("Never");
    match kind {
        "DaemonSet" => _ = workload["spec"].as_object_mut().unwrap().remove("replicas"),
        "StatefulSet" => workload["spec"]["serviceName"] = json!("any"),
        "Job" => return object("batch/v1", kind, path, run),
        "CronJob" => {
            let spec = json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": run}});
            return object("batch/v1", kind, path, spec);
        }
        _ => {}
    }
    workload
}

pub(crate) fn claim_spec(size: &str) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}})
}

/// A LimitRange with these defaults and bounds for containers.
pub(crate) fn limit_range(namespace: &str, mut item: Value) -> Value {
    item["type"] = json!("Container");
    let path = format!("{namespace}/limits");
    object("v1", "LimitRange", &path, json!({"limits": [item]}))
}

pub(crate) fn priority_class(name: &str) -> Value {
    let mut class = object("scheduling.k8s.io/v1", "PriorityClass", name, Value::Null);
    class["value"] = json!(100);
    class
}

/// The quota, for the pods of one PriorityClass only.
pub(crate) fn for_class(mut quota: Value, class: &str) -> Value {
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": [class]});
    quota["spec"]["scopeSelector"] = json!({"matchExpressions": [scope]});
    quota
}

pub(crate) const NONE: [&str; 0] = [];

/// A namespace with the ResourceQuota `team`.
pub(crate) async fn limited(client: &Client, name: &str, hard: Value) -> Value {
    let quota = resource_quota(&format!("{name}/team"), hard);
    client.create([namespace(name, "")]).await;
    client.enforce(&quota).await;
    quota
}

/// Applies a workload, which must get no warning, and waits until the quota has `used` so much.
pub(crate) async fn run(client: &Client, workload: &Value, quota: &Value, used: &str) {
    assert_eq!(apply(client, workload).await, NONE);
    eventually(true, async || has_its_pods(&client.read(workload).await)).await;
    wait_for_used(client, quota, used).await;
}

pub(crate) fn pod_of(workload: &mut Value) -> &mut Value {
    &mut workload["spec"]["template"]["spec"]
}

pub(crate) fn with_new_image(workload: &Value) -> Value {
    let mut next = workload.clone();
    pod_of(&mut next)["containers"][0]["image"] = json!("app:2");
    next
}
