//! Promises 6 and 7 with three replicas behind a round-robin proxy. Every peak is taken from a
//! watch that is not kquota's.

use std::time::{Duration, Instant};

use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, Peak, eventually};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::load::{Answers, Load};
use crate::{KQUOTA, LEDGERS, assert_refused, holds, wait_for_used};

async fn three_replicas() -> (ControlPlane, Fleet, Client) {
    let plane = ControlPlane::start(InTree::On).await;
    let fleet = Fleet::start(KQUOTA, &plane, 3).await;
    let client = plane.client.clone();
    (plane, fleet, client)
}

/// A quota over the namespaces `<team>-a` and `<team>-b`.
async fn limit(client: &Client, team: &str, hard: Value) -> (Value, Peak) {
    let quota = cluster_quota(team, hard);
    client
        .create(["a", "b"].map(|suffix| namespace(&format!("{team}-{suffix}"), team)))
        .await;
    client.enforce(&quota).await;
    (quota, client.watch_peak(&format!("{team}-")).await)
}

/// Once the watch has caught up: the quota was never over, and nobody saw a conflict.
async fn assert_never_over(
    client: &Client,
    team: &str,
    peak: &Peak,
    hard: usize,
    answers: &Answers,
) {
    let stored = async || {
        let pods = async |suffix| {
            client
                .items(&format!("/api/v1/namespaces/{team}-{suffix}/pods"))
                .await
                .len()
        };
        pods("a").await + pods("b").await
    };
    eventually(true, async || stored().await == peak.now()).await;
    println!(
        "{team}: peak {} of {hard}; {} created, {} refused, {} delayed, {} failed",
        peak.most(),
        answers.count(201),
        answers.count(403),
        answers.count(429),
        answers.count(500)
    );
    assert!(
        peak.most() <= hard && answers.count(409) == 0,
        "peak {}: {answers:?}",
        peak.most()
    );
}

/// `KQUOTA_KILL_RUNS=20` is the long form.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_6_never_over_under_churn_with_a_replica_killed() {
    let (plane, mut fleet, client) = three_replicas().await;
    let mut rng = fastrand::Rng::with_seed(6);
    let tenant = [plane.tenant("runner").await];
    let mut runs = Vec::new();
    for run in 0..std::env::var("KQUOTA_KILL_RUNS").map_or(2, |runs| runs.parse().unwrap()) {
        let team = format!("run{run}");
        let (_, peak) = limit(&client, &team, json!({"pods": 100})).await;
        let load = Load::start(
            &tenant,
            &[&format!("{team}-a"), &format!("{team}-b")],
            64,
            Some(0),
        );
        load.progress(rng.usize(60..160)).await;
        drop(fleet.take());
        load.progress(40).await;
        let answers = load.stop().await;
        assert_never_over(&client, &team, &peak, 100, &answers).await;
        assert!(
            answers.count(403) + answers.count(429) > 0,
            "the quota held nobody back: {answers:?}"
        );
        fleet.add(&plane.kquota_kubeconfig().await).await;
        runs.push((team, peak));
    }

    // A quota that stays below its limit shows nothing. Each is pressed until its dead replica's
    // room is free again.
    for (team, peak) in runs {
        let fill = Load::start(
            &tenant,
            &[&format!("{team}-a"), &format!("{team}-b")],
            8,
            None,
        );
        eventually(true, async || {
            peak.now() >= 100 && fill.answers().count(403) > 0
        })
        .await;
        assert_never_over(&client, &team, &peak, 100, &fill.stop().await).await;
        assert_eq!(peak.most(), 100);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn promise_7_a_burst_fills_a_quota_exactly_and_a_large_request_is_not_starved() {
    let (plane, fleet, client) = three_replicas().await;
    let (quota, peak) = limit(&client, "burst", json!({"pods": 500})).await;
    let answers = Load::bounded(
        &[plane.tenant("runner").await],
        &["burst-a", "burst-b"],
        32,
        None,
        500,
    )
    .finish()
    .await;
    assert_never_over(&client, "burst", &peak, 500, &answers).await;
    assert_eq!(
        (answers.count(201), answers.failures()),
        (500, Answers::default())
    );
    wait_for_used(&client, &quota, "pods=500").await;
    assert_refused(
        client.try_create(&pod("burst-a/more", "1")).await,
        "exceeded quota: burst",
    );
    for replica in &fleet.replicas {
        assert!(
            replica
                .metric(r#"kquota_admission_decisions_total{result="allowed"}"#)
                .await
                > Some(0.0)
        );
    }

    // The trickle stores 10m at a time, while its replicas hold far more ahead.
    client.create([namespace("mixed", "mixed")]).await;
    client
        .enforce(&cluster_quota("mixed", json!({"requests.cpu": "4"})))
        .await;
    let trickle = Load::start(std::slice::from_ref(&client), &["mixed"], 3, Some(0));
    for replica in &fleet.replicas {
        trickle.progress(10).await;
        let caller = crate::caller::Caller::new(&client, replica.port).await;
        let mut large = pod("mixed/large", "1100m");
        large["metadata"]["name"] = json!(format!("large-{}", replica.port));
        assert_eq!(caller.review(&large).await["allowed"], true);
    }
    trickle.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_rolling_restart_fails_no_request() {
    let (plane, mut fleet, client) = three_replicas().await;
    let (_, peak) = limit(&client, "roll", json!({"pods": 5_000})).await;
    let load = Load::start(
        &[plane.tenant("runner").await],
        &["roll-a", "roll-b"],
        8,
        Some(20),
    );
    for _ in 0..3 {
        fleet.add(&plane.kquota_kubeconfig().await).await;
        load.progress(30).await;
        fleet.replicas[0].process.terminate();
        eventually(true, async || {
            fleet.replicas[0]
                .ops("/readyz")
                .await
                .contains("shutting down")
        })
        .await;
        let mut old = fleet.take();
        assert!(old.process.exit_status().await.success());
        assert!(!old.process.log().contains("not seen stored"));
    }
    let answers = load.stop().await;
    assert_never_over(&client, "roll", &peak, 5_000, &answers).await;
    assert_eq!(answers.failures(), Answers::default());
    eventually(1.0, async || fleet.metric("kquota_leader").await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn the_room_of_a_killed_and_of_a_paused_replica_is_freed_and_never_spent_twice() {
    let (_plane, mut fleet, client) = three_replicas().await;
    let (quota, peak) = limit(&client, "pause", json!({"pods": 100})).await;
    let clients = [client.clone()];
    let warm_up = Load::start(&clients, &["pause-a"], 12, Some(5));
    eventually(3, async || holds(&client).await).await;
    warm_up.progress(20).await;
    let killed = fleet.take();
    let paused = fleet.take();
    paused.process.pause();
    drop(killed);
    let stopped = Instant::now();
    warm_up.stop().await;
    assert!(holds(&client).await >= 2);

    eventually(0, async || holds(&client).await).await;
    println!(
        "the room was free again {:.1?} after the replicas stopped",
        stopped.elapsed()
    );
    // Idle connections still lead to the paused replica, and each costs one request its timeout.
    let fill = Load::start(&clients, &["pause-a"], 24, None);
    wait_for_used(&client, &quota, "pods=100").await;
    fleet.proxy.add(paused.port);
    paused.process.resume();
    let caller = crate::caller::Caller::new(&client, paused.port).await;
    assert_eq!(
        caller.review(&pod("pause-a/late", "1")).await["allowed"],
        false
    );
    sleep(Duration::from_secs(2)).await;
    assert_never_over(&client, "pause", &peak, 100, &fill.stop().await).await;
    assert_eq!(peak.most(), 100);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn an_api_server_restart_and_an_expired_watch_lose_no_count() {
    let (mut plane, mut fleet, client) = three_replicas().await;
    // A killed API server can leave a pod marked as deleted and still stored, which only
    // `count/pods` goes on charging.
    let (quota, peak) = limit(&client, "restart", json!({"count/pods": 100})).await;
    let sleeper = fleet.take();
    sleeper.process.pause();
    // This cuts the stopped replica's watch. Its socket would otherwise collect every event for it.
    plane.restart_api_server().await;
    let load = Load::start(std::slice::from_ref(&client), &["restart-a"], 16, Some(0));
    load.progress(120).await;
    plane.restart_api_server().await;
    load.progress(20).await;

    // The new API server has no history from the version at which this replica's watch stopped.
    // The replica finds that out, or first finds that the API server has been away.
    sleeper.process.resume();
    fleet.proxy.add(sleeper.port);
    eventually(true, async || {
        sleeper
            .process
            .log()
            .contains(r#"listing again path="/api/v1/pods""#)
    })
    .await;
    load.progress(20).await;
    assert_never_over(&client, "restart", &peak, 100, &load.stop().await).await;
    wait_for_used(&client, &quota, &format!("count/pods={}", peak.now())).await;
    let used = r#"kquota_quota_used{kind="ClusterQuota",quota_namespace="",quota="restart",resource="count/pods"}"#;
    eventually(Some(peak.now() as f64), async || sleeper.metric(used).await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn two_api_servers_on_one_etcd_cause_no_overrun_and_no_conflict() {
    let mut plane = ControlPlane::start(InTree::On).await;
    let mut fleet = Fleet::start(KQUOTA, &plane, 2).await;
    let (kubeconfig, second) = plane.add_api_server().await;
    fleet.add(&kubeconfig).await;
    let (_, peak) = limit(&plane.client, "two", json!({"pods": 100})).await;
    let clients = [plane.client.clone(), second];
    let load = Load::start(&clients, &["two-a"], 64, Some(90));
    load.progress(200).await;
    let answers = load.stop().await;
    assert_never_over(&plane.client, "two", &peak, 100, &answers).await;
    assert_eq!(answers.count(500), 0, "{answers:?}");

    // While pods were being deleted, the last room may always have been in flight.
    let fill = Load::start(&clients, &["two-a"], 8, None);
    eventually(true, async || {
        peak.now() >= 100 && fill.answers().count(403) > 0
    })
    .await;
    let answers = fill.stop().await;
    assert_never_over(&plane.client, "two", &peak, 100, &answers).await;
    assert_eq!(answers.count(500), 0, "{answers:?}");
    eventually(0, async || holds(&plane.client).await).await;
    assert_eq!(plane.client.items(LEDGERS).await.len(), 1);
}
