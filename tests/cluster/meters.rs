//! A Meter is a resource like any other, on pods and on custom resources.

use kquota_testkit::objects::{
    cluster_quota, definition, deployment, meter, namespace, object, object_path, pod,
};
use kquota_testkit::{Client, ControlPlane, InTree, Refused, Replica, eventually};
use serde_json::{Value, json};

use crate::{
    KQUOTA, file, findings, kquota, kquota_json, served, wait_for_ready, wait_for_used,
    webhook_calls,
};

pub(crate) const DATABASES: &str = "databases.example.com";

#[track_caller]
pub(crate) fn assert_refusal_has<T: std::fmt::Debug>(result: Result<T, Refused>, words: &str) {
    let refused = result.unwrap_err();
    let (code, message) = refused.by_kquota();
    assert!(code == 403 && message.contains(words), "{refused:?}");
}

pub(crate) fn database(path: &str, size: &str, instances: u64) -> Value {
    let spec = json!({"storage": {"size": size}, "instances": instances});
    object("example.com/v1", "Database", path, spec)
}

/// The Meter `storage`, which charges a Database its size times its instances.
pub(crate) fn storage_meter(version: &str) -> Value {
    let multiply =
        json!([{"path": "$.spec.storage.size"}, {"path": "$.spec.instances", "default": 1}]);
    let term = json!({"resource": DATABASES, "version": version, "multiply": multiply});
    meter("storage", json!({"fields": [term]}))
}

/// Installs a CRD, and waits until it is served.
pub(crate) async fn define(client: &Client, definition: Value) {
    let spec = &definition["spec"];
    let [group, version, plural] = [
        &spec["group"],
        &spec["versions"][0]["name"],
        &spec["names"]["plural"],
    ]
    .map(|it| it.as_str().unwrap());
    let path = format!("/apis/{group}/{version}/{plural}");
    client.try_create(&definition).await.unwrap();
    eventually(true, async || client.text(&path).await.is_ok()).await;
}

pub(crate) async fn define_databases(plane: &ControlPlane) {
    define(
        &plane.client,
        definition("example.com", "Database", &["v1", "v2"]),
    )
    .await;
    plane.allow_counting(DATABASES).await;
}

pub(crate) async fn scale(client: &Client, object: &Value, replicas: u64) -> Result<(), Refused> {
    let patch = json!({"spec": {"replicas": replicas}});
    client.patch(object, "/scale", patch).await
}

fn at_version(mut object: Value, version: &str) -> Value {
    object["apiVersion"] = json!(format!("example.com/{version}"));
    object
}

/// A quota of 100Gi on the storage of the Databases in namespace `a`.
pub(crate) async fn with_storage_quota() -> (ControlPlane, Replica, Client, Value) {
    let (plane, replica, client) = served().await;
    define_databases(&plane).await;
    client
        .create([namespace("a", "db"), storage_meter("v1")])
        .await;
    let quota = cluster_quota("db", json!({"meter/storage": "100Gi"}));
    client.enforce(&quota).await;
    (plane, replica, client, quota)
}

#[tokio::test]
async fn creates_updates_and_scales_of_any_version_are_charged_once() {
    let (_plane, _replica, client, quota) = with_storage_quota().await;
    let first = database("a/first", "10Gi", 3);
    let second = at_version(database("a/second", "20Gi", 1), "v2");
    client.create([first.clone(), second.clone()]).await;
    wait_for_used(&client, &quota, "meter/storage=50Gi").await;

    assert_refusal_has(
        client
            .try_create(&at_version(database("a/third", "17Gi", 3), "v2"))
            .await,
        "exceeded quota: db, requested: meter/storage=51Gi, used: meter/storage=50Gi, limited: \
         meter/storage=100Gi; meter/storage charges it for spec.storage.size x spec.instances (51Gi)",
    );
    let grow = |size: &str| json!({"spec": {"storage": {"size": size}}});
    assert_refusal_has(
        client.patch(&second, "", grow("71Gi")).await,
        "requested: meter/storage=51Gi",
    );
    assert_refusal_has(
        scale(&client, &first, 9).await,
        "requested: meter/storage=60Gi",
    );
    assert_refusal_has(
        scale(&client, &second, 4).await,
        "requested: meter/storage=60Gi",
    );
    let unsized_ = json!({"spec": {"storage": null}});
    assert_refusal_has(
        client.patch(&first, "", unsized_).await,
        "must specify spec.storage.size for: meter/storage",
    );
    assert_refusal_has(
        client.try_create(&database("a/third", "-1", 1)).await,
        "spec.storage.size as zero or more",
    );

    scale(&client, &second, 3).await.unwrap();
    scale(&client, &first, 4).await.unwrap();
    wait_for_used(&client, &quota, "meter/storage=100Gi").await;
    client.delete(&first).await.unwrap();
    wait_for_used(&client, &quota, "meter/storage=60Gi").await;
}

#[tokio::test]
async fn only_the_updates_that_can_raise_a_meter_depend_on_kquota() {
    let (_plane, _replica, client, _) = with_storage_quota().await;
    let stored = database("a/first", "10Gi", 3);
    client.create([stored.clone()]).await;

    let before = webhook_calls(&client).await;
    let unrelated =
        json!({"metadata": {"finalizers": ["a.b/c"]}, "spec": {"storage": {"class": "x"}}});
    client.patch(&stored, "", unrelated).await.unwrap();
    client
        .patch(&stored, "/status", json!({"status": {"instances": 3}}))
        .await
        .unwrap();
    scale(&client, &stored, 2).await.unwrap();
    assert_eq!(webhook_calls(&client).await, before);

    // The API server must be able to compare a field that has another shape than the Meter expects.
    for storage in [json!("large"), json!([1]), json!(7)] {
        let patch = json!({"spec": {"storage": storage}});
        assert_refusal_has(
            client.patch(&stored, "", patch).await,
            "must specify spec.storage.size in that shape",
        );
    }

    // An object from before the quota may have such a shape already.
    let with_storage = |path, storage| {
        object(
            "example.com/v1",
            "Database",
            path,
            json!({"storage": storage}),
        )
    };
    let listed = with_storage("b/listed", json!([1]));
    let odd = with_storage("b/odd", json!("1Ti"));
    client
        .create([namespace("b", "none"), listed.clone(), odd.clone()])
        .await;
    let joins = json!({"metadata": {"labels": {"team": "db"}}});
    client
        .patch(&namespace("b", "none"), "", joins)
        .await
        .unwrap();
    let path = "/apis/example.com/v1/namespaces/b/databases?dryRun=All";
    let large = database("b/large", "1Ti", 1);
    eventually(true, async || {
        client.send("POST", path, &large).await.is_err()
    })
    .await;
    let finalizer = json!({"metadata": {"finalizers": ["a.b/c"]}});
    client.patch(&listed, "", finalizer).await.unwrap();

    // The same value in the expected shape raises the charge.
    let reshaped = json!({"spec": {"storage": {"size": "1Ti"}}});
    assert_refusal_has(
        client.patch(&odd, "", reshaped).await,
        "requested: meter/storage=1Ti",
    );
}

#[tokio::test]
async fn an_item_that_an_update_adds_is_charged_its_defaults() {
    let (_plane, _replica, client, quota) = with_storage_quota().await;
    let multiply = json!([{"path": "$.size", "default": "101Gi"}]);
    let mut term = storage_meter("v1")["spec"]["fields"][0].take();
    (term["each"], term["multiply"]) = (json!("$.spec.backup"), multiply);
    let stored = database("a/first", "1", 1);
    client.create([stored.clone()]).await;
    wait_for_used(&client, &quota, "meter/storage=1").await;
    let edit = json!({"spec": {"fields": [term]}});
    client.patch(&storage_meter("v1"), "", edit).await.unwrap();
    wait_for_used(&client, &quota, "meter/storage=0").await;
    wait_for_ready(&client, &quota, "True/Counted").await;

    let backup = json!({"spec": {"backup": {"enabled": true}}});
    assert_refusal_has(
        client.patch(&stored, "", backup).await,
        "requested: meter/storage=101Gi",
    );
}

#[tokio::test]
async fn a_meter_on_a_built_in_kind_follows_its_scale() {
    let (_plane, _replica, client) = served().await;
    let multiply = json!([{"path": "$.spec.replicas", "default": 1}]);
    let term = json!({"resource": "deployments.apps", "version": "v1", "multiply": multiply});
    client
        .create([
            namespace("a", "web"),
            meter("replicas", json!({"fields": [term]})),
        ])
        .await;
    let quota = cluster_quota(
        "web",
        json!({"meter/replicas": "5", "count/deployments.apps": "9"}),
    );
    client.enforce(&quota).await;
    let web = deployment("a/web", 0, "1m");
    client.create([web.clone()]).await;
    assert_refusal_has(scale(&client, &web, 6).await, "requested: meter/replicas=6");
    scale(&client, &web, 5).await.unwrap();
    wait_for_used(&client, &quota, "count/deployments.apps=1,meter/replicas=5").await;
}

#[tokio::test]
async fn an_edit_of_a_meter_recounts_and_binds() {
    let (_plane, _replica, client, quota) = with_storage_quota().await;
    client
        .create([database("a/first", "10Gi", 3), pod("a/p", "2")])
        .await;
    wait_for_used(&client, &quota, "meter/storage=30Gi").await;

    // It gains a kind, and other fields of the one that it had.
    let term = json!({"resource": DATABASES, "version": "v2", "multiply": [{"path": "$.spec.storage.size"}]});
    let spec = json!({"weights": [{"resource": "cpu", "amount": "40Gi"}], "fields": [term]});
    client
        .patch(&storage_meter("v1"), "", json!({"spec": spec}))
        .await
        .unwrap();
    wait_for_used(&client, &quota, "meter/storage=90Gi").await;
    wait_for_ready(&client, &quota, "True/Counted").await;

    assert_refusal_has(
        client.try_create(&pod("a/q", "1")).await,
        "requested: meter/storage=40Gi",
    );
    assert_refusal_has(
        client.try_create(&database("a/second", "11Gi", 1)).await,
        "requested: meter/storage=11Gi",
    );
    client.create([database("a/second", "10Gi", 30)]).await;
    wait_for_used(&client, &quota, "meter/storage=100Gi").await;
}

#[tokio::test]
async fn bodies_are_watched_only_while_a_quota_needs_their_fields() {
    let (_plane, _replica, client, quota) = with_storage_quota().await;
    let versions = async || {
        let webhooks = crate::active_webhooks(&client, "kquota").await;
        webhooks[0]["rules"][0]["apiVersions"].clone()
    };
    assert_eq!(versions().await, json!(["v1"]));

    // The CRD prefers v2, so a watch at v1 is the one for the Meter's fields.
    let watches_at = async |version: &str| {
        let version = format!("version=\"{version}\"");
        let labels = ["resource=\"databases\"", "verb=\"WATCH\"", &version];
        client
            .metric("apiserver_longrunning_requests", &labels)
            .await as u64
    };
    assert_eq!([watches_at("v1").await, watches_at("v2").await], [1, 0]);

    let hard = json!({"meter/storage": null, "count/databases.example.com": "1"});
    client
        .patch(&quota, "", json!({"spec": {"hard": hard}}))
        .await
        .unwrap();
    eventually([0, 1], async || {
        [watches_at("v1").await, watches_at("v2").await]
    })
    .await;
    eventually(json!(["*"]), versions).await;
    eventually(Value::Null, async || {
        client.read(&quota).await["status"]["meters"].clone()
    })
    .await;
}

fn with_scratch(mut workload: Value, size: &str) -> Value {
    workload["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "tmp", "emptyDir": {"sizeLimit": size}}]);
    workload
}

#[tokio::test]
async fn a_meter_is_in_caps_grants_views_metrics_warnings_and_a_tenants_check() {
    let plane = ControlPlane::start(InTree::On).await;
    let replica = Replica::start(KQUOTA, &plane, &["--warn-workloads"]).await;
    let client = &plane.client;
    let scratch = json!({"resource": "pods", "version": "v1", "each": "$.spec.volumes[*].emptyDir", "multiply": [{"path": "$.sizeLimit"}]});
    let spec = json!({"weights": [{"resource": "cpu", "amount": 10}], "fields": [scratch]});
    client
        .create([namespace("a", "shop"), meter("cost", spec)])
        .await;
    let mut quota = cluster_quota("shop", json!({"meter/cost": "100"}));
    quota["spec"]["shares"] = json!({"default": {"hard": {"meter/cost": "30"}}});
    client.enforce(&quota).await;
    client.create([pod("a/p", "2")]).await;
    assert_refusal_has(
        client.try_create(&pod("a/q", "2")).await,
        "limited: meter/cost=30; that is the cap of member a",
    );

    let view = object(
        "kquota.dev/v1alpha1",
        "AppliedClusterQuota",
        "a/shop",
        Value::Null,
    );
    let available = async || {
        let view = client.send("GET", &object_path(&view), &Value::Null).await;
        view.unwrap_or_default()["status"]["available"]["meter/cost"].clone()
    };
    eventually(json!("10"), available).await;
    let gauge = r#"kquota_quota_used{kind="ClusterQuota",quota_namespace="",quota="shop",resource="meter/cost"} 20.0"#;
    eventually(true, async || replica.ops("/metrics").await.contains(gauge)).await;

    // Each pod costs 1 for its CPU, and 5 for its volume.
    let web = with_scratch(deployment("a/web", 2, "100m"), "5");
    let path = "/apis/apps/v1/namespaces/a/deployments?dryRun=All";
    let is_warned = async || {
        client
            .warnings("POST", path, &web)
            .await
            .unwrap()
            .join(" ")
            .contains("meter/cost")
    };
    eventually(true, is_warned).await;

    plane.tenant("dev").await;
    plane.bind("kquota-tenant", "default", "dev").await;
    let tenant = plane.kubeconfig_of("default", "dev").await;
    let release = file(&plane, "web.json", &[web]);
    let (code, report) = kquota_json(&tenant, &["check", "--live", &release]);
    assert_eq!(
        (code, &report["objects"][0]["pods"]),
        (1, &json!({"wanted": 2, "admitted": 1})),
        "{report}"
    );
    assert!(findings(&report, "Refused")[0].contains("spec.volumes[*].emptyDir.sizeLimit (5)"));
    let (_, status) = kquota(&tenant, &["status", "-n", "a"]);
    assert!(status.contains("meter/cost"), "{status}");

    let member = json!({"name": "a", "hard": {"meter/cost": "10"}});
    let grant = json!({"quota": "shop", "member": member, "notAfter": "2999-01-01T00:00:00Z"});
    client
        .create([object("kquota.dev/v1alpha1", "QuotaGrant", "more", grant)])
        .await;
    eventually(json!("20"), available).await;
    client.create([pod("a/q", "2")]).await;
}

#[tokio::test]
async fn check_recounts_a_stored_quota_whose_meter_the_input_changes() {
    let (plane, _replica, client, quota) = with_storage_quota().await;
    client.create([database("a/first", "10Gi", 6)]).await;
    wait_for_used(&client, &quota, "meter/storage=60Gi").await;

    let mut doubled = storage_meter("v1");
    let factors = doubled["spec"]["fields"][0]["multiply"]
        .as_array_mut()
        .unwrap();
    factors.push(json!({"path": "$.spec.copies", "default": 2}));
    let change = file(&plane, "meter.json", &[doubled]);
    let (code, report) = kquota_json(&plane.kubeconfig, &["check", "--live", &change]);
    assert_eq!(
        (code, &report["quotas"][0]["used"]),
        (1, &json!({"meter/storage": "120Gi"})),
        "{report}"
    );
}

#[tokio::test]
async fn an_edit_of_a_meter_is_warned_of_at_apply_and_by_check() {
    let plane = ControlPlane::start(InTree::On).await;
    let _replica = Replica::start(KQUOTA, &plane, &["--warn-workloads"]).await;
    let client = &plane.client;
    define_databases(&plane).await;
    client
        .create([
            namespace("a", "db"),
            storage_meter("v1"),
            database("a/first", "10Gi", 6),
        ])
        .await;
    let quota = cluster_quota("db", json!({"meter/storage": "100Gi"}));
    client.enforce(&quota).await;

    let weight =
        |resource: &str| json!({"spec": {"weights": [{"resource": resource, "amount": "50Gi"}]}});
    let path = object_path(&storage_meter("v1")) + "?dryRun=All";
    for (resource, want) in [
        (
            "count/databases.example.com",
            "meter/storage is 100Gi in spec.hard, below the present usage of 110Gi",
        ),
        (
            "count/secrets",
            "without the rights to list and watch secrets",
        ),
    ] {
        let is_warned = async || {
            client
                .warnings("PATCH", &path, &weight(resource))
                .await
                .unwrap()
                .concat()
                .contains(want)
        };
        eventually(true, is_warned).await;
    }

    let mut misspelt = storage_meter("v1");
    misspelt["spec"]["fields"][0]["multiply"][0]["path"] = json!("$.spec.storage.siz");
    let mut of_secrets = storage_meter("v1");
    of_secrets["spec"]["weights"] = weight("count/secrets")["spec"]["weights"].take();
    for (meter, code, reason, want) in [
        (
            storage_meter("v9"),
            1,
            "UnknownResource",
            "the cluster does not serve that version",
        ),
        (of_secrets, 1, "MissingRight", "list and watch secrets"),
        (
            misspelt,
            0,
            "MustSpecify",
            "a/first must specify spec.storage.siz",
        ),
    ] {
        let change = file(&plane, "meter.json", &[meter]);
        let (got, report) = kquota_json(&plane.kubeconfig, &["check", "--live", &change]);
        assert!(
            got == code && findings(&report, reason).concat().contains(want),
            "{report}"
        );
    }
}
