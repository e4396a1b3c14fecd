//! A replica that has lost the API server, and a cluster that has lost every replica.

use std::time::{Duration, Instant};

use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{ControlPlane, Fleet, InTree, Link, eventually};
use serde_json::json;

use crate::caller::Caller;
use crate::interception::quota_on;
use crate::{KQUOTA, file, kquota_json, served, wait_for_used};

/// Twice the 15 s that the manual states, for a machine that is busy with other tests.
const NOTICED: Duration = Duration::from_secs(30);

/// One replica that reaches the API server through a link, with a Deny quota on `a` and an Audit
/// quota on `audit`.
async fn linked() -> (ControlPlane, Fleet, Link) {
    let plane = ControlPlane::start(InTree::On).await;
    let mut fleet = Fleet::start(KQUOTA, &plane, 0).await;
    let link = Link::start(&plane).await;
    fleet.add(&link.kubeconfig).await;
    let quota = cluster_quota("team", json!({"pods": "1000"}));
    let audit = quota_on(
        "audit",
        ("team", "audit"),
        json!({"pods": "0"}),
        json!({"enforcement": "Audit"}),
    );
    plane
        .client
        .create([namespace("a", "team"), namespace("audit", "audit")])
        .await;
    plane.client.enforce(&quota).await;
    plane.client.enforce(&audit).await;
    plane
        .client
        .create([pod("a/first", "1"), pod("audit/first", "1")])
        .await;
    wait_for_used(&plane.client, &quota, "pods=1").await;
    (plane, fleet, link)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_replica_whose_connections_go_silent_makes_new_ones() {
    let (plane, fleet, link) = linked().await;
    let client = &plane.client;
    link.silence();
    let silenced = Instant::now();
    client.delete(&pod("a/first", "")).await.unwrap();
    let used =
        r#"kquota_quota_used{kind="ClusterQuota",quota_namespace="",quota="team",resource="pods"}"#;
    eventually(Some(0.0), async || fleet.replicas[0].metric(used).await).await;
    eventually(true, async || {
        client.try_create(&pod("a/second", "1")).await.is_ok()
    })
    .await;
    assert!(silenced.elapsed() < NOTICED, "{:?}", silenced.elapsed());
    println!(
        "admitting again {:.1?} after the silence began",
        silenced.elapsed()
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_replica_that_is_cut_off_turns_unready_and_hands_its_callers_to_a_healthy_one() {
    let (plane, mut fleet, link) = linked().await;
    let client = &plane.client;
    link.cut();
    let cut = Instant::now();
    eventually(true, async || {
        // Only one of the two watches is named, and either can fail first.
        let reasons = fleet.replicas[0].ops("/readyz").await;
        reasons.contains("namespaces: ") || reasons.contains("clusterquotas.kquota.dev: ")
    })
    .await;
    assert!(cut.elapsed() < NOTICED, "{:?}", cut.elapsed());
    println!("unready {:.1?} after the cut", cut.elapsed());
    // It is still the only replica, and cannot decide.
    client.create([pod("audit/second", "1")]).await;
    assert_eq!(
        client
            .try_create(&pod("a/second", "1"))
            .await
            .unwrap_err()
            .code,
        429
    );

    // The Service takes it out, and leaves its open connections alone.
    let sick = fleet.take();
    fleet.add(&plane.kquota_kubeconfig().await).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    client
        .create((0..10).map(|index| pod(&format!("a/p{index}"), "1")))
        .await;

    link.silence();
    sick.ready().await;
    let caller = Caller::new(client, sick.port).await;
    let answer = caller.review(&pod("a/last", "1")).await;
    assert_eq!(answer["allowed"], true, "{answer}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn status_and_check_warn_that_usage_is_stale_while_no_replica_is_up() {
    let (plane, replica, client) = served().await;
    client.create([namespace("a", "team")]).await;
    client
        .enforce(&cluster_quota("team", json!({"pods": "5"})))
        .await;
    let release = file(&plane, "release.json", &[pod("a/p", "1")]);
    let warned = async || {
        let status = kquota_json(&plane.kubeconfig, &["status"]).1["warnings"].to_string();
        let check = kquota_json(&plane.kubeconfig, &["check", "--live", &release]).1["findings"]
            .to_string();
        [status, check].map(|text| text.contains("kquota is not running"))
    };
    assert_eq!(warned().await, [false; 2]);
    drop(replica);
    eventually([true; 2], async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        warned().await
    })
    .await;
}
