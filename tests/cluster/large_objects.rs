//! A replica's memory does not depend on the size of tenants' objects.

use futures::future::join_all;
use futures::{StreamExt, stream};
use kquota_testkit::objects::{cluster_quota, collection_path, deployment, namespace, object, pod};
use kquota_testkit::{Client, ControlPlane, InTree, Replica, eventually};
use serde_json::{Value, json};

use crate::caller::{Caller, review_of};
use crate::warned::{claim_spec, is_warning};
use crate::{KQUOTA, wait_for_used};

const MOST_KIB: u64 = 128 << 10;

#[track_caller]
fn assert_small(replica: &Replica, case: &str) {
    let peak = replica.process.peak_memory();
    println!("{case}: at most {} MiB", peak >> 10);
    assert!(peak < MOST_KIB, "{case}: {} MiB", peak >> 10);
}

fn with_long_variable(mut pod: Value) -> Value {
    let variable = json!({"name": "LONG", "value": "x".repeat(1_100_000)});
    pod["spec"]["containers"][0]["env"] = json!([variable]);
    pod
}

/// About 0.7 MB of labels, which no other object has, and the label `kept`.
fn with_many_labels(mut object: Value) -> Value {
    let name = object["metadata"]["name"].as_str().unwrap().to_owned();
    let labels = (0..5_000).map(|index| (format!("{name}-{index:050}"), format!("{index:063}")));
    object["metadata"]["labels"] = labels.chain([("kept".into(), "yes".into())]).collect();
    object
}

fn with_containers(mut spec: Value, count: usize) -> Value {
    let container = |index| json!({"name": format!("c{index}"), "image": "a"});
    spec["containers"] = (0..count).map(container).collect();
    spec
}

async fn create_many(client: &Client, count: usize, make: impl Fn(String) -> Value) {
    let create = async |index| client.create([make(format!("large/o{index}"))]).await;
    stream::iter(0..count).for_each_concurrent(2, create).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn large_objects_of_any_kind_leave_a_starting_replica_small_and_are_counted_rightly() {
    let plane = ControlPlane::start(InTree::On).await;
    let client = &plane.client;
    plane.install().await;
    plane.allow_counting("configmaps").await;
    let hard =
        json!({"pods": "0", "services": "0", "persistentvolumeclaims": "0", "configmaps": "0"});
    let elsewhere = cluster_quota("elsewhere", hard.clone());
    client
        .create([namespace("large", "large"), elsewhere.clone()])
        .await;

    create_many(client, 250, |path| with_long_variable(pod(&path, "1"))).await;
    let headless = json!({"clusterIP": "None"});
    for (kind, spec) in [
        ("Service", headless),
        ("PersistentVolumeClaim", claim_spec("1Gi")),
        ("ConfigMap", Value::Null),
    ] {
        let make = |path: String| with_many_labels(object("v1", kind, &path, spec.clone()));
        create_many(client, 40, make).await;
    }

    let replica = Replica::start(KQUOTA, &plane, &["--warn-workloads"]).await;
    client.wait_until_ready(&elsewhere).await;
    assert_small(&replica, "in a namespace that no quota covers");

    // The replica has not kept this label, since no quota had named it.
    let mut by_label = cluster_quota("large", hard);
    by_label["spec"]["objectSelector"] = json!({"matchLabels": {"kept": "yes"}});
    client.create([by_label.clone()]).await;
    let used = "configmaps=40,persistentvolumeclaims=40,pods=0,services=40";
    wait_for_used(client, &by_label, used).await;
    assert_small(&replica, "under a quota");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn dry_runs_with_60_000_containers_leave_a_replica_small() {
    let plane = ControlPlane::start(InTree::On).await;
    let client = &plane.client;
    let replica = Replica::start(KQUOTA, &plane, &["--warn-workloads"]).await;
    client.create([namespace("a", "team")]).await;
    client
        .enforce(&cluster_quota("team", json!({"cpu": "1", "memory": "1Gi"})))
        .await;
    eventually(true, async || is_warning(client).await).await;

    assert_small(&replica, "idle");

    // The API server fills the pod in, which takes it seconds. The replica is then called directly,
    // so that both reviews arrive at once.
    let large = object(
        "v1",
        "Pod",
        "default/large",
        with_containers(json!({}), 60_000),
    );
    let path = "/api/v1/namespaces/default/pods?dryRun=All";
    let mut large = client.send("POST", path, &large).await.unwrap();
    large["metadata"]["namespace"] = json!("a");
    let mut review = review_of(&large);
    review["request"]["dryRun"] = json!(true);
    let review = review.to_string();
    let caller = Caller::new(client, replica.port).await;
    for (_, answer) in join_all([caller.post(&review), caller.post(&review)]).await {
        assert!(
            answer.contains("must specify cpu for: c0,c1,"),
            "{answer:.300}"
        );
    }
    assert_small(&replica, "two pods");

    // The first are too large for a warning, and the others nearly so.
    for (count, containers) in [(2, 10_000), (40, 1_000)] {
        let mut web = deployment("a/web", 1, "1");
        web["spec"]["template"]["spec"] = with_containers(json!({}), containers);
        let path = format!("{}?dryRun=All", collection_path(&web));
        for answer in join_all((0..count).map(|_| client.warnings("POST", &path, &web))).await {
            answer.unwrap();
        }
        assert_small(&replica, &format!("{count} Deployments"));
    }
}
