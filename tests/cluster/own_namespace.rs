//! kquota's own namespace, when it is mistaken or deleted.

use kquota_testkit::objects::{cluster_quota, namespace, object, pod};
use kquota_testkit::{ControlPlane, InTree, Replica, eventually};
use serde_json::{Value, json};

use crate::{KQUOTA, assert_refused, kquota_json, served, wait_for_used};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_namespace_that_is_not_kquotas_does_not_read_as_nothing_reserved() {
    let (plane, _replica, client) = served().await;
    client
        .enforce(&cluster_quota("team", json!({"pods": "1"})))
        .await;
    let reserved = |namespace| {
        let arguments = ["status", "--server-namespace", namespace];
        kquota_json(&plane.kubeconfig, &arguments).1["quotas"][0]["reserved"].take()
    };
    // The quota has no ledger yet, which in the right namespace means nothing reserved.
    assert_eq!(reserved("kquota-system"), json!({"pods": "0"}));
    assert_eq!(reserved("default"), Value::Null);
    assert_eq!(reserved("missing"), Value::Null);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn outside_the_cluster_a_deleted_namespace_is_named_as_the_cause_and_made_again() {
    let plane = ControlPlane::start(InTree::On).await;
    let client = plane.client.clone();
    plane.install_crds();
    // The shipped account would go with its namespace.
    let replica = Replica::start_with(KQUOTA, &plane.kubeconfig, &[]).await;
    let _controller = plane.controller_manager("namespace");
    let quota = cluster_quota("team", json!({"pods": "2"}));
    client.create([namespace("a", "team")]).await;
    client.enforce(&quota).await;
    client.create([pod("a/first", "1")]).await;
    wait_for_used(&client, &quota, "pods=1").await;

    // This keeps the namespace terminating, for as long as the test needs.
    let mut anchor = object("v1", "ConfigMap", "kquota-system/anchor", Value::Null);
    anchor["metadata"]["finalizers"] = json!(["example.com/test"]);
    client.create([anchor.clone()]).await;
    plane.kubectl("delete namespace kquota-system --wait=false");
    eventually(0, async || client.items(crate::LEDGERS).await.len()).await;
    for _ in 0..3 {
        let refused = client.try_create(&pod("a/second", "1")).await.unwrap_err();
        let (code, message) = refused.by_kquota();
        assert_eq!(code, 429);
        for words in [
            "cannot write its ledger",
            "kquota-system because it is being terminated",
        ] {
            assert!(message.contains(words), "{message}");
        }
    }

    let release = json!({"metadata": {"finalizers": null}});
    client.patch(&anchor, "", release).await.unwrap();
    let second = async || client.try_create(&pod("a/second", "1")).await.map(drop);
    eventually(Ok(()), second).await;
    replica.ready().await;
    wait_for_used(&client, &quota, "pods=2").await;
    assert_refused(
        client.try_create(&pod("a/third", "1")).await,
        "exceeded quota: team",
    );
}
