//! How soon a workload that has been refused for five minutes has its pod, once its quota is raised.

use std::time::{Duration, Instant};

use futures::future::join_all;
use kquota_testkit::objects::{cluster_quota, namespace, object, resource_quota, workload};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::samples::{Samples, Target};
use crate::{KQUOTA, rounds};

const KINDS: [&str; 3] = ["ReplicaSet", "StatefulSet", "DaemonSet"];
const REFUSED_FOR: Duration = Duration::from_mins(5);
/// No controller waits longer between two tries.
const LONGEST_BACKOFF: Duration = Duration::from_secs(1_000);

pub(crate) async fn run() {
    let with_kquota = cluster().await;
    let _fleet = Fleet::start_with(KQUOTA, &with_kquota, 3, &["--wake-workloads"]).await;
    let without = cluster().await;

    // All of it is waiting, so the arms and the rounds run side by side, each in its own namespace.
    let hard = json!({"requests.cpu": "0"});
    let mut runs = Vec::new();
    for round in 0..rounds() {
        let [plain, shared] = ["plain", "shared"].map(|arm| format!("{arm}-{round}"));
        let in_tree = resource_quota(&format!("{plain}/quota"), hard.clone());
        let arms = [
            (
                "ResourceQuota",
                &with_kquota,
                plain.clone(),
                in_tree.clone(),
            ),
            (
                "ClusterQuota",
                &with_kquota,
                shared.clone(),
                cluster_quota(&shared, hard.clone()),
            ),
            ("peer", &without, plain, in_tree),
        ];
        runs.extend(arms.map(|(arm, plane, name, quota)| async move {
            sleep(Duration::from_secs(7) * round as u32).await;
            (arm, measure(&plane.client, &name, &quota).await)
        }));
    }
    let mut samples = Samples::default();
    for (arm, times) in join_all(runs).await {
        for (kind, seconds) in KINDS.into_iter().zip(times) {
            samples.add(format!("{arm} {kind}"), seconds);
        }
    }

    println!("## Waking");
    samples.header("With kquota", "Without");
    for quota in ["ResourceQuota", "ClusterQuota"] {
        for kind in KINDS {
            let work = format!("Seconds to a {kind}'s pod, under a {quota}");
            samples.row(
                &work,
                &format!("{quota} {kind}"),
                &format!("peer {kind}"),
                Target::Within(3.0),
            );
        }
    }
}

async fn cluster() -> ControlPlane {
    let plane = ControlPlane::start(InTree::On).await;
    let node = object("v1", "Node", "only", Value::Null);
    plane.client.create([node.clone()]).await;
    // No controller takes the taint `not-ready` off a new Node.
    let untainted = json!({"spec": {"taints": null}});
    plane.client.patch(&node, "", untainted).await.unwrap();
    plane.with_controllers("replicaset,statefulset,daemonset,resourcequota")
}

/// The seconds from the raise to each kind's pod.
async fn measure(client: &Client, name: &str, quota: &Value) -> Vec<f64> {
    client.create([namespace(name, name)]).await;
    client.enforce(quota).await;
    let apps = KINDS.map(str::to_lowercase);
    for (kind, app) in KINDS.into_iter().zip(&apps) {
        client
            .create([workload(kind, &format!("{name}/{app}"), 1, "1")])
            .await;
    }
    sleep(REFUSED_FOR).await;
    let pods = format!("/api/v1/namespaces/{name}/pods");
    assert!(client.items(&pods).await.is_empty());

    let raised = Instant::now();
    let patch = json!({"spec": {"hard": {"requests.cpu": "3"}}});
    client.patch(quota, "", patch).await.unwrap();
    let wait_for = async |app: &String| {
        while client
            .items(&format!("{pods}?labelSelector=app={app}"))
            .await
            .is_empty()
        {
            assert!(
                raised.elapsed() < LONGEST_BACKOFF * 2,
                "{name}/{app} got no pod"
            );
            sleep((raised.elapsed() / 50).max(Duration::from_millis(20))).await;
        }
        raised.elapsed().as_secs_f64()
    };
    join_all(apps.iter().map(wait_for)).await
}
