//! Warnings harm nobody: who is spared the call, and what happens when kquota cannot answer.

use kquota_testkit::objects::{
    cluster_quota, deployment, labelled, namespace, object, object_path, resource_quota,
};
use kquota_testkit::{Client, ControlPlane, InTree, Replica, eventually, free_port};
use serde_json::{Value, json};

use crate::install::installed;
use crate::warned::{NONE, UNKNOWN, apply, dry_run, is_warning, scale, workload};
use crate::{CONFIGURATIONS, KQUOTA, active_webhooks};

/// How often the API server has called the webhook for workloads, by its own count.
async fn calls(client: &Client) -> u64 {
    let metrics = client.text("/metrics").await.unwrap();
    let is_count = |line: &&str| {
        line.starts_with("apiserver_admission_webhook_request_total")
            && line.contains("workloads.kquota.dev")
    };
    let count = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    metrics.lines().filter(is_count).map(count).sum()
}

async fn open_webhooks(client: &Client) -> Vec<Value> {
    let mut stored = client
        .get(&format!("{CONFIGURATIONS}/kquota-fail-open"))
        .await;
    serde_json::from_value(stored["webhooks"].take()).unwrap_or_default()
}

/// A namespace in which no pod fits. No controller runs here, so the status is written by hand.
async fn full_namespace(client: &Client, name: &str) {
    let quota = resource_quota(&format!("{name}/team"), json!({"pods": "0"}));
    client.create([namespace(name, ""), quota.clone()]).await;
    let status = json!({"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}});
    client.patch(&quota, "/status", status).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_8_warnings_spare_controllers_and_every_apply_succeeds_without_a_replica() {
    let (plane, mut fleet) = installed(KQUOTA, 2, &[]).await;
    let client = &plane.client;
    eventually(true, async || is_warning(client).await).await;
    assert_eq!(active_webhooks(client, "kquota").await, [Value::Null; 0]);
    for webhook in open_webhooks(client).await {
        let terms = ["failurePolicy", "timeoutSeconds", "sideEffects"].map(|it| &webhook[it]);
        assert_eq!(json!(terms), json!(["Ignore", 2, "None"]));
    }
    full_namespace(client, "full").await;
    let web = deployment("full/web", 1, "1");
    assert_eq!(apply(client, &web).await.len(), 1);

    let called = calls(client).await;
    let ready = json!({"status": {"replicas": 1}});
    client.patch(&web, "/status", ready).await.unwrap();
    apply(client, &labelled(web.clone(), "only", "metadata")).await;
    apply(client, &deployment("kube-system/web", 1, "1")).await;
    let scale_as = |user: &str, replicas: u32| {
        let flags = format!("--as={user} --as-group=system:masters --replicas={replicas}");
        plane.kubectl(&format!("scale -n full deployment/web {flags}"))
    };
    scale_as("system:kube-controller-manager", 2);
    scale_as(
        "system:serviceaccount:kube-system:horizontal-pod-autoscaler",
        3,
    );
    scale_as("system:serviceaccount:kube-system:cronjob-controller", 4);
    assert_eq!(calls(client).await, called);
    let printed = scale_as("system:serviceaccount:kube-system:deployer", 5);
    assert!(
        printed.contains("Warning: Deployment web: 0 of 5 pods fit"),
        "{printed}"
    );
    assert_eq!(calls(client).await, called + 1);

    // Without its rights it cannot know.
    let binding = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        "kquota-warn",
        Value::Null,
    );
    client
        .send("DELETE", &object_path(&binding), &Value::Null)
        .await
        .unwrap();
    let larger = deployment("full/web", 9, "1");
    eventually(0, async || dry_run(client, &larger).await.len()).await;
    assert!(fleet.metric(UNKNOWN).await > 0.0);

    for replica in &fleet.replicas {
        replica.process.pause();
    }
    assert_eq!(scale(client, &web, 6).await, NONE);
    fleet.replicas.clear();
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"] {
        assert_eq!(
            apply(client, &workload(kind, "full/late", 1, "1")).await,
            NONE
        );
    }
    assert_eq!(apply(client, &larger).await, NONE);
    assert_eq!(scale(client, &web, 10).await, NONE);
    assert_eq!(
        apply(client, &cluster_quota("late", json!({"cpus": "1"}))).await,
        NONE
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn warnings_are_registered_only_while_the_leader_gives_them_and_can_be_reached() {
    let plane = ControlPlane::start(InTree::Off).await;
    let client = &plane.client;
    plane.install().await;
    plane.kubectl("apply -f manifests/optional/resource-quotas.yaml");
    let kubeconfig = plane.kquota_kubeconfig().await;
    let port = free_port();
    let start = async |listen: u16, flags: &[&str]| {
        let url = format!("--advertise-url=https://127.0.0.1:{port}");
        let flags = [&[url.as_str(), "--shutdown-delay=0s"], flags].concat();
        let replica = Replica::spawn(KQUOTA.as_ref(), &kubeconfig, listen, &flags);
        replica.ready().await;
        replica
    };
    let stop = async |mut replica: Replica| {
        replica.process.terminate();
        replica.process.exit_status().await;
    };

    let unreachable = start(free_port(), &["--warn-workloads"]).await;
    eventually(true, async || {
        unreachable.process.log().contains("withheld")
    })
    .await;
    assert_eq!(open_webhooks(client).await, [Value::Null; 0]);
    stop(unreachable).await;

    // With --resource-quotas the usage is kquota's own.
    let warning = start(port, &["--warn-workloads", "--resource-quotas"]).await;
    client.create([namespace("own", "")]).await;
    client
        .enforce(&resource_quota("own/team", json!({"pods": "1"})))
        .await;
    let want = "Deployment web: 1 of 2 pods fit ResourceQuota team; raise pods from 1 to 2";
    let web = deployment("own/web", 2, "1");
    eventually(vec![want.to_owned()], async || dry_run(client, &web).await).await;

    let _without_the_flag = start(free_port(), &["--resource-quotas"]).await;
    assert_eq!(dry_run(client, &web).await, [want]);
    stop(warning).await;
    eventually(0, async || open_webhooks(client).await.len()).await;
}
