//! How often replicas list a quota's objects, by the API server's own count.

use futures::future::join_all;
use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, Replica, eventually};
use serde_json::json;

const TEAMS: [&str; 3] = ["a", "b", "c"];

async fn lists(client: &Client) -> [f64; 2] {
    [
        client.pod_lists("cluster").await,
        client.pod_lists("namespace").await,
    ]
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn one_list_serves_new_quotas_and_no_request_waits_for_another() {
    let plane = ControlPlane::start(InTree::On).await;
    let client = &plane.client;
    let namespaces = |team| (0..34).map(move |index| namespace(&format!("{team}-{index}"), team));
    join_all(TEAMS.map(|team| client.create(namespaces(team)))).await;
    client.create([pod("a-33/earlier", "1")]).await;
    let mut fleet = Fleet::start(env!("CARGO_BIN_EXE_kquota"), &plane, 1).await;
    // It keeps the watch of pods running, so that the others need a list of their own.
    client
        .enforce(&cluster_quota("standing", json!({"pods": 1})))
        .await;

    let [pages, in_namespaces] = lists(client).await;
    let quotas = TEAMS.map(|team| cluster_quota(team, json!({"pods": 2})));
    join_all(quotas.clone().map(|quota| client.create([quota]))).await;
    join_all(quotas.iter().map(|quota| client.wait_until_ready(quota))).await;
    let after_one_list = [pages + 1.0, in_namespaces];
    assert_eq!(lists(client).await, after_one_list);

    client
        .create(TEAMS.map(|team| pod(&format!("{team}-0/first"), "1")))
        .await;
    let refused = client
        .try_create(&pod("a-1/second", "1"))
        .await
        .unwrap_err();
    assert_eq!(refused.code, 403, "{}", refused.message);
    let raised = json!({"spec": {"hard": {"pods": 3}}});
    client.patch(&quotas[0], "", raised).await.unwrap();
    client.wait_until_ready(&quotas[0]).await;
    client.create([pod("a-1/second", "1")]).await;
    assert_eq!(lists(client).await, after_one_list);

    fleet.add(&plane.kquota_kubeconfig().await).await;
    let mut old = fleet.take();
    old.process.terminate();
    assert!(old.process.exit_status().await.success());
    client.create([pod("b-1/later", "1")]).await;
    let after_its_own_list = [pages + 2.0, in_namespaces];
    assert_eq!(lists(client).await, after_its_own_list);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_list_that_has_grown_long_is_made_unasked_and_the_quota_stays_ready() {
    let plane = ControlPlane::start(InTree::On).await;
    let client = &plane.client;
    let namespaces = (0..4).map(|index| namespace(&format!("a-{index}"), "a"));
    client.create(namespaces).await;
    let _replica = Replica::start(env!("CARGO_BIN_EXE_kquota"), &plane, &[]).await;
    let mut quota = cluster_quota("a", json!({"pods": 2}));
    // As many as a short list may have, while they are empty.
    let names = json!([{"key": "kubernetes.io/metadata.name", "operator": "In",
        "values": ["a-0", "a-1", "a-2", "a-3", "kube-system"]}]);
    quota["spec"]["namespaceSelector"] = json!({"matchExpressions": names});
    client.enforce(&quota).await;
    client.wait_until_ready(&quota).await;
    let ready = async || client.read(&quota).await["status"]["conditions"][0].clone();
    let at_first = ready().await;
    let before = client.pod_lists("namespace").await;

    // It is exempt, so no request reaches the replica.
    client.create([pod("kube-system/p", "1")]).await;
    eventually(before + 5.0, async || client.pod_lists("namespace").await).await;
    assert_eq!(ready().await, at_first);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_namespace_that_is_created_in_a_quota_is_not_listed_and_one_that_is_relabelled_is() {
    let plane = ControlPlane::start(InTree::On).await;
    let client = &plane.client;
    client
        .create([namespace("old", "a"), namespace("other", "b")])
        .await;
    let _replica = Replica::start(env!("CARGO_BIN_EXE_kquota"), &plane, &[]).await;
    let quota = cluster_quota("a", json!({"pods": 4}));
    client.enforce(&quota).await;
    client
        .create([pod("old/first", "1"), pod("other/brought", "1")])
        .await;
    let covers = async |count: u64| {
        let covered = async || client.read(&quota).await["status"]["namespaceCount"].take();
        eventually(json!(count), covered).await;
    };
    let [of_cluster, of_namespaces] = lists(client).await;

    client
        .create((0..10).map(|index| namespace(&format!("new-{index}"), "a")))
        .await;
    covers(11).await;
    client.create([pod("new-9/second", "1")]).await;
    assert_eq!(lists(client).await, [of_cluster, of_namespaces]);

    let joining = namespace("other", "a");
    client.patch(&joining, "", joining.clone()).await.unwrap();
    covers(12).await;
    client.create([pod("new-0/fourth", "1")]).await;
    assert_eq!(lists(client).await, [of_cluster, of_namespaces + 1.0]);
    let refused = client.try_create(&pod("new-1/fifth", "1")).await;
    assert_eq!(refused.unwrap_err().code, 403);
}
