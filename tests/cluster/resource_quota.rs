//! `serve --resource-quotas`, with in-tree quota off.

use kquota_testkit::objects::{deployment, namespace, object, pod, resource_quota};
use kquota_testkit::{Client, ControlPlane, InTree, Replica, eventually};
use serde_json::{Value, json};

use crate::{KQUOTA, LEDGERS, assert_refused, holds, wait_for_used};

pub(crate) async fn served(controllers: &str) -> (ControlPlane, Replica, Client) {
    let plane = ControlPlane::start(InTree::Off)
        .await
        .with_controllers(controllers);
    let replica = Replica::start(KQUOTA, &plane, &["--resource-quotas"]).await;
    let client = plane.client.clone();
    (plane, replica, client)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deployment_fills_a_quota_and_a_deleted_or_finished_pod_frees_its_room() {
    let (plane, replica, client) = served("deployment,replicaset").await;
    let quota = resource_quota("a/compute", json!({"pods": "5", "requests.cpu": "1"}));
    client.create([namespace("a", "")]).await;
    client.enforce(&quota).await;
    client
        .create([pod("a/first", "250m"), deployment("a/web", 3, "250m")])
        .await;
    wait_for_used(&client, &quota, "pods=4,requests.cpu=1").await;

    let refused = client.try_create(&pod("a/next", "250m")).await.unwrap_err();
    let words = r#"pods "next" is forbidden: exceeded quota: compute, requested: requests.cpu=250m, used: requests.cpu=1, limited: requests.cpu=1"#;
    assert_eq!(refused.by_kquota(), (403, words));
    let described = plane
        .kubectl("describe quota -n a")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(
        described.contains("pods 4 5 requests.cpu 1 1"),
        "{described}"
    );

    client.delete(&pod("a/first", "")).await.unwrap();
    wait_for_used(&client, &quota, "pods=3,requests.cpu=750m").await;
    client.create([pod("a/next", "250m")]).await;
    wait_for_used(&client, &quota, "pods=4,requests.cpu=1").await;
    client
        .patch(
            &pod("a/next", ""),
            "/status",
            json!({"status": {"phase": "Succeeded"}}),
        )
        .await
        .unwrap();
    wait_for_used(&client, &quota, "pods=3,requests.cpu=750m").await;
    client.create([pod("a/last", "250m")]).await;

    client.delete(&quota).await.unwrap();
    eventually(0, async || client.items(LEDGERS).await.len()).await;
    assert!(!replica.process.log().contains("in-tree"));
}

#[tokio::test(flavor = "multi_thread")]
async fn updates_are_charged_their_growth_and_a_dry_run_reserves_nothing() {
    let (_plane, _replica, client) = served("serviceaccount").await;
    let quota = resource_quota(
        "a/q",
        json!({"cpu": "3", "services.nodeports": "1", "requests.storage": "2Gi"}),
    );
    let mut deadlined = resource_quota("a/deadlined", json!({"pods": "0"}));
    deadlined["spec"]["scopes"] = json!(["Terminating"]);
    client.create([namespace("a", "")]).await;
    client.enforce(&quota).await;
    client.enforce(&deadlined).await;

    let dry_run = async |cpu| {
        client
            .send(
                "POST",
                "/api/v1/namespaces/a/pods?dryRun=All",
                &pod("a/dry", cpu),
            )
            .await
    };
    for _ in 0..3 {
        dry_run("3").await.unwrap();
    }
    assert_refused(dry_run("4").await, "exceeded quota: q, requested: cpu=4");
    assert_eq!(holds(&client).await, 0);

    let app = pod("a/app", "1");
    client.create([app.clone()]).await;
    let resize = async |cpu| {
        client
            .patch(&app, "/resize", json!({"spec": pod("a/app", cpu)["spec"]}))
            .await
    };
    resize("2").await.unwrap();
    assert_refused(
        resize("4").await,
        "exceeded quota: q, requested: cpu=2, used: cpu=2, limited: cpu=3",
    );
    assert_refused(
        client
            .patch(&app, "", json!({"spec": {"activeDeadlineSeconds": 60}}))
            .await,
        "exceeded quota: deadlined",
    );

    let service = object(
        "v1",
        "Service",
        "a/web",
        json!({"ports": [{"name": "a", "port": 80}, {"name": "b", "port": 81}]}),
    );
    let size = |size: &str| json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "big", "resources": {"requests": {"storage": size}}});
    let claim = object("v1", "PersistentVolumeClaim", "a/data", size("1Gi"));
    let mut class = object("storage.k8s.io/v1", "StorageClass", "big", Value::Null);
    (class["provisioner"], class["allowVolumeExpansion"]) =
        (json!("example.com/disk"), json!(true));
    client.create([class, service.clone(), claim.clone()]).await;
    assert_refused(
        client
            .patch(&service, "", json!({"spec": {"type": "NodePort"}}))
            .await,
        "exceeded quota: q, requested: services.nodeports=2",
    );
    client
        .patch(&claim, "/status", json!({"status": {"phase": "Bound"}}))
        .await
        .unwrap();
    assert_refused(
        client.patch(&claim, "", json!({"spec": size("3Gi")})).await,
        "exceeded quota: q, requested: requests.storage=2Gi",
    );
    client
        .patch(&claim, "", json!({"spec": size("2Gi")}))
        .await
        .unwrap();

    // No kubelet confirms the deletion, so only the timer can release this pod.
    let mut stuck = pod("a/stuck", "1");
    (
        stuck["spec"]["nodeName"],
        stuck["spec"]["terminationGracePeriodSeconds"],
    ) = (json!("lost"), json!(1));
    client.create([stuck.clone()]).await;
    wait_for_used(
        &client,
        &quota,
        "cpu=3,requests.storage=2Gi,services.nodeports=0",
    )
    .await;
    client.delete(&stuck).await.unwrap();
    wait_for_used(
        &client,
        &quota,
        "cpu=2,requests.storage=2Gi,services.nodeports=0",
    )
    .await;
    assert!(client.read(&stuck).await.is_object());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_running_in_tree_controller_is_warned_of() {
    let (_plane, replica, _) = served("resourcequota").await;
    eventually(true, async || {
        replica
            .process
            .log()
            .contains("the in-tree resourcequota controller is still running")
    })
    .await;
}
