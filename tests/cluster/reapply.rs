//! Applying the manifests or the chart again.

use kquota_testkit::objects::{cluster_quota, labelled, namespace};
use kquota_testkit::{Client, ControlPlane, InTree};
use serde_json::{Value, json};

use crate::install::deployed;
use crate::interception::quota_on;
use crate::{CONFIGURATIONS, KQUOTA, active_webhooks};

async fn control_plane() -> ControlPlane {
    ControlPlane::start(InTree::On)
        .await
        .with_controllers("clusterrole-aggregation,namespace,resourcequota")
}

/// Quotas that take several entries in one configuration, and one in the other.
async fn enforce_quotas(client: &Client) {
    client
        .create([
            namespace("roll-a", "roll"),
            labelled(namespace("roll-b", "roll"), "env", "dev"),
        ])
        .await;
    client
        .create([namespace("audit", "audit"), namespace("uncovered", "")])
        .await;
    let quotas = [
        cluster_quota("roll", json!({"pods": 20})),
        quota_on(
            "dev",
            ("env", "dev"),
            json!({"pods": "1000", "services": "0"}),
            json!({}),
        ),
        quota_on(
            "audit",
            ("team", "audit"),
            json!({"pods": "0"}),
            json!({"enforcement": "Audit"}),
        ),
    ];
    for quota in quotas {
        client.enforce(&quota).await;
    }
}

/// The webhooks of both configurations, and how often each has changed.
async fn registered(client: &Client) -> Vec<(Value, Value)> {
    let configurations = client.items(CONFIGURATIONS).await;
    configurations
        .iter()
        .map(|stored| {
            (
                stored["metadata"]["generation"].clone(),
                stored["webhooks"].clone(),
            )
        })
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn applying_the_manifests_or_the_chart_again_undoes_nothing_and_uninstalling_leaves_no_webhook()
 {
    let plane = control_plane().await;
    let client = &plane.client;
    let helm = |arguments: &str| {
        plane
            .try_helm(&format!("{arguments} --namespace=kquota-system"))
            .unwrap()
    };
    helm("install kquota charts/kquota --create-namespace");
    let _fleet = deployed(&plane, KQUOTA.as_ref(), 1, &[]).await;
    enforce_quotas(client).await;
    assert_eq!(active_webhooks(client, "kquota").await.len(), 4);
    assert_eq!(active_webhooks(client, "kquota-fail-open").await.len(), 2);

    // With the replica running, a change that it mends at once would still show in the generation.
    let before = registered(client).await;
    helm("upgrade kquota charts/kquota");
    assert_eq!(registered(client).await, before, "helm upgrade");
    plane
        .try_kubectl(
            "apply --server-side --field-manager=gitops -f -",
            &helm("template kquota charts/kquota"),
        )
        .unwrap();
    assert_eq!(registered(client).await, before, "the chart, server-side");
    for apply in [
        "apply --server-side -k manifests",
        "apply --server-side -k manifests",
        "apply -k manifests",
    ] {
        plane.kubectl(apply);
        assert_eq!(registered(client).await, before, "{apply}");
    }

    helm("uninstall kquota");
    assert_eq!(client.items(CONFIGURATIONS).await, [Value::Null; 0]);
}
