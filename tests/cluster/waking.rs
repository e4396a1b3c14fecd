//! Refused workloads are woken once there is room. The controllers are frozen meanwhile, so that
//! no try of their own can pass for that.

use kquota_testkit::objects::{
    cluster_quota, namespace, object, object_path, pod, resource_quota, workload,
};
use kquota_testkit::{Client, ControlPlane, InTree, Process, Replica, eventually};
use serde_json::{Value, json};

use crate::KQUOTA;
use crate::nodes::{add_nodes, node};

const WAKE: &str = "--wake-workloads";
const KINDS: [&str; 3] = ["ReplicaSet", "StatefulSet", "DaemonSet"];

/// A cluster with one node and the namespace `shop`, and the controllers that make pods.
async fn cluster() -> (ControlPlane, Process) {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers("resourcequota");
    let controllers = plane.controller_manager("replicaset,statefulset,daemonset");
    add_nodes(&plane.client, &[node("n0", json!({}), json!([]))]).await;
    plane.client.create([namespace("shop", "shop")]).await;
    (plane, controllers)
}

fn of_each_kind() -> [Value; 3] {
    KINDS.map(|kind| workload(kind, &format!("shop/{}", kind.to_lowercase()), 1, "1"))
}

async fn raise(client: &Client, quota: &Value, cpu: &str) {
    let patch = json!({"spec": {"hard": {"requests.cpu": cpu}}});
    client.patch(quota, "", patch).await.unwrap();
}

/// The names of the workloads that have been woken.
async fn woken(client: &Client, workloads: &[Value]) -> Vec<String> {
    let mut names = Vec::new();
    for workload in workloads {
        if client.read(workload).await["status"]["conditions"]
            .to_string()
            .contains("WokenByKquota")
        {
            names.push(workload["metadata"]["name"].as_str().unwrap().to_owned());
        }
    }
    names
}

/// What the leader says each workload waits for under a quota named `shop`.
async fn wait_for_waiting(replica: &Replica, want: &[(&str, &str)]) {
    let want: Vec<_> = want
        .iter()
        .map(|(name, cpu)| format!("{name} {cpu}"))
        .collect();
    eventually(want, async || {
        let metrics = replica.ops("/metrics").await;
        let series = metrics
            .lines()
            .filter(|line| line.starts_with("kquota_workload_waiting{"));
        let entry = |line: &str| {
            let (_, rest) = line.split_once(",workload=\"").unwrap();
            format!(
                "{} {}",
                rest.split('"').next().unwrap(),
                rest.rsplit(' ').next().unwrap()
            )
        };
        let mut entries: Vec<_> = series.map(entry).collect();
        entries.sort();
        entries
    })
    .await;
}

const ALL_WAIT: [(&str, &str); 3] = [
    ("DaemonSet/daemonset", "1.0"),
    ("ReplicaSet/replicaset", "1.0"),
    ("StatefulSet/statefulset", "1.0"),
];

async fn wait_for_pods(client: &Client, count: usize) {
    eventually(count, async || {
        client.items("/api/v1/namespaces/shop/pods").await.len()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn promise_14_each_kind_is_woken_by_a_raise_of_a_plain_resource_quota_with_no_webhook() {
    let (plane, controllers) = cluster().await;
    let client = &plane.client;
    let replica = Replica::start(KQUOTA, &plane, &[WAKE, "--no-webhook"]).await;
    let quota = resource_quota("shop/shop", json!({"requests.cpu": "0"}));
    client.enforce(&quota).await;
    let workloads = of_each_kind();
    client.create(workloads.clone()).await;
    wait_for_waiting(&replica, &ALL_WAIT).await;
    let mut before = Vec::new();
    for workload in &workloads {
        before.push(client.read(workload).await);
    }
    assert_eq!(
        replica.metric("kquota_workload_wakes_total").await,
        Some(0.0)
    );

    controllers.pause();
    raise(client, &quota, "3").await;
    eventually(3, async || woken(client, &workloads).await.len()).await;
    for (workload, before) in workloads.iter().zip(before) {
        let after = client.read(workload).await;
        for field in [
            "/spec",
            "/metadata/generation",
            "/metadata/labels",
            "/metadata/annotations",
        ] {
            assert_eq!(after.pointer(field), before.pointer(field), "{field}");
        }
    }
    controllers.resume();
    wait_for_pods(client, 3).await;
    wait_for_waiting(&replica, &[]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_14_only_what_fits_is_woken_after_a_deletion_and_the_rest_after_a_restart() {
    let (plane, controllers) = cluster().await;
    let client = &plane.client;
    let replica = Replica::start(KQUOTA, &plane, &[WAKE]).await;
    let quota = cluster_quota("shop", json!({"requests.cpu": "1"}));
    client.enforce(&quota).await;
    let occupant = pod("shop/occupant", "1");
    // Only its Event shows what a pod of this one needs.
    let limits = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "2"}}]});
    let mut defaulted = workload("StatefulSet", "shop/defaulted", 2, "1");
    defaulted["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({});
    client
        .create([
            occupant.clone(),
            object("v1", "LimitRange", "shop/defaults", limits),
        ])
        .await;
    let workloads = [
        defaulted,
        workload("ReplicaSet", "shop/small", 1, "1"),
        workload("DaemonSet", "shop/large", 0, "3"),
    ];
    client.create(workloads.clone()).await;
    let (large, defaulted) = (("DaemonSet/large", "3.0"), ("StatefulSet/defaulted", "4.0"));
    wait_for_waiting(&replica, &[large, ("ReplicaSet/small", "1.0"), defaulted]).await;
    let waiting = async || client.read(&quota).await["status"]["waiting"].take();
    eventually(Some(3), async || waiting().await.as_array().map(Vec::len)).await;

    controllers.pause();
    client.delete(&occupant).await.unwrap();
    eventually(vec!["small".to_owned()], async || {
        woken(client, &workloads).await
    })
    .await;
    controllers.resume();
    wait_for_pods(client, 1).await;
    eventually(Some(2), async || waiting().await.as_array().map(Vec::len)).await;
    assert_eq!(woken(client, &workloads[..1]).await, [""; 0]);

    controllers.pause();
    let before = waiting().await;
    replica.process.terminate();
    eventually(String::new(), async || replica.ops("/healthz").await).await;
    raise(client, &quota, "3").await;
    let replica = Replica::start_with(KQUOTA, &plane.kquota_kubeconfig().await, &[WAKE]).await;
    eventually(vec!["defaulted".to_owned()], async || {
        woken(client, &workloads[..1]).await
    })
    .await;
    wait_for_waiting(&replica, &[large]).await;
    let mut of_large = before
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["workload"] == large.0);
    eventually(json!([of_large.next()]), waiting).await;
    assert_eq!(woken(client, &workloads[2..]).await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_forged_event_wakes_nothing_in_another_namespace_and_nothing_that_has_its_pods() {
    let (plane, controllers) = cluster().await;
    let client = &plane.client;
    let whole = workload("ReplicaSet", "shop/whole", 1, "1");
    client
        .create([whole.clone(), namespace("other", "other")])
        .await;
    wait_for_pods(client, 1).await;
    eventually(json!(1), async || {
        client.read(&whole).await["status"]["replicas"].take()
    })
    .await;
    controllers.pause();
    let replica = Replica::start(KQUOTA, &plane, &[WAKE]).await;
    let workloads = [
        whole,
        workload("ReplicaSet", "shop/foreign", 1, "1"),
        workload("ReplicaSet", "shop/own", 1, "1"),
    ];
    client.create(workloads[1..].iter().cloned()).await;

    for (workload, namespace) in workloads.iter().zip(["shop", "other", "shop"]) {
        let metadata = &client.read(workload).await["metadata"];
        let mut event = object(
            "v1",
            "Event",
            &format!("{namespace}/{}", metadata["name"].as_str().unwrap()),
            Value::Null,
        );
        event["reason"] = json!("FailedCreate");
        event["message"] =
            json!("is forbidden: exceeded quota: shop, requested: pods=1, used: pods=1");
        event["involvedObject"] = json!({"kind": "ReplicaSet", "namespace": namespace, "name": metadata["name"], "uid": metadata["uid"]});
        client.create([event]).await;
    }
    // The last Event is heeded, so the earlier ones have been read.
    eventually(true, async || {
        replica.metric("kquota_workload_wakes_total").await >= Some(2.0)
    })
    .await;
    assert_eq!(woken(client, &workloads).await, ["own"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn kquotas_account_can_change_nothing_of_a_workload_but_its_own_condition() {
    let plane = ControlPlane::start(InTree::On).await;
    plane.install().await;
    plane.client.create([namespace("shop", "shop")]).await;
    plane.client.create(of_each_kind()).await;
    let kquota = Client::new(&plane.kquota_kubeconfig().await).await;
    let condition =
        |kind: &str| json!({"status": {"conditions": [{"type": kind, "status": "True"}]}});
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "none", "uid": "none"});
    let forbidden = [
        json!({"metadata": {"labels": {"a": "b"}}}),
        json!({"metadata": {"annotations": {"a": "b"}}}),
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        json!({"metadata": {"ownerReferences": [owner]}}),
        json!({"status": {"observedGeneration": 7}}),
        condition("ReplicaFailure"),
    ];
    for workload in of_each_kind() {
        let path = object_path(&workload);
        let code = async |path: String, patch: &Value| {
            kquota
                .send("PATCH", &path, patch)
                .await
                .err()
                .map(|it| it.code)
        };
        for patch in &forbidden {
            // The API server takes a moment to load a new policy.
            eventually(Some(403), async || {
                code(format!("{path}/status?dryRun=All"), patch).await
            })
            .await;
        }
        let own = condition("WokenByKquota");
        assert_eq!(code(format!("{path}/status"), &own).await, None, "{path}");
        assert_eq!(code(path, &own).await, Some(403));
    }
}
