//! From the last release to this one, and applying this one again.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kquota_testkit::objects::{cluster_quota, labelled, namespace, object, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, eventually, released};
use kube_runtime::watcher::Event;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::install::deployed;
use crate::interception::quota_on;
use crate::load::Load;
use crate::tenants::read_view;
use crate::{CONFIGURATIONS, KQUOTA, active_webhooks, assert_refused, webhook_calls};

const HARD: usize = 20;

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
        cluster_quota("roll", json!({"pods": HARD})),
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

async fn assert_not_intercepted(client: &Client, namespace: &str) {
    let created = pod(&format!("{namespace}/p{}", fastrand::u32(..)), "1");
    let before = webhook_calls(client).await;
    client.create([created.clone()]).await;
    client
        .patch(
            &created,
            "",
            json!({"metadata": {"labels": {"touched": "yes"}}}),
        )
        .await
        .unwrap();
    assert_eq!(webhook_calls(client).await, before, "{namespace}");
}

/// Every webhook of every version of a configuration, from now on.
fn record_webhooks(plane: &ControlPlane) -> (Arc<Mutex<Vec<Value>>>, JoinSet<()>) {
    let events = plane.client.watch::<ValidatingWebhookConfiguration>();
    let webhooks = Arc::new(Mutex::new(Vec::new()));
    let recorded = webhooks.clone();
    let mut task = JoinSet::new();
    task.spawn(async move {
        let mut events = pin!(events);
        while let Some(event) = events.next().await {
            let (Event::InitApply(configuration) | Event::Apply(configuration)) = event else {
                continue;
            };
            recorded.lock().unwrap().extend(
                configuration
                    .webhooks
                    .iter()
                    .flatten()
                    .map(|webhook| json!(webhook)),
            );
        }
    });
    (webhooks, task)
}

fn spares_kube_system(webhook: &Value) -> bool {
    let selector = json!({"namespaceSelector": webhook["namespaceSelector"], "hard": {}});
    let quota = kquota_evaluators::Quota::from_cluster_quota(
        "q",
        &serde_json::from_value(selector).unwrap(),
    )
    .unwrap();
    let labels = [
        ("kubernetes.io/metadata.name", "kube-system"),
        ("team", "roll"),
        ("env", "dev"),
    ];
    let is_selected = quota.covers_namespace("kube-system", &labels.into_iter().collect());
    let is_guarded = webhook["matchConditions"]
        .to_string()
        .contains("!(request.namespace in ['kube-system'");
    webhook["rules"].is_null() || !is_selected || is_guarded
}

/// On a quota and a ledger that the release stored.
async fn assert_shares_bind(client: &Client) {
    let quota = cluster_quota("roll", Value::Null);
    let shares = json!({"default": {"hard": {"pods": 1}}});
    client
        .patch(&quota, "", json!({"spec": {"shares": shares}}))
        .await
        .unwrap();
    for name in ["roll-a", "roll-b"] {
        let pods = format!("/api/v1/namespaces/{name}/pods");
        client.send("DELETE", &pods, &Value::Null).await.unwrap();
    }
    let available = async || read_view(client, "roll-a/roll").await["status"]["summary"].clone();
    eventually(json!("pods=1"), available).await;
    client.create([pod("roll-a/first", "1")]).await;
    eventually(json!("pods=0"), available).await;
    assert_refused(
        client.try_create(&pod("roll-a/second", "1")).await,
        "exceeded quota: roll, requested: pods=1, used: pods=1",
    );
}

/// As a rolling update does: it leaves the Service once it reports that it is shutting down.
async fn stop_oldest(fleet: &mut Fleet) {
    fleet.replicas[0].process.signal("TERM");
    eventually(true, async || {
        fleet.replicas[0]
            .ops("/readyz")
            .await
            .contains("shutting down")
    })
    .await;
    assert!(fleet.take().process.exit_status().await.success());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rolling_upgrade_from_the_release_fails_no_request_is_never_over_and_never_intercepts_kube_system()
 {
    let release = released();
    let plane = control_plane().await;
    let client = &plane.client;
    plane.kubectl(&format!(
        "apply --server-side -k {}",
        release.join("manifests").display()
    ));
    let mut fleet = deployed(&plane, &release.join("bin/kquota"), 2, &[]).await;
    enforce_quotas(client).await;
    let (webhooks, _recording) = record_webhooks(&plane);
    let peak = client.watch_peak("roll-").await;
    // One pod is deleted whenever the quota is full, so the creates compete for its last place.
    let start_load = || {
        Load::start(
            std::slice::from_ref(client),
            &["roll-a", "roll-b"],
            4,
            Some(HARD - 1),
        )
    };

    let load = start_load();
    load.progress(HARD + 10).await;
    plane.kubectl("apply --server-side -k manifests");
    load.progress(10).await;
    let mut answers = vec![load.stop().await];
    // Only replicas of the release are running, and the selector that its manifests had is gone.
    assert_not_intercepted(client, "kube-system").await;
    for name in ["roll-a", "roll-b"] {
        let pods = format!("/api/v1/namespaces/{name}/pods");
        client.send("DELETE", &pods, &Value::Null).await.unwrap();
    }

    let load = start_load();
    fleet.binary = KQUOTA.into();
    let account = plane.kquota_kubeconfig().await;
    for _ in 0..2 {
        fleet.add(&account).await;
        load.progress(20).await;
        assert_eq!(
            active_webhooks(client, "kquota").await.len(),
            2,
            "a second entry would overlap the release's"
        );
        stop_oldest(&mut fleet).await;
        load.progress(20).await;
    }
    eventually(4, async || active_webhooks(client, "kquota").await.len()).await;
    load.progress(20).await;
    answers.push(load.stop().await);

    println!("peak {} of {HARD}: {answers:?}", peak.most());
    assert_eq!(peak.most(), HARD);
    for answers in answers {
        assert!(
            answers.count(403) > 0,
            "the limit was not reached: {answers:?}"
        );
        assert_eq!(answers.failures().without(403), Default::default());
    }
    let webhooks = webhooks.lock().unwrap().clone();
    assert!(
        webhooks
            .iter()
            .any(|webhook| webhook["namespaceSelector"] == json!({})),
        "the watch missed the apply"
    );
    assert_eq!(
        webhooks.iter().find(|webhook| !spares_kube_system(webhook)),
        None
    );
    for name in ["kube-system", "uncovered"] {
        assert_not_intercepted(client, name).await;
    }
    let service = object(
        "v1",
        "Service",
        "roll-b/web",
        json!({"ports": [{"port": 80}]}),
    );
    assert_refused(client.try_create(&service).await, "exceeded quota: dev");

    assert_shares_bind(client).await;

    // The way back, as the manual gives it.
    plane.kubectl(&format!(
        "apply --server-side --force-conflicts -k {}",
        release.join("manifests").display()
    ));
    fleet.binary = release.join("bin/kquota");
    fleet.add(&account).await;
    eventually(2, async || active_webhooks(client, "kquota").await.len()).await;
    drop([fleet.take(), fleet.take()]);
    plane.kubectl("delete validatingwebhookconfiguration kquota-fail-open");
    assert_refused(client.try_create(&service).await, "exceeded quota: dev");
    assert_not_intercepted(client, "kube-system").await;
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
