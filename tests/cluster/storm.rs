//! Running totals against a recount.

use futures::future::join_all;
use kquota_evaluators::{Labels, Quota, ResourceList, cost};
use kquota_testkit::objects::{cluster_quota, labelled, namespace, object, pod};
use kquota_testkit::{Client, eventually};
use serde_json::{Value, json};

use crate::served;

const TEAMS: [&str; 2] = ["red", "blue"];

async fn step(client: &Client, rng: &mut fastrand::Rng) -> Option<u8> {
    let space = format!("n{}", rng.u8(0..4));
    let team = rng.choice(TEAMS).unwrap();
    let tier = rng.choice(["web", "batch"]).unwrap();
    let path = format!("{space}/o{}", rng.u8(0..8));
    let pod = labelled(pod(&path, &format!("{}m", rng.u32(1..900))), "tier", tier);
    let settings = labelled(object("v1", "ConfigMap", &path, Value::Null), "tier", tier);
    let kind = rng.u8(0..12);
    let result = match kind {
        0..4 => client.try_create(&pod).await.map(drop),
        4 => client.delete(rng.choice([&pod, &settings]).unwrap()).await,
        5 => client.patch(&pod, "/resize", json!({"spec": pod["spec"]})).await,
        6 => {
            client
                .patch(&pod, rng.choice(["", "/status"]).unwrap(), json!({"metadata": {"labels": {"tier": tier}}}))
                .await
        }
        7 => {
            client
                .patch(&pod, "/status", json!({"status": {"phase": rng.choice(["Running", "Running", "Failed"])}}))
                .await
        }
        8 => client.try_create(&settings).await.map(drop),
        9 => client.patch(&namespace(&space, team), "", json!({"metadata": {"labels": {"team": team}}})).await,
        10 => {
            client
                .patch(
                    &cluster_quota(team, Value::Null),
                    "",
                    json!({"spec": {"hard": {"cpu": rng.u8(4..30), "configmaps": rng.choice([None, Some(30)])}}}),
                )
                .await
        }
        _ => {
            client
                .patch(
                    &cluster_quota(team, Value::Null),
                    "",
                    json!({"spec": {"objectSelector": rng.bool().then(|| json!({"matchLabels": {"tier": tier}}))}}),
                )
                .await
        }
    };
    result.ok().map(|()| kind)
}

async fn recount(client: &Client, stored: &Value) -> ResourceList {
    let quota = Quota::from_cluster_quota(
        "q",
        &serde_json::from_value(stored["spec"].clone()).unwrap(),
    )
    .unwrap();
    let labels = |object: &Value| {
        serde_json::from_value::<Labels>(object["metadata"]["labels"].clone()).unwrap()
    };
    let mut used = quota.hard().times(0);
    for space in client
        .items("/api/v1/namespaces")
        .await
        .iter()
        .filter(|space| quota.covers_namespace("", &labels(space)))
    {
        let name = space["metadata"]["name"].as_str().unwrap();
        for pod in client
            .items(&format!("/api/v1/namespaces/{name}/pods"))
            .await
        {
            let pod = cost::pod(&serde_json::from_value(pod).unwrap()).unwrap();
            used.add(&quota.share(&pod.cost, &pod.labels));
        }
        for map in client
            .items(&format!("/api/v1/namespaces/{name}/configmaps"))
            .await
        {
            let map = cost::counted(
                kquota_evaluators::GroupResource::from_static("configmaps"),
                labels(&map),
            );
            used.add(&quota.share(&map.cost, &map.labels));
        }
    }
    used
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_storm_every_status_equals_a_recount() {
    let (_plane, _replica, client) = served().await;
    client
        .create((0..4).map(|index| namespace(&format!("n{index}"), TEAMS[index % 2])))
        .await;
    let mut everything = cluster_quota("all", json!({"cpu": "999", "count/pods": "999"}));
    everything["spec"]["namespaceSelector"] = json!({});
    let quotas = [
        cluster_quota("red", json!({"cpu": "9", "pods": "99"})),
        cluster_quota("blue", json!({"cpu": "9", "pods": "99"})),
        everything,
    ];
    for quota in &quotas {
        client.enforce(quota).await;
    }
    let mut done = std::collections::BTreeSet::new();
    for round in 0..3 {
        let actor = async |seed: u64| {
            let mut rng = fastrand::Rng::with_seed(round * 100 + seed);
            let mut done = Vec::new();
            for _ in 0..30 {
                done.extend(step(&client, &mut rng).await);
            }
            done
        };
        done.extend(join_all((0..8).map(actor)).await.concat());
        for quota in &quotas {
            let counted = recount(&client, &client.read(quota).await).await;
            eventually(counted, async || client.used(quota).await).await;
        }
    }
    assert_eq!(done.len(), 12, "every kind of step took effect");
}
