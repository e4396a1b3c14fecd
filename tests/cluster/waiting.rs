//! Room for creates that are never stored: who may hold it, who waits for it, and what they are
//! told.

use std::time::Duration;

use kquota_evaluators::{Quantity, ResourceList};
use kquota_testkit::objects::{cluster_quota, deployment, namespace, pod, resource_quota};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, amounts, eventually, webhook};
use serde_json::json;
use tokio::time::sleep;

use crate::{KQUOTA, LEDGERS, assert_refused, events, holds, kquota, kquota_json, wait_for_used};

async fn with_real_controllers(replicas: usize) -> (ControlPlane, Fleet, Client) {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers("deployment,replicaset,resourcequota");
    let fleet = Fleet::start(KQUOTA, &plane, replicas).await;
    let client = plane.client.clone();
    (plane, fleet, client)
}

/// The CPU in all holds.
async fn reserved_cpu(client: &Client) -> Quantity {
    let mut total = ResourceList::default();
    for ledger in client.items(LEDGERS).await {
        for hold in ledger["spec"]["holds"].as_object().unwrap().values() {
            total.add(&amounts(&hold["amount"]));
        }
    }
    total.amount(&"cpu".into())
}

async fn wait_for_event(client: &Client, namespace: &str, words: &str) {
    let events = format!("/api/v1/namespaces/{namespace}/events");
    eventually(true, async || {
        client.text(&events).await.unwrap().contains(words)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn what_a_resource_quota_will_refuse_is_refused_with_its_words_and_reserves_nothing() {
    let (_plane, fleet, client) = with_real_controllers(2).await;
    let department = cluster_quota("department", json!({"cpu": "10"}));
    let own = resource_quota("preview/own", json!({"cpu": "1"}));
    client
        .create([
            namespace("preview", "department"),
            namespace("sibling", "department"),
        ])
        .await;
    client.enforce(&department).await;
    client.enforce(&own).await;
    // A dry run is not foreseen, so this is the in-tree plugin's own answer, once its cache has the
    // quota.
    let large = pod("preview/large", "10");
    let dry_run = async || {
        client
            .send("POST", "/api/v1/namespaces/preview/pods?dryRun=All", &large)
            .await
    };
    eventually(true, async || {
        dry_run()
            .await
            .is_err_and(|refused| refused.message.contains("exceeded"))
    })
    .await;
    let in_tree = dry_run().await.unwrap_err();
    assert!(!in_tree.message.contains("webhook"), "{in_tree:?}");
    assert_eq!(
        client.try_create(&large).await.unwrap_err().by_kquota(),
        (403, in_tree.message.as_str())
    );

    client
        .create((0..6).map(|index| deployment(&format!("preview/web-{index}"), 3, "10")))
        .await;
    wait_for_event(&client, "preview", "exceeded quota: own").await;
    sleep(Duration::from_secs(3)).await;
    assert_eq!(holds(&client).await, 0);
    assert_eq!(
        fleet
            .metric(r#"kquota_admission_decisions_total{result="delayed"}"#)
            .await,
        0.0
    );

    client.create([pod("sibling/all", "10")]).await;
    wait_for_used(&client, &department, "cpu=10").await;
    assert_refused(
        client.try_create(&large).await,
        "exceeded quota: department",
    );
    client.delete(&pod("sibling/all", "")).await.unwrap();
    client
        .patch(&own, "", json!({"spec": {"hard": {"cpu": "10"}}}))
        .await
        .unwrap();
    eventually(1, async || {
        client.items("/api/v1/namespaces/preview/pods").await.len()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_batch_that_races_for_a_resource_quotas_last_room_strands_none() {
    let (plane, _fleet, client) = with_real_controllers(2).await;
    let tenant = plane.tenant("runner").await;
    for team in ["first", "second", "third"] {
        let sibling = format!("{team}-sibling");
        client
            .create([namespace(team, team), namespace(&sibling, team)])
            .await;
        client
            .enforce(&cluster_quota(team, json!({"cpu": "40"})))
            .await;
        client
            .enforce(&resource_quota(&format!("{team}/own"), json!({"cpu": "8"})))
            .await;
        // The controller sends batches of 1, 2, 4 and 8, and one of the last fits.
        tenant
            .create([deployment(&format!("{team}/web"), 15, "1")])
            .await;
        wait_for_event(&client, team, "exceeded quota: own").await;
        let pods = format!("/api/v1/namespaces/{team}/pods");
        eventually(8, async || client.items(&pods).await.len()).await;
        tenant.create([pod(&format!("{sibling}/rest"), "32")]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn room_that_another_webhook_strands_is_named_makes_nobody_wait_and_is_not_taken_again_at_once()
 {
    let (plane, fleet, client) = with_real_controllers(2).await;
    let _policy = webhook::deny(&plane, "train").await;
    client
        .create([namespace("research", "gpu"), namespace("neighbour", "gpu")])
        .await;
    client
        .enforce(&cluster_quota("gpu", json!({"cpu": "10"})))
        .await;
    let train = deployment("research/train", 1, "8");
    client.create([train.clone()]).await;

    let overdue = async || {
        kquota_json(&plane.kubeconfig, &["status", "gpu"]).1["quotas"][0]["overdue"].take()
    };
    eventually(
        json!([{"namespace": "research", "kind": "Deployment", "name": "train", "reserved": {"cpu": "8"}}]),
        overdue,
    )
    .await;
    assert!(
        kquota(&plane.kubeconfig, &["status"])
            .1
            .contains("Deployment research/train holds cpu=8")
    );
    let series = r#"kquota_quota_overdue{kind="ClusterQuota",quota_namespace="",quota="gpu",resource="cpu"}"#;
    for replica in &fleet.replicas {
        eventually(Some(8.0), async || replica.metric(series).await).await;
    }

    let own = client
        .try_create(&pod("research/p", "3"))
        .await
        .unwrap_err();
    assert!(
        own.message
            .contains("by Deployment/train in namespace research (cpu=8) for "),
        "{own:?}"
    );
    let other = client
        .try_create(&pod("neighbour/large", "3"))
        .await
        .unwrap_err();
    assert!(
        other.message.contains("by another namespace for "),
        "{other:?}"
    );
    assert!(
        !other.message.contains("research") && !other.message.contains("train"),
        "{other:?}"
    );
    assert_eq!(
        [&own, &other].map(|refused| (refused.code, refused.retry_after)),
        [(403, false); 2]
    );
    let named = "Deployment/train in namespace research has held cpu=8";
    eventually(true, async || {
        events(&client, "RoomHeld")
            .await
            .iter()
            .any(|text| text.starts_with(named))
    })
    .await;

    // A request that cannot be met keeps no room from those that can.
    for index in 0..10 {
        let large = pod("neighbour/large", "3");
        let small = pod(&format!("neighbour/small-{index}"), "100m");
        let (large, small) = tokio::join!(client.try_create(&large), client.try_create(&small));
        assert_eq!(
            (large.map_err(|refused| refused.code), small),
            (Err(403), Ok(vec![]))
        );
    }

    eventually(Quantity::ZERO, async || reserved_cpu(&client).await).await;
    // Of two webhooks' denials, the API server passes on whichever comes first.
    plane.kubectl("delete validatingwebhookconfiguration policy");
    sleep(Duration::from_secs(1)).await;
    // This has the ReplicaSet controller try again now, whatever its own back-off.
    client
        .patch(&train, "/scale", json!({"spec": {"replicas": 2}}))
        .await
        .unwrap();
    wait_for_event(&client, "research", "it gets its next chance in").await;
    client.create([pod("neighbour/large", "8")]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_replica_killed_under_a_trickle_leaves_little_held_and_that_goes_although_the_quota_only_warns()
 {
    let (plane, mut fleet, client) = with_real_controllers(1).await;
    let quota = cluster_quota("team", json!({"cpu": "100"}));
    client.create([namespace("a", "team")]).await;
    client.enforce(&quota).await;
    // The replica that is to stay gets no traffic yet.
    fleet.add(&plane.kquota_kubeconfig().await).await;
    fleet.proxy.remove(fleet.replicas[1].port);
    for index in 0..8 {
        sleep(Duration::from_millis(400)).await;
        client.create([pod(&format!("a/p{index}"), "100m")]).await;
    }
    drop(fleet.take());
    fleet.proxy.add(fleet.replicas[0].port);
    let held = reserved_cpu(&client).await;
    assert!(held.is_positive() && held <= Quantity::from(3), "{held}");

    sleep(Duration::from_secs(5)).await;
    let blocked = client
        .try_create(&pod("a/rest", "99200m"))
        .await
        .unwrap_err();
    assert_eq!((blocked.code, blocked.retry_after), (403, false));
    assert!(
        blocked
            .message
            .contains("by a kquota replica that has been silent for "),
        "{blocked:?}"
    );

    client
        .patch(&quota, "", json!({"spec": {"enforcement": "Warn"}}))
        .await
        .unwrap();
    eventually(0, async || holds(&client).await).await;
}
