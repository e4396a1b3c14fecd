//! Resource versions that go back, and other faults with which a quota can admit nothing.

use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, Refused, eventually};
use serde_json::{Value, json};

use crate::{KQUOTA, LEDGERS, assert_refused, holds, wait_for_ready, wait_for_used};

/// A quota of one core, a quarter of which is used by `a/first`, and a tenant.
async fn in_use(plane: &ControlPlane) -> (Value, Client) {
    let quota = cluster_quota("team", json!({"cpu": "1"}));
    plane.client.create([namespace("a", "team")]).await;
    plane.client.enforce(&quota).await;
    let tenant = plane.tenant("runner").await;
    tenant.create([pod("a/first", "250m")]).await;
    eventually(0, async || holds(&plane.client).await).await;
    (quota, tenant)
}

async fn resize(client: &Client, cpu: &str) -> Result<(), Refused> {
    let container = json!({"name": "app", "resources": {"requests": {"cpu": cpu}}});
    let patch = json!({"spec": {"containers": [container]}});
    client.patch(&pod("a/first", ""), "/resize", patch).await
}

/// With few `later_writes`, the restarted API server's own take the revision past all that was
/// undone.
async fn recovers_from_a_restore(later_writes: usize) {
    let mut plane = ControlPlane::start(InTree::On).await;
    let fleet = Fleet::start(KQUOTA, &plane, 2).await;
    let client = plane.client.clone();
    let (quota, tenant) = in_use(&plane).await;
    plane.back_up_etcd();
    tenant.create([pod("a/undone", "750m")]).await;
    for write in 0..later_writes {
        let patch = json!({"metadata": {"annotations": {"write": write.to_string()}}});
        tenant.patch(&pod("a/first", ""), "", patch).await.unwrap();
    }
    wait_for_used(&client, &quota, "cpu=1").await;
    plane.restore_etcd().await;

    let is_refused = async || {
        let refused = resize(&client, "50").await.unwrap_err();
        refused.message.contains("exceeded quota")
    };
    eventually(true, is_refused).await;
    let fits = pod("a/fits", "750m");
    eventually(true, async || tenant.try_create(&fits).await.is_ok()).await;
    for replica in &fleet.replicas {
        let has_noticed = async || replica.process.log().contains("versions have gone back");
        eventually(true, has_noticed).await;
        replica.ready().await;
    }
    let over = async || tenant.try_create(&pod("a/over", "1m")).await;
    eventually(403, async || over().await.unwrap_err().code).await;
    wait_for_used(&client, &quota, "cpu=1").await;
    wait_for_ready(&client, &quota, "True/Counted").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn promise_6_a_restore_of_etcd_causes_no_overrun_and_needs_no_restart() {
    recovers_from_a_restore(1_000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restore_is_noticed_although_the_revision_has_caught_up() {
    recovers_from_a_restore(1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ledger_that_has_seen_the_future_is_corrected_within_one_request() {
    let plane = ControlPlane::start(InTree::On).await;
    let _fleet = Fleet::start(KQUOTA, &plane, 2).await;
    let client = &plane.client;
    let (_, tenant) = in_use(&plane).await;
    let ledger = client.items(LEDGERS).await.remove(0);
    let future = "999999999";
    let seen = json!({"pods": future, "namespaces": future, "clusterquotas.kquota.dev": future});
    let patch = json!({"spec": {"seen": seen}});
    client.patch(&ledger, "", patch).await.unwrap();

    tenant.create([pod("a/fits", "750m")]).await;
    let over = tenant.try_create(&pod("a/over", "1m")).await;
    assert_refused(over, "exceeded quota: team");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_quota_is_not_ready_while_its_ledger_cannot_be_written_or_its_namespaces_be_seen() {
    let plane = ControlPlane::start(InTree::On).await;
    let fleet = Fleet::start(KQUOTA, &plane, 2).await;
    let client = &plane.client;
    let (quota, tenant) = in_use(&plane).await;
    // The leader is asked for no room, and so meets no fault.
    fleet.proxy.remove(fleet.replicas[0].port);
    let mend = "apply --server-side --force-conflicts -f manifests/rbac.yaml";

    let read_only = r#"[{"op":"replace","path":"/rules/0/verbs","value":["get","list","watch"]}]"#;
    plane.kubectl(&format!(
        "patch role kquota -n kquota-system --type=json -p {read_only}"
    ));
    let is_delayed = async || {
        let small = pod(&format!("a/p{}", fastrand::u64(..)), "1m");
        let created = tenant.try_create(&small).await;
        created.is_err_and(|refused| refused.code == 429)
    };
    eventually(true, is_delayed).await;
    wait_for_ready(client, &quota, "False/LedgerUnavailable").await;
    plane.kubectl(mend);
    wait_for_ready(client, &quota, "True/Counted").await;

    let no_namespaces = r#"[{"op":"remove","path":"/rules/0/resources/0"}]"#;
    plane.kubectl(&format!(
        "patch clusterrole kquota --type=json -p {no_namespaces}"
    ));
    wait_for_ready(client, &quota, "False/Forbidden").await;
    plane.kubectl(mend);
    wait_for_ready(client, &quota, "True/Counted").await;
}
