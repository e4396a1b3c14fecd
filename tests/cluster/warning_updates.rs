//! Warnings for a workload that has pods already.

use std::slice;

use kquota_testkit::objects::deployment;
use kquota_testkit::{Client, eventually};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use crate::warned::{
    BROKEN, NONE, Warned, apply, dry_run, limited, pod_of, run, scale, with_new_image, workload,
};
use crate::{file, kquota, wait_for_used};

/// The cluster has two untainted nodes, one of them `a100-0`.
pub(crate) async fn all(cluster: &Warned) {
    tokio::join!(
        of_rollouts(cluster),
        of_pods_that_are_leaving(cluster),
        of_a_fix_for_a_bad_release(cluster),
        of_a_daemon_sets_rollback(cluster),
        of_a_partition(cluster),
        of_an_adoption(&cluster.plane.client),
    );
}

/// The exit code of `check --live`.
fn check(cluster: &Warned, workload: &Value) -> i32 {
    let name = workload["metadata"]["namespace"].as_str().unwrap();
    let path = file(&cluster.plane, name, slice::from_ref(workload));
    block_in_place(|| kquota(&cluster.plane.kubeconfig, &["check", "--live", &path]).0)
}

async fn of_rollouts(cluster: &Warned) {
    let client = &cluster.plane.client;
    let quota = limited(client, "roll", json!({"requests.cpu": "2"})).await;
    let web = deployment("roll/web", 3, "550m");
    run(client, &web, &quota, "requests.cpu=1650m").await;

    let stuck = "Deployment web: this rollout will be stuck; raise requests.cpu to 2200m, or set maxSurge: 0 and maxUnavailable: 1";
    let mut next = with_new_image(&web);
    assert_eq!(dry_run(client, &next).await, [stuck]);
    next["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1}});
    assert_eq!(dry_run(client, &next).await, NONE, "it is only slow");
    assert_eq!(apply(client, &web).await, NONE);

    // A paused Deployment starts its rollout when it is resumed.
    let mut paused = with_new_image(&web);
    paused["spec"]["paused"] = json!(true);
    assert_eq!(apply(client, &paused).await, NONE);
    assert_eq!(dry_run(client, &with_new_image(&web)).await, [stuck]);
    assert_eq!(apply(client, &web).await, NONE);

    let restart = block_in_place(|| {
        cluster
            .plane
            .kubectl("rollout restart -n roll deployment/web")
    });
    assert!(
        restart.contains(&format!("Warning: {stuck}\n")),
        "{restart}"
    );
    assert_eq!(apply(client, &web).await, NONE, "a rollback needs no room");

    let short =
        "Deployment web: 3 of 6 pods fit ResourceQuota team; raise requests.cpu from 2 to 3300m";
    assert_eq!(scale(client, &web, 6).await, [short]);
    assert_eq!(
        apply(client, &deployment("roll/web", 6, "550m")).await,
        NONE
    );
    assert_eq!(scale(client, &web, 5).await, NONE);
    assert_eq!(
        apply(client, &deployment("roll/web", 4, "550m")).await,
        NONE
    );
}

async fn of_pods_that_are_leaving(cluster: &Warned) {
    let client = &cluster.plane.client;
    let quota = limited(client, "leaving", json!({"requests.cpu": "1"})).await;
    let mut web = deployment("leaving/web", 2, "500m");
    // A pod on a node stays, and is charged, until its grace is over.
    pod_of(&mut web)["nodeName"] = json!("a100-0");
    pod_of(&mut web)["terminationGracePeriodSeconds"] = json!(600);
    run(client, &web, &quota, "requests.cpu=1").await;
    assert_eq!(scale(client, &web, 1).await, NONE);
    let is_leaving = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
    let pods = async || client.items("/api/v1/namespaces/leaving/pods").await;
    eventually(true, async || pods().await.iter().any(is_leaving)).await;
    assert_eq!(check(cluster, &web), 0);
    assert_eq!(scale(client, &web, 2).await, NONE);
}

async fn of_a_fix_for_a_bad_release(cluster: &Warned) {
    let client = &cluster.plane.client;
    let quota = limited(client, "fix", json!({"requests.cpu": "1"})).await;
    run(
        client,
        &deployment("fix/web", 3, "100m"),
        &quota,
        "requests.cpu=300m",
    )
    .await;
    let mut bad = deployment("fix/web", 3, "700m");
    pod_of(&mut bad)["containers"][0]["image"] = json!(BROKEN);
    apply(client, &bad).await;
    wait_for_used(client, &quota, "requests.cpu=1").await;

    // The pod that is not ready goes first.
    let fixed = deployment("fix/web", 3, "200m");
    assert_eq!(check(cluster, &fixed), 0);
    run(client, &fixed, &quota, "requests.cpu=600m").await;
}

async fn of_a_daemon_sets_rollback(cluster: &Warned) {
    let client = &cluster.plane.client;
    let quota = limited(client, "undo", json!({"requests.cpu": "200m"})).await;
    let mut agent = workload("DaemonSet", "undo/agent", 1, "100m");
    agent["spec"]["updateStrategy"] =
        json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    run(client, &agent, &quota, "requests.cpu=200m").await;
    assert_eq!(
        apply(client, &with_new_image(&agent)).await,
        [
            "DaemonSet agent: this rollout will be stuck; raise requests.cpu to 300m, or set maxSurge: 0 and maxUnavailable: 1"
        ]
    );
    assert_eq!(check(cluster, &agent), 0);
    run(client, &agent, &quota, "requests.cpu=200m").await;
}

/// The pods below it are made from the earlier template.
async fn of_a_partition(cluster: &Warned) {
    let client = &cluster.plane.client;
    let quota = limited(client, "partition", json!({"requests.cpu": "1"})).await;
    let db = workload("StatefulSet", "partition/db", 2, "300m");
    run(client, &db, &quota, "requests.cpu=600m").await;
    let next = |pods, cpu| {
        let mut db = workload("StatefulSet", "partition/db", pods, cpu);
        db["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": 4}});
        db
    };
    assert_eq!(
        dry_run(client, &next(4, "100m")).await,
        ["StatefulSet db: 3 of 4 pods fit ResourceQuota team; raise requests.cpu from 1 to 1200m"]
    );
    assert_eq!(check(cluster, &next(4, "100m")), 1);
    assert_eq!(check(cluster, &next(3, "900m")), 0);
    assert_eq!(apply(client, &next(3, "900m")).await, NONE);
    wait_for_used(client, &quota, "requests.cpu=900m").await;
}

async fn of_an_adoption(client: &Client) {
    let quota = limited(client, "adopt", json!({"requests.cpu": "1"})).await;
    let web = deployment("adopt/web", 2, "500m");
    run(client, &web, &quota, "requests.cpu=1").await;
    // No garbage collector runs here, so its ReplicaSet stays, and still names it.
    client.delete(&web).await.unwrap();
    assert_eq!(
        dry_run(client, &web).await,
        NONE,
        "the earlier pods will be collected"
    );

    let mut renamed = web.clone();
    renamed["metadata"]["name"] = json!("renamed");
    assert_eq!(dry_run(client, &renamed).await.len(), 1);
    let mut set = client
        .items("/apis/apps/v1/namespaces/adopt/replicasets")
        .await
        .remove(0);
    (set["apiVersion"], set["kind"]) = (json!("apps/v1"), json!("ReplicaSet"));
    let orphaned = json!({"metadata": {"ownerReferences": null}});
    client.patch(&set, "", orphaned).await.unwrap();
    run(client, &renamed, &quota, "requests.cpu=1").await;
}
