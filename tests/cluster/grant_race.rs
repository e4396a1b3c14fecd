//! A grant's life under racing creates and a killed leader, with real controllers and three replicas.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use kquota_testkit::objects::{deployment, labelled, object_path, pod};
use kquota_testkit::{Client, eventually};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::full_quota::FullQuota;
use crate::grants::{grant, in_seconds, wait_for_phase};
use crate::{assert_refused, condition, file, kquota};

const RACERS: usize = 12;
/// The racers' cap, and what they are granted.
const OWN: usize = 3;
const GRANTED: usize = 12;
const RACERS_PODS: &str = "/api/v1/namespaces/q-batch/pods";

#[derive(Default)]
struct Race {
    /// Whether some racers delete the pods that they get.
    churns: AtomicBool,
    admitted: AtomicUsize,
    refused: AtomicUsize,
}

async fn race(tenant: Client, racer: usize, race: Arc<Race>) {
    // That is more than the test lasts.
    for number in 0..5_000 {
        let pod = labelled(
            pod(&format!("q-batch/r{racer}-{number}"), "1"),
            "app",
            "racer",
        );
        match tenant.try_create(&pod).await {
            Ok(_) => {
                race.admitted.fetch_add(1, Relaxed);
                if racer.is_multiple_of(2) && race.churns.load(Relaxed) {
                    remove(&tenant, &pod).await;
                }
            }
            Err(refused) if refused.code == 403 => _ = race.refused.fetch_add(1, Relaxed),
            Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Deletes a pod at once, if another has not.
async fn remove(client: &Client, pod: &Value) {
    let path = object_path(pod) + "?gracePeriodSeconds=0";
    let result = client.send("DELETE", &path, &Value::Null).await;
    assert!(
        result.as_ref().err().is_none_or(|it| it.code == 404),
        "{result:?}"
    );
}

async fn remove_some(client: &Client, count: usize) {
    for stored in client.items(RACERS_PODS).await.iter().take(count) {
        let name = stored["metadata"]["name"].as_str().unwrap();
        remove(client, &pod(&format!("q-batch/{name}"), "1")).await;
    }
}

async fn leader_of(full: &FullQuota) -> Option<usize> {
    let leading = full
        .fleet
        .replicas
        .iter()
        .map(|it| it.metric("kquota_leader"));
    join_all(leading)
        .await
        .iter()
        .position(|it| *it == Some(1.0))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_6_a_grant_is_never_overrun_and_its_end_takes_nothing_from_other_members() {
    let cpu = |amount: usize| json!({"requests.cpu": amount.to_string()});
    // `q-shop` runs two pods, of which one is beyond its floor. The racers' member is not named.
    let members = json!({"q-shop": {"floor": cpu(1)}, "q-idle": {"floor": cpu(3)}});
    let shares = json!({"shares": {"default": {"hard": cpu(OWN)}, "members": members}});
    let web = [deployment("q-shop/web", 2, "1")];
    let mut full = FullQuota::start(2 + 3 + OWN, shares, &web).await;
    let client = full.client.clone();
    let peak = client.watch_peak("q-batch").await;
    let state = Arc::new(Race::default());
    let mut racers = JoinSet::new();
    for racer in 0..RACERS {
        racers.spawn(race(full.tenant.clone(), racer, state.clone()));
    }

    let (begins, ends) = (in_seconds(4), in_seconds(25));
    let member = json!({"name": "q-batch", "hard": cpu(GRANTED)});
    let spec =
        json!({"hard": cpu(GRANTED), "member": member, "notBefore": begins, "notAfter": ends});
    let weekend = grant("weekend", spec);
    client.create([weekend.clone()]).await;
    eventually(OWN + GRANTED, async || peak.now()).await;
    // A pod gets its time before it is admitted, and may then have waited a moment.
    let early = (begins.parse::<Timestamp>().unwrap() - Duration::from_secs(1)).to_string();
    let pods = client.items(RACERS_PODS).await;
    let is_early = |pod: &&Value| pod["metadata"]["creationTimestamp"].as_str() < Some(&early);
    assert!(pods.iter().filter(is_early).count() <= OWN);

    // The leader dies with room in its hands, and too late for another to lead at the grant's end.
    let is_near = async || {
        ends.parse::<Timestamp>()
            .unwrap()
            .duration_since(Timestamp::now())
            .as_secs()
            < 6
    };
    eventually(true, is_near).await;
    state.churns.store(true, Relaxed);
    remove_some(&client, 6).await;
    let leader = leader_of(&full).await.unwrap();
    full.replace_replica(leader).await;
    state.churns.store(false, Relaxed);

    let labels =
        r#"kind="ClusterQuota",quota_namespace="",quota="q",grant="weekend",member="q-batch""#;
    let draining = format!("kquota_grant_draining_since_seconds{{{labels}}}");
    for replica in &full.fleet.replicas {
        eventually(true, async || replica.metric(&draining).await.is_some()).await;
    }
    others_are_unharmed(&full, &web).await;

    // Room that the member gives back is not its own again.
    let admitted = state.admitted.load(Relaxed);
    remove_some(&client, 2).await;
    let refused = state.refused.load(Relaxed);
    eventually(true, async || {
        state.refused.load(Relaxed) > refused + 5 * RACERS
    })
    .await;
    assert_eq!(state.admitted.load(Relaxed), admitted);
    wait_for_phase(&client, &weekend, "Draining").await;
    assert_eq!(
        condition(&client, &full.quota, "FloorsKept").await,
        "True/RoomKept"
    );

    remove_some(&client, peak.now() - OWN).await;
    wait_for_phase(&client, &weekend, "Ended").await;
    assert_eq!(peak.most(), OWN + GRANTED);
    assert!(peak.now() <= OWN);
}

/// One member gets its whole idle floor at the first try, and one replaces pods beyond its floor.
async fn others_are_unharmed(full: &FullQuota, web: &[Value]) {
    let within_floor = (0..3).map(|index| pod(&format!("q-idle/p{index}"), "1"));
    full.tenant.create(within_floor).await;
    let beyond_floor = full.tenant.try_create(&pod("q-idle/p3", "1")).await;
    assert_refused(beyond_floor, "exceeded quota: q");

    for stored in full.pods_of(&web[0]).await {
        let name = stored["metadata"]["name"].as_str().unwrap();
        remove(&full.client, &pod(&format!("q-shop/{name}"), "1")).await;
    }
    full.wait_until_whole(web).await;

    // `check` goes by the quota's status, which is written a moment later.
    let used_by_shop = async || {
        let members = full.status("members").await;
        let mut members = members.as_array().unwrap().iter();
        members.find(|it| it["name"] == "q-shop").unwrap()["used"].clone()
    };
    eventually(json!({"requests.cpu": "2"}), used_by_shop).await;

    // Neither `check` nor a warning says otherwise, and both see that it cannot grow.
    for (replicas, fits) in [(2, true), (3, false)] {
        let mut next = deployment("q-shop/web", replicas, "1");
        next["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
        next["spec"]["template"]["spec"]["containers"][0]["image"] = json!("app:2");
        let path = object_path(&next) + "?dryRun=All";
        let warnings = full.tenant.warnings("PUT", &path, &next).await.unwrap();
        assert_eq!(warnings.is_empty(), fits, "{warnings:?}");
        let release = file(&full.plane, "web.json", &[next]);
        let (code, report) = kquota(&full.plane.kubeconfig, &["check", "--live", &release]);
        assert_eq!(code == 0, fits, "{report}");
    }
}
