//! The cost of keeping count of many pods, against `kube-controller-manager
//! --controllers=resourcequota`.

use std::ops::Range;
use std::time::{Duration, Instant};

use futures::StreamExt;
use kquota_testkit::objects::{cluster_quota, namespace, object, resource_quota};
use kquota_testkit::{Client, ControlPlane, InTree, Process, Replica};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::samples::{Samples, Target};
use crate::{KQUOTA, padded_pod, rotated, rounds, wait_for_count};

/// About 4 KB as the API server returns it.
fn pod(index: usize) -> Value {
    padded_pod(&format!("big/p{index}"), 22)
}

async fn create(client: &Client, indices: Range<usize>) {
    futures::stream::iter(indices)
        .for_each_concurrent(32, async |index| client.create([pod(index)]).await)
        .await;
}

pub(crate) async fn run() {
    let plane = ControlPlane::start(InTree::On).await;
    let mut samples = Samples::default();
    let mut stored = 0;
    let client = &plane.client;
    client.create([namespace("big", "big")]).await;
    for pods in [10_000, 30_000] {
        create(client, std::mem::replace(&mut stored, pods)..pods).await;
        for arm in (0..rounds()).flat_map(|round| rotated(&["kquota", "in-tree"], round)) {
            let hard = json!({"pods": pods, "requests.cpu": "10000"});
            let (process, quota) = match arm {
                "kquota" => (
                    Replica::start(KQUOTA, &plane, &[]).await.process,
                    cluster_quota("big", hard),
                ),
                _ => (
                    plane.controller_manager("resourcequota"),
                    resource_quota("big/q", hard),
                ),
            };
            client.enforce(&quota).await;
            wait_for_count(client, &quota, pods).await;
            samples.add(
                format!("memory {arm} {pods}"),
                process.peak_memory() as f64 / 1024.0,
            );
            if pods == 10_000 {
                for _ in 0..5 {
                    assert_eq!(
                        client.try_create(&pod(usize::MAX)).await.unwrap_err().code,
                        403
                    );
                    samples.add(
                        format!("latency {arm}"),
                        refill(client).await.as_secs_f64() * 1e3,
                    );
                }
                samples.add(
                    format!("cpu {arm}"),
                    deletes(client, &quota, &process).await.as_secs_f64(),
                );
            }
            drop(process);
            for object in leftovers().iter().chain([&quota]) {
                let _ = client.delete(object).await;
            }
            sleep(Duration::from_millis(500)).await;
            if pods == 10_000 {
                create(client, 0..100).await;
                if arm == "kquota" {
                    for _ in 0..5 {
                        samples.add("latency none", refill(client).await.as_secs_f64() * 1e3);
                    }
                }
            }
        }
    }
    println!(
        "\nEach pod is {} bytes of JSON.",
        client.read(&pod(0)).await.to_string().len()
    );
    samples.header("kquota", "In-tree");
    samples.row(
        "Peak MiB from a cold start, 10,000 pods",
        "memory kquota 10000",
        "memory in-tree 10000",
        Target::AtMost(1.0 / 6.0),
    );
    samples.row(
        "Peak MiB from a cold start, 30,000 pods",
        "memory kquota 30000",
        "memory in-tree 30000",
        Target::AtMost(0.1),
    );
    samples.row(
        "CPU seconds for 100 deletes at 10 a second",
        "cpu kquota",
        "cpu in-tree",
        Target::AtMost(0.02),
    );
    samples.row(
        "Milliseconds from a delete to a refused pod being admitted",
        "latency kquota",
        "latency in-tree",
        Target::AtMost(0.1),
    );
    println!(
        "\nWith no quota and no webhook, that create takes {:.1} ms.",
        samples.median("latency none")
    );
}

/// What a killed kquota leaves behind that would get in the next arm's way.
fn leftovers() -> [Value; 2] {
    [
        object(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            "kquota",
            Value::Null,
        ),
        object(
            "coordination.k8s.io/v1",
            "Lease",
            "kquota-system/kquota",
            Value::Null,
        ),
    ]
}

/// From the answer to a delete until a create, tried again every 5 ms, has been answered.
async fn refill(client: &Client) -> Duration {
    sleep(Duration::from_millis(600)).await;
    client.delete(&pod(100)).await.unwrap();
    let began = Instant::now();
    while client.try_create(&pod(100)).await.is_err() {
        assert!(began.elapsed() < Duration::from_secs(30));
        sleep(Duration::from_millis(5)).await;
    }
    began.elapsed()
}

async fn deletes(client: &Client, quota: &Value, process: &Process) -> Duration {
    let before = process.cpu_time();
    let mut ticks = tokio::time::interval(Duration::from_millis(100));
    for index in 0..100 {
        ticks.tick().await;
        client.delete(&pod(index)).await.unwrap();
    }
    wait_for_count(client, quota, 9_900).await;
    process.cpu_time() - before
}
