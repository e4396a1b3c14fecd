//! Resource versions that go back, and other faults with which a quota can admit nothing.

use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, Refused, eventually};
use serde_json::{Value, json};

use crate::{KQUOTA, LEDGERS, assert_refused, holds, wait_for_ready, wait_for_used};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kquota-system/leases";
const USED: &str =
    r#"kquota_quota_used{kind="ClusterQuota",quota_namespace="",quota="team",resource="cpu"}"#;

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

/// Restores a backup that is older than a pod, a change to another, and `meanwhile`. Gives the
/// replicas' logs once the quota is right again.
async fn recovers_from_a_restore(meanwhile: impl AsyncFnOnce(&Client)) -> Vec<String> {
    let mut plane = ControlPlane::start(InTree::On).await;
    let fleet = Fleet::start(KQUOTA, &plane, 2).await;
    let client = plane.client.clone();
    let (quota, tenant) = in_use(&plane).await;
    plane.back_up_etcd();
    tenant.create([pod("a/undone", "750m")]).await;
    annotate(&tenant, 0).await;
    meanwhile(&client).await;
    wait_for_used(&client, &quota, "cpu=1").await;
    plane.restore_etcd().await;

    let is_refused = async || {
        let refused = resize(&client, "50").await.unwrap_err();
        refused.message.contains("exceeded quota")
    };
    eventually(true, is_refused).await;
    let fits = pod("a/fits", "750m");
    eventually(true, async || tenant.try_create(&fits).await.is_ok()).await;
    let over = async || tenant.try_create(&pod("a/over", "1m")).await;
    eventually(403, async || over().await.unwrap_err().code).await;
    wait_for_used(&client, &quota, "cpu=1").await;
    wait_for_ready(&client, &quota, "True/Counted").await;

    let mut logs = Vec::new();
    for replica in &fleet.replicas {
        replica.ready().await;
        logs.push(replica.process.log());
    }
    logs
}

async fn annotate(client: &Client, write: usize) {
    let patch = json!({"metadata": {"annotations": {"write": write.to_string()}}});
    client.patch(&pod("a/first", ""), "", patch).await.unwrap();
}

fn assert_all_noticed(logs: &[String]) {
    for log in logs {
        assert!(log.contains("versions have gone back; was etcd"), "{log}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_6_a_restore_of_etcd_causes_no_overrun_and_needs_no_restart() {
    let many_writes = async |client: &Client| {
        for write in 1..1_000 {
            annotate(client, write).await;
        }
    };
    assert_all_noticed(&recovers_from_a_restore(many_writes).await);
}

/// The restarted API server's own writes can take the revision past all that was undone.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn every_replica_notices_a_restore_that_undoes_few_writes_and_a_renewal_of_the_lease() {
    // By the second renewal, every replica has read the first.
    let two_renewals = async |client: &Client| {
        let renewed = async || client.items(LEASES).await[0]["spec"]["renewTime"].clone();
        for _ in 0..2 {
            let last = renewed().await;
            eventually(true, async || renewed().await != last).await;
        }
    };
    assert_all_noticed(&recovers_from_a_restore(two_renewals).await);
}

/// Neither the revision nor the Lease need show this one, so a replica may only list again.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_restore_that_undoes_only_a_moment_leaves_the_quota_right() {
    recovers_from_a_restore(async |_: &Client| {}).await;
}

/// The second replica is paused meanwhile, so it finds the API server back at its first try.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_namespace_is_back_in_its_quota_when_a_restore_undoes_only_its_leaving() {
    let mut plane = ControlPlane::start(InTree::On).await;
    let fleet = Fleet::start(KQUOTA, &plane, 2).await;
    let client = plane.client.clone();
    let (_, tenant) = in_use(&plane).await;
    let every_replica_counts = async |cores| {
        for replica in &fleet.replicas {
            eventually(Some(cores), async || replica.metric(USED).await).await;
        }
    };
    plane.back_up_etcd();
    let elsewhere = namespace("a", "other");
    client
        .patch(&elsewhere, "", elsewhere.clone())
        .await
        .unwrap();
    every_replica_counts(0.0).await;
    let paused = &fleet.replicas[1].process;
    // With the API server paused first, no watch ends in good order while the replica is paused.
    plane.api_server().pause();
    paused.pause();
    plane.restore_etcd().await;
    // These writes take the revision past all that the paused replica has seen.
    for write in 0..20 {
        let patch = json!({"metadata": {"annotations": {"write": write.to_string()}}});
        let unrelated = namespace("default", "");
        client.patch(&unrelated, "", patch).await.unwrap();
    }
    paused.resume();

    every_replica_counts(0.25).await;
    let over = async || tenant.try_create(&pod("a/over", "751m")).await;
    eventually(403, async || over().await.unwrap_err().code).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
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
#[ignore = "long: .ci/run runs it"]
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
