//! The recipe for lending idle floors, with the real scheduler.

use kquota_testkit::objects::{cluster_quota, labelled, object, pod};
use kquota_testkit::{Client, eventually};
use serde_json::{Value, json};

use crate::{assert_refused, served, wait_for_ready, wait_for_used};

/// Without a kubelet, only a pod that needs no time to stop ever leaves its node.
fn worker(path: &str, class: Option<&str>) -> Value {
    let mut worker = pod(path, "2");
    worker["spec"]["terminationGracePeriodSeconds"] = json!(0);
    worker["spec"]["priorityClassName"] = json!(class);
    // No controller takes this taint off a new Node.
    worker["spec"]["tolerations"] =
        json!([{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}]);
    worker
}

async fn running(client: &Client) -> String {
    let pods = client.items("/api/v1/pods").await;
    let bound = pods
        .iter()
        .filter(|pod| pod["spec"]["nodeName"].is_string());
    let names = bound.map(|pod| pod["metadata"]["name"].as_str().unwrap());
    Vec::from_iter(names).join(" ")
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_team_borrows_an_idle_floor_and_the_scheduler_takes_it_back_for_its_owner() {
    let (plane, _replica, client) = served().await;
    let _scheduler = plane.scheduler();
    for name in ["one", "two"] {
        let mut node = object("v1", "Node", name, Value::Null);
        node["status"] = json!({"capacity": {"cpu": 4, "memory": "8Gi", "pods": 10}});
        client.create([node]).await;
    }
    for team in ["speech", "vision"] {
        let namespace = labelled(object("v1", "Namespace", team, Value::Null), "team", team);
        client
            .create([labelled(namespace, "department", "research")])
            .await;
    }
    plane.kubectl("apply -f manifests/recipes/lending.yaml");
    let [promised, borrowed] =
        ["research", "research-borrowed"].map(|name| cluster_quota(name, Value::Null));
    for quota in [&promised, &borrowed] {
        wait_for_ready(&client, quota, "True/Counted").await;
    }

    client
        .create([worker("vision/v1", None), worker("vision/v2", None)])
        .await;
    wait_for_used(&client, &promised, "requests.cpu=4").await;
    assert_refused(
        client.try_create(&worker("vision/v3", None)).await,
        "exceeded quota: research,",
    );
    client
        .create(["vision/b1", "vision/b2"].map(|path| worker(path, Some("borrowed"))))
        .await;
    eventually("b1 b2 v1 v2".into(), async || running(&client).await).await;
    wait_for_used(&client, &borrowed, "requests.cpu=4").await;

    client
        .create([worker("speech/s1", None), worker("speech/s2", None)])
        .await;
    eventually("s1 s2 v1 v2".into(), async || running(&client).await).await;
    wait_for_used(&client, &borrowed, "requests.cpu=0").await;
}
