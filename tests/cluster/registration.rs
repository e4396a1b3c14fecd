//! Rules that are hard to register, and the other quotas meanwhile.

use kquota_testkit::objects::{cluster_quota, labelled, namespace, pod};
use kquota_testkit::{ControlPlane, eventually};
use serde_json::{Value, json};

use crate::install::installed;
use crate::interception::quota_on;
use crate::{KQUOTA, assert_refused, served, wait_for_ready, wait_for_used};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_rule_that_cannot_be_registered_costs_no_other_quota_anything() {
    let (plane, fleet) = installed(KQUOTA, 1, &[]).await;
    let client = &plane.client;
    let hard = json!({"pods": "1"});
    client.create([namespace("a", "team")]).await;
    client
        .enforce(&quota_on(
            "mistyped",
            ("example..com/team", "a"),
            hard.clone(),
            json!({}),
        ))
        .await;
    client.enforce(&cluster_quota("team", hard.clone())).await;

    take_away_writes(&plane, "validatingwebhookconfigurations");
    let may_patch = "auth can-i patch validatingwebhookconfigurations/kquota --as=system:serviceaccount:kquota-system:kquota";
    eventually(true, async || plane.try_kubectl(may_patch, "").is_err()).await;
    let late = cluster_quota("late", hard);
    client.create([late.clone()]).await;
    let message =
        async || client.read(&late).await["status"]["conditions"][0]["message"].to_string();
    eventually(true, async || {
        message().await.contains("cannot be registered")
    })
    .await;

    assert_eq!(fleet.replicas[0].ops("/readyz").await, "ok\n");
    client.create([pod("a/first", "1")]).await;
    wait_for_used(client, &cluster_quota("team", json!({})), "pods=1").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn selectors_that_are_too_long_to_register_keep_no_quota_from_binding() {
    let (plane, replica, client) = served().await;
    // As under an earlier CRD, which let such a quota be stored.
    let values = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties\
                  /namespaceSelector/properties/matchExpressions/items/properties/values";
    let unbound = json!([{"op": "add", "path": format!("{values}/maxItems"), "value": 9_000}]);
    plane.kubectl(&format!(
        "patch crd clusterquotas.kquota.dev --type=json -p {unbound}"
    ));
    let units = Vec::from_iter((0..7_000).map(|index| format!("{index:063}")));
    let selector =
        json!({"matchExpressions": [{"key": "unit", "operator": "In", "values": units}]});
    let mut long = cluster_quota("long", json!({"pods": "0"}));
    long["spec"]["namespaceSelector"] = selector;
    eventually(true, async || client.try_create(&long).await.is_ok()).await;
    plane.kubectl("apply --server-side --force-conflicts -f manifests/crds/");

    let selected = labelled(namespace("selected", ""), "unit", &units[6_999]);
    let beside = labelled(namespace("beside", ""), "unit", "other");
    client
        .create([selected, beside, namespace("a", "later")])
        .await;
    let later = cluster_quota("later", json!({"pods": "0"}));
    client.enforce(&later).await;
    wait_for_ready(&client, &long, "True/Counted").await;
    assert_refused(
        client.try_create(&pod("a/p", "1")).await,
        "exceeded quota: later",
    );
    assert_refused(
        client.try_create(&pod("selected/p", "1")).await,
        "exceeded quota: long",
    );
    client.create([pod("beside/p", "1")]).await;
    assert_eq!(replica.metric("kquota_webhook_widened").await, Some(1.0));
}

/// Leaves kquota's own role only the reading of a resource.
fn take_away_writes(plane: &ControlPlane, resource: &str) {
    let role = plane.kubectl("get clusterrole kquota -o json");
    let mut role: Value = serde_json::from_str(&role).unwrap();
    for rule in role["rules"].as_array_mut().unwrap() {
        if rule["resources"] == json!([resource]) {
            rule["verbs"] = json!(["list", "watch"]);
        }
    }
    plane.apply(&role.to_string());
}
