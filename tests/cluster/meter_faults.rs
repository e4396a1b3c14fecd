//! Meters that are missing, or cannot be counted.

use std::pin::pin;
use std::sync::Arc;

use axum::response::IntoResponse;
use futures::StreamExt;
use http::StatusCode;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kquota_testkit::objects::{cluster_quota, definition, meter, namespace, object_path, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, Replica, eventually};
use serde_json::{Value, json};

use crate::filter::{Filter, serve_filtered};
use crate::meter_specs::on;
use crate::meters::{
    DATABASES, assert_refusal_has, database, define, define_databases, scale, storage_meter,
    with_storage_quota,
};
use crate::{KQUOTA, served, wait_for_ready, wait_for_used};

async fn ready_message(client: &Client, quota: &Value) -> String {
    let stored = client.read(quota).await;
    stored["status"]["conditions"][0]["message"]
        .as_str()
        .unwrap_or_default()
        .into()
}

#[tokio::test]
async fn a_missing_meter_is_reported_and_a_deleted_one_stays_in_force() {
    let plane = ControlPlane::start(InTree::On).await;
    let mut fleet = Fleet::start_with(KQUOTA, &plane, 1, &["--warn-workloads"]).await;
    let client = &plane.client;
    let cost = meter("cost", on("cpu"));
    client
        .create([
            namespace("a", "shop"),
            pod("a/p", "2"),
            meter("costs", on("cpu")),
        ])
        .await;
    let quota = cluster_quota("shop", json!({"meter/cost": "3", "pods": "9"}));
    let path = "/apis/kquota.dev/v1alpha1/clusterquotas?dryRun=All";
    let warning =
        "there is no Meter cost, so meter/cost is not enforced until there is; did you mean costs?";
    let is_warned = async || {
        client
            .warnings("POST", path, &quota)
            .await
            .unwrap()
            .concat()
            .contains(warning)
    };
    eventually(true, is_warned).await;

    client.create([quota.clone()]).await;
    wait_for_used(client, &quota, "pods=1").await;
    wait_for_ready(client, &quota, "False/UnknownMeter").await;
    client.create([cost.clone()]).await;
    wait_for_used(client, &quota, "meter/cost=2,pods=1").await;
    wait_for_ready(client, &quota, "True/Counted").await;

    client.delete(&cost).await.unwrap();
    wait_for_ready(client, &quota, "False/UnknownMeter").await;
    drop(fleet.take());
    fleet.add(&plane.kquota_kubeconfig().await).await;
    assert_refusal_has(
        client.try_create(&pod("a/q", "2")).await,
        "requested: meter/cost=2, used: meter/cost=2",
    );
    client.create([pod("a/q", "1")]).await;
}

#[tokio::test]
async fn a_meter_waits_for_its_crd_and_its_right_and_stops_no_pod_meanwhile() {
    let (plane, _replica, client) = served().await;
    let mut storage = storage_meter("v1");
    storage["spec"]["weights"] = on("pods")["weights"].clone();
    let quota = cluster_quota("db", json!({"meter/storage": "10", "pods": "9"}));
    client
        .create([namespace("a", "db"), storage, quota.clone()])
        .await;
    wait_for_used(&client, &quota, "pods=0").await;
    wait_for_ready(&client, &quota, "False/NotServed").await;
    client.create([pod("a/p", "1m")]).await;

    define(&client, definition("example.com", "Database", &["v1"])).await;
    wait_for_ready(&client, &quota, "False/Forbidden").await;
    let stored = database("a/first", "2", 1);
    client.create([pod("a/q", "1m"), stored.clone()]).await;
    scale(&client, &stored, 3).await.unwrap();

    plane.allow_counting(DATABASES).await;
    wait_for_used(&client, &quota, "meter/storage=8,pods=2").await;
    assert_refusal_has(
        scale(&client, &stored, 5).await,
        "requested: meter/storage=4",
    );
}

#[tokio::test]
async fn a_version_that_cannot_be_read_is_reported_and_lifts_no_other_limit() {
    let (_plane, _replica, client, older) = with_storage_quota().await;
    // Meters are ordered by their age in whole seconds, and then by name.
    let mut newer = storage_meter("v2");
    newer["metadata"]["name"] = json!("uses-v2");
    let other = cluster_quota(
        "other",
        json!({"meter/uses-v2": "1", "count/databases.example.com": "2"}),
    );
    client
        .create([namespace("b", "other"), newer.clone(), other.clone()])
        .await;
    wait_for_ready(&client, &other, "False/InvalidMeter").await;
    assert!(
        ready_message(&client, &other)
            .await
            .contains("reads this kind at another version")
    );
    client.create([database("b/first", "5", 1)]).await;
    assert_refusal_has(
        client.try_create(&database("a/first", "101Gi", 1)).await,
        "exceeded quota: db",
    );

    client.create([database("b/second", "5", 1)]).await;
    assert_refusal_has(
        client.try_create(&database("b/third", "5", 1)).await,
        "requested: count/databases.example.com=1",
    );

    // Once both Meters name v2, both are counted.
    let moved = json!({"spec": storage_meter("v2")["spec"]});
    client.patch(&storage_meter("v1"), "", moved).await.unwrap();
    wait_for_used(
        &client,
        &other,
        "count/databases.example.com=2,meter/uses-v2=10",
    )
    .await;
    wait_for_ready(&client, &older, "True/Counted").await;
}

#[tokio::test]
async fn a_version_that_is_not_served_is_never_in_a_rule_and_one_team_s_meter_leaves_others_alone()
{
    let (plane, replica, client) = served().await;
    define_databases(&plane).await;
    let mut counting = cluster_quota("all", json!({"count/databases.example.com": "2"}));
    counting["spec"]["namespaceSelector"] = json!({});
    client
        .create([namespace("a", "a"), namespace("b", "b")])
        .await;
    client.enforce(&counting).await;
    let stored = database("b/first", "5", 1);
    client.create([stored.clone()]).await;

    let mut configurations = pin!(client.watch::<ValidatingWebhookConfiguration>());
    let metering = cluster_quota("a", json!({"meter/storage": "1"}));
    client.create([storage_meter("v9"), metering.clone()]).await;
    wait_for_ready(&client, &metering, "False/NotServed").await;
    client.create([database("a/first", "5", 1)]).await;
    client
        .patch(
            &storage_meter("v9"),
            "",
            json!({"spec": storage_meter("v1")["spec"]}),
        )
        .await
        .unwrap();
    wait_for_used(&client, &metering, "meter/storage=5").await;
    loop {
        let shown = format!("{:?}", configurations.next().await.unwrap());
        assert!(!shown.contains("\"v9\""), "{shown}");
        if shown.contains("databases/scale") && shown.contains(r#"api_versions: Some(["v1"])"#) {
            break;
        }
    }

    drop(replica);
    let grow = json!({"spec": {"instances": 9}});
    client.patch(&stored, "", grow.clone()).await.unwrap();
    let metered = client.patch(&database("a/first", "5", 1), "", grow).await;
    assert!(
        metered
            .unwrap_err()
            .message
            .contains("failed calling webhook")
    );
}

#[tokio::test]
async fn an_edit_that_cannot_be_counted_leaves_the_earlier_terms_in_force() {
    let (plane, _replica, client) = served().await;
    let cost = meter("cost", on("cpu"));
    let quota = cluster_quota("shop", json!({"meter/cost": "9"}));
    client.create([namespace("a", "shop"), cost.clone()]).await;
    client.enforce(&quota).await;
    let add_term = async |version| {
        let patch = json!({"spec": storage_meter(version)["spec"]});
        client.patch(&cost, "", patch).await.unwrap();
    };
    let goes_on = async |reason: &str, why: &str, name: &str| {
        wait_for_ready(&client, &quota, reason).await;
        eventually(true, async || {
            ready_message(&client, &quota).await.contains(why)
        })
        .await;
        client.create([pod(name, "1")]).await;
        assert_refusal_has(
            client.try_create(&pod("a/large", "9")).await,
            "exceeded quota",
        );
    };

    add_term("v9").await;
    goes_on("False/NotServed", "is its CRD installed?", "a/p").await;
    define(&client, definition("example.com", "Database", &["v1"])).await;
    goes_on("False/NotServed", "does not serve the version", "a/q").await;
    add_term("v1").await;
    goes_on(
        "False/Forbidden",
        "goes by the terms that it last had",
        "a/r",
    )
    .await;

    client.create([database("a/first", "2", 2)]).await;
    plane.allow_counting(DATABASES).await;
    wait_for_used(&client, &quota, "meter/cost=7").await;
}

#[tokio::test]
async fn a_counted_meter_whose_version_is_taken_away_fails_closed() {
    let (_plane, _replica, client, quota) = with_storage_quota().await;
    let mut crd = definition("example.com", "Database", &["v1", "v2"]);
    crd["spec"]["versions"][0]["served"] = json!(false);
    let path = object_path(&crd);
    crd["metadata"] = client.get(&path).await["metadata"].take();
    client.send("PUT", &path, &crd).await.unwrap();
    wait_for_ready(&client, &quota, "False/NotServed").await;

    let mut small = database("a/first", "1", 1);
    small["apiVersion"] = json!("example.com/v2");
    let is_refused = async || {
        let path = "/apis/example.com/v2/namespaces/a/databases?dryRun=All";
        let answer = client.send("POST", path, &small).await;
        answer.is_err_and(|refused| refused.message.contains("status unknown for quota: db"))
    };
    eventually(true, is_refused).await;
}

#[tokio::test]
async fn meters_move_to_another_version_only_when_each_edit_can_be_counted() {
    let (_plane, _replica, client, quota) = with_storage_quota().await;
    let mut second = storage_meter("v1");
    second["metadata"]["name"] = json!("second");
    let other = cluster_quota("other", json!({"meter/second": "9"}));
    client
        .create([namespace("b", "other"), second.clone()])
        .await;
    client.enforce(&other).await;

    let moved = storage_meter("v2")["spec"].take();
    let mut stuck = moved.clone();
    stuck["weights"] = on("count/widgets.example.com")["weights"].take();
    client
        .patch(&second, "", json!({"spec": stuck}))
        .await
        .unwrap();
    wait_for_ready(&client, &other, "False/InvalidMeter").await;
    client
        .patch(&storage_meter("v1"), "", json!({"spec": moved}))
        .await
        .unwrap();
    wait_for_ready(&client, &other, "False/NotServed").await;
    wait_for_ready(&client, &quota, "False/InvalidMeter").await;
    client
        .create([database("a/first", "1", 1), database("b/first", "1", 1)])
        .await;

    let cured = json!({"spec": {"weights": null}});
    client.patch(&second, "", cured).await.unwrap();
    for quota in [&quota, &other] {
        wait_for_ready(&client, quota, "True/Counted").await;
        let stored = client.read(quota).await;
        assert_eq!(
            stored["status"]["meters"][0]["spec"]["fields"][0]["version"],
            "v2"
        );
    }
}

#[tokio::test]
#[ignore = "long: .ci/run runs it"]
async fn a_leader_whose_discovery_fails_keeps_the_rules_of_a_meter() {
    let (plane, replica, client, _) = with_storage_quota().await;
    let passing = cluster_quota("passing", json!({"services": "1"}));
    client.create([namespace("b", "passing")]).await;
    client.enforce(&passing).await;
    let port = replica.port;
    drop(replica);
    client.delete(&passing).await.unwrap();

    let filter: Filter = Arc::new(|call| {
        let is_broken = call.starts_with("GET /apis/example.com/");
        is_broken.then(|| StatusCode::SERVICE_UNAVAILABLE.into_response())
    });
    let account = plane.kquota_kubeconfig().await;
    let (kubeconfig, _filter) = serve_filtered(&plane, &account, filter).await;
    let url = format!("--advertise-url=https://127.0.0.1:{port}");
    let _replica = Replica::spawn(KQUOTA.as_ref(), &kubeconfig, port, &[url]);

    // The rule of the deleted quota goes when the new leader narrows the configuration.
    let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/kquota";
    let stored = async || client.get(path).await["webhooks"].to_string();
    eventually(false, async || stored().await.contains(r#"["services"]"#)).await;
    assert!(stored().await.contains("databases/scale"));
}
