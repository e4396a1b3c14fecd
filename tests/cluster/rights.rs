//! Kinds that kquota may not list: before it is given the right, and after it has lost that.

use kquota_testkit::objects::{cluster_quota, namespace, object, pod};
use kquota_testkit::{ControlPlane, Replica, eventually};
use serde_json::{Value, json};

use crate::install::installed;
use crate::warned::{NONE, apply, dry_run};
use crate::{
    KQUOTA, assert_refused, condition, file, findings, kquota, kquota_json, wait_for_ready,
    wait_for_used,
};

const CURE: &str = "kquota cannot count without the rights to list and watch secrets; grant them in \
                    a ClusterRole with the label kquota.dev/aggregate-to-count=true";
const GRANT: &str = "-f manifests/optional/count-secrets.yaml";
const USED: &str =
    r#"kquota_quota_used{kind="ClusterQuota",quota_namespace="",quota="team",resource="secrets"}"#;

fn secret(name: &str) -> Value {
    let mut secret = object("v1", "Secret", &format!("a/{name}"), Value::Null);
    secret["stringData"] = json!({"password": "hunter2"});
    secret
}

/// The exit code of `check --live` for someone who may view the cluster, and its errors.
async fn check(plane: &ControlPlane, objects: &[Value]) -> (i32, Vec<String>) {
    let input = file(plane, "input.json", objects);
    let viewer = plane.kubeconfig_of("default", "viewer").await;
    let (code, report) = kquota_json(&viewer, &["check", "--live", &input]);
    let errors = ["MissingRight", "Refused"].map(|reason| findings(&report, reason));
    (code, errors.concat())
}

async fn assert_not_reported_as_zero(plane: &ControlPlane, replica: &Replica, quota: &Value) {
    let client = &plane.client;
    wait_for_ready(client, quota, "False/Forbidden").await;
    wait_for_used(client, quota, "pods=1").await;
    let exceeded = condition(client, quota, "Exceeded").await;
    assert_eq!(exceeded, "Unknown/NotCounted");
    let denied = r#"kquota_watch_state{kind="secrets",state="Denied"}"#;
    assert_eq!(replica.metric(denied).await, Some(1.0));
    assert_eq!(replica.metric(USED).await, None);
    let (_, status) = kquota(&plane.kubeconfig, &["status"]);
    assert!(status.contains("not counted"), "{status}");
    assert_eq!(replica.ops("/readyz").await, "ok\n");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_5_a_right_that_was_never_given_refuses_nothing_and_a_lost_one_fails_closed() {
    let (plane, mut fleet) = installed(KQUOTA, 1, &[]).await;
    let client = &plane.client;
    plane.account("viewer", &["view", "kquota-viewer"]).await;
    client
        .create([namespace("a", "team"), pod("a/p", "1")])
        .await;
    client
        .enforce(&cluster_quota("team", json!({"pods": "1"})))
        .await;

    // Half of the right is as none.
    plane.kubectl("create clusterrole lister --verb=list --resource=secrets");
    plane.kubectl("label clusterrole lister kquota.dev/aggregate-to-count=true");

    let quota = cluster_quota("team", json!({"secrets": "2", "pods": "1"}));
    let words = vec![format!("ClusterQuota team: {CURE}")];
    let only_quota = std::slice::from_ref(&quota);
    eventually((1, words.clone()), async || check(&plane, only_quota).await).await;
    eventually(words.clone(), async || dry_run(client, &quota).await).await;
    assert_eq!(apply(client, &quota).await, words);
    // From the first moment on.
    client.create([secret("one")]).await;
    assert_not_reported_as_zero(&plane, &fleet.replicas[0], &quota).await;
    let ready = client.read(&quota).await["status"]["conditions"][0].take();
    assert_eq!(ready["message"], format!("secrets is not enforced: {CURE}"));
    client.create([secret("two")]).await;
    assert_eq!(check(&plane, &[secret("three")]).await, (0, vec![]));
    assert_refused(
        client.try_create(&pod("a/q", "1")).await,
        "exceeded quota: team",
    );

    plane.kubectl(&format!("apply {GRANT}"));
    wait_for_used(client, &quota, "pods=1,secrets=2").await;
    assert_refused(
        client.try_create(&secret("three")).await,
        "exceeded quota: team",
    );
    assert_eq!(check(&plane, only_quota).await, (0, vec![]));
    let raised = cluster_quota("team", json!({"secrets": "9", "pods": "1"}));
    assert_eq!(apply(client, &raised).await, NONE);
    assert!(!fleet.replicas[0].process.log().contains("hunter2"));

    // A replica that has never had the right itself knows that it was lost.
    drop(fleet.take());
    plane.kubectl(&format!("delete {GRANT}"));
    let may_watch = "auth can-i watch secrets -A --as=system:serviceaccount:kquota-system:kquota";
    eventually(true, async || plane.try_kubectl(may_watch, "").is_err()).await;
    fleet.add(&plane.kquota_kubeconfig().await).await;
    assert_not_reported_as_zero(&plane, &fleet.replicas[0], &quota).await;
    assert_refused(
        client.try_create(&secret("three")).await,
        "status unknown for quota: team, resources: secrets: secrets is forbidden",
    );
    let event = "Refused secrets/three in namespace a: status unknown";
    eventually(true, async || {
        plane.kubectl("describe cquota team").contains(event)
    })
    .await;
    let (code, errors) = check(&plane, &[secret("three")]).await;
    assert!(
        code == 1 && errors[0].contains("cannot count secrets"),
        "{errors:?}"
    );
}
