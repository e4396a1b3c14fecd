//! The steps of "When kquota is down" unblock the cluster, and then bring enforcement back.

use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{Client, ControlPlane, InTree, Replica, eventually, free_port, repository};
use serde_json::{Value, json};

use crate::install::deployed;
use crate::page::steps;
use crate::release_gate::CONTROLLERS;
use crate::{KQUOTA, assert_refused};

const PODS: &str = "/api/v1/namespaces/kquota-system/pods";

/// Plays the kubelet: the pods run, and are ready only while the replica's probe says so.
async fn report_pods(client: &Client, replica: &Replica) -> bool {
    let is_ready = replica.ops("/readyz").await == "ok\n";
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
    let status = json!({"status": {"phase": "Running", "conditions": [ready]}});
    for mut pod in client.items(PODS).await {
        pod["apiVersion"] = json!("v1");
        pod["kind"] = json!("Pod");
        client.patch(&pod, "/status", status.clone()).await.unwrap();
    }
    is_ready
}

/// `other_tool` starts the command that is not for this install.
async fn follow_the_runbook(plane: &ControlPlane, other_tool: &str) {
    let client = &plane.client;
    let mut fleet = deployed(plane, KQUOTA.as_ref(), 1, &[]).await;
    client.create([namespace("a", "team")]).await;
    let quota = cluster_quota("team", json!({"pods": "1"}));
    client.enforce(&quota).await;
    eventually(2, async || client.items(PODS).await.len()).await;
    drop(fleet.take());
    let blocked = client.try_create(&pod("a/urgent", "1")).await.unwrap_err();
    assert!(
        blocked.message.contains("failed calling webhook"),
        "{blocked:?}"
    );

    let page = std::fs::read_to_string(repository().join("docs/operations.md")).unwrap();
    let mut steps = steps(&page);
    steps.retain(|step| !step.command.starts_with(other_tool));
    let (unblock, recover) = steps.split_first().unwrap();
    unblock.follow(plane).await;
    eventually(true, async || {
        client.try_create(&pod("a/urgent", "1")).await.is_ok()
    })
    .await;

    // What kept the pods from running has been mended.
    let kubeconfig = plane.kquota_kubeconfig().await;
    let replica = Replica::spawn(
        KQUOTA.as_ref(),
        &kubeconfig,
        free_port(),
        &["--warn-workloads"],
    );
    fleet.proxy.add(replica.port);
    eventually("ok\n".to_owned(), async || replica.ops("/healthz").await).await;
    assert!(!report_pods(client, &replica).await);
    let kubelet = client.clone();
    let kubelet = tokio::spawn(async move {
        while !report_pods(&kubelet, &replica).await {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        replica
    });
    for step in recover {
        step.follow(plane).await;
    }
    let _replica = kubelet.await.unwrap();

    let dry_run = "/api/v1/namespaces/a/pods?dryRun=All";
    let next = async || client.send("POST", dry_run, &pod("a/next", "1")).await;
    eventually(Some(403), async || {
        next().await.err().map(|refused| refused.code)
    })
    .await;
    assert_refused::<Value>(next().await, "exceeded quota: team");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn the_runbook_goes_as_it_says_after_helm_install() {
    let plane = ControlPlane::start(InTree::On).await;
    let plane = plane.with_controllers(CONTROLLERS);
    let install = "install kquota charts/kquota -n kquota-system --create-namespace";
    plane.try_helm(install).unwrap();
    follow_the_runbook(&plane, "kubectl apply").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn the_runbook_goes_as_it_says_after_kubectl_apply() {
    let plane = ControlPlane::start(InTree::On).await;
    let plane = plane.with_controllers(CONTROLLERS);
    plane.kubectl("apply --server-side -k manifests");
    follow_the_runbook(&plane, "helm").await;
}
