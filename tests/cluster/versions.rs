//! Enforcement on the older releases of Kubernetes, and the charges of newer ones as far as 1.34
//! can show them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use axum::Json;
use axum::response::IntoResponse;
use kquota_testkit::objects::{cluster_quota, namespace, object};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, Variant, eventually};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use crate::filter::{Filter, serve_filtered};
use crate::install::installed_on;
use crate::load::Load;
use crate::meters::{assert_refusal_has, database, define_databases, storage_meter};
use crate::nodes::{GPU, GPUS, add_nodes, gpu_pod, h100_quota, node, pinned_to, two_of_each_model};
use crate::pools::tolerate;
use crate::shares::shared;
use crate::warned::{dry_run, is_warning};
use crate::{KQUOTA, assert_refused, file, kquota_json, wait_for_used};

const DEVICES: &str = "gpu.deviceclass.resource.k8s.io/devices";
const OF_CLASS: &str = "requests.deviceclass.resource.kubernetes.io/gpu";
/// 1.34 has the API and the scheduler's part of what 1.36 charges, behind a gate.
const WITH_EXTENDED_RESOURCES: Variant = Variant {
    version: None,
    feature_gates: "DRAExtendedResource=true",
    apis: "",
};

/// The shipped manifests, two replicas, a warning, a race for a shared quota, a node pool and a Meter.
async fn enforces_on(variant: Variant) -> (ControlPlane, Fleet) {
    let (plane, fleet) = installed_on(variant, KQUOTA, 2, &[]).await;
    let client = &plane.client;
    let version = client.get("/version").await["gitVersion"].take();
    assert!(
        version.as_str().unwrap().contains(variant.version.unwrap()),
        "{version}"
    );
    eventually(true, async || is_warning(client).await).await;

    client
        .create([
            namespace("a", "team"),
            namespace("b", "team"),
            namespace("ml", "h100"),
        ])
        .await;
    let quota = shared(
        "team",
        json!({"pods": 30}),
        json!({"members": {"away": {"floor": {"pods": 10}}}}),
    );
    client.enforce(&quota).await;
    let peak = client.watch_peak("").await;
    let before = peak.now();
    let load = Load::start(std::slice::from_ref(client), &["a", "b"], 16, None);
    wait_for_used(client, &quota, "pods=20").await;
    eventually(true, async || load.answers().count(403) > 50).await;
    load.stop().await;
    eventually(before + 20, async || peak.most()).await;

    add_nodes(client, &two_of_each_model()).await;
    let pool = h100_quota(1);
    client.enforce(&pool).await;
    let untolerating = gpu_pod("ml/untolerating", json!({}));
    client
        .create([
            untolerating.clone(),
            gpu_pod("ml/pinned", pinned_to("h100")),
        ])
        .await;
    wait_for_used(client, &pool, &format!("{GPUS}=1")).await;
    assert_refused(
        tolerate(client, &untolerating).await,
        "exceeded quota: h100",
    );

    // Each release has its own CEL, in which the match condition compares a Meter's fields.
    define_databases(&plane).await;
    client
        .create([namespace("db", "db"), storage_meter("v1")])
        .await;
    client
        .enforce(&cluster_quota("db", json!({"meter/storage": "10Gi"})))
        .await;
    let stored = database("db/first", "10Gi", 1);
    client.create([stored.clone()]).await;
    let grown = json!({"spec": {"storage": {"size": "11Gi"}}});
    assert_refusal_has(
        client.patch(&stored, "", grown).await,
        "requested: meter/storage=1Gi",
    );

    // The API server drops the pod-level request, and `check` knows that from its version.
    let limited = cluster_quota("cpu", json!({"cpu": 1}));
    client.create([namespace("c", "cpu")]).await;
    client.enforce(&limited).await;
    let pod = gpu_pod("c/p", json!({"resources": {"requests": {"cpu": 1}}}));
    let why = "failed quota: cpu: must specify cpu for: app";
    assert_refused(client.try_create(&pod).await, why);
    let (_, report) = kquota_json(
        &plane.kubeconfig,
        &["check", "--live", &file(&plane, "p.json", &[pod])],
    );
    assert_eq!(
        report["objects"][0]["message"],
        format!("pods \"p\" is forbidden: {why}")
    );
    (plane, fleet)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn kubernetes_1_30_is_enforced() {
    enforces_on(Variant::of("1.30.3")).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn kubernetes_1_32_is_enforced_and_so_are_its_beta_claims() {
    let with_claims = Variant {
        feature_gates: "DynamicResourceAllocation=true",
        apis: "resource.k8s.io/v1beta1=true",
        ..Variant::of("1.32.3")
    };
    let (plane, _fleet) = enforces_on(with_claims).await;
    let client = &plane.client;
    let claim = |name: &str, count: u32| {
        let requests = json!([{"name": "gpu", "deviceClassName": "gpu", "count": count}]);
        let spec = json!({"devices": {"requests": requests}});
        object(
            "resource.k8s.io/v1beta1",
            "ResourceClaim",
            &format!("d/{name}"),
            spec,
        )
    };
    let quota = cluster_quota("devices", json!({DEVICES: 3}));
    client
        .create([namespace("d", "devices"), claim("early", 2)])
        .await;
    client.enforce(&quota).await;
    wait_for_used(client, &quota, &format!("{DEVICES}=2")).await;

    let why = format!("exceeded quota: devices, requested: {DEVICES}=2, used: {DEVICES}=2");
    assert_refused(client.try_create(&claim("large", 2)).await, &why);
    let input = file(
        &plane,
        "claims.json",
        &[claim("large", 2), claim("small", 1)],
    );
    let (_, report) = kquota_json(&plane.kubeconfig, &["check", "--live", &input]);
    assert!(
        report["objects"][0]["message"]
            .as_str()
            .unwrap()
            .contains(&why),
        "{report}"
    );
    assert_eq!(report["objects"][1]["message"], Value::Null);
    client.create([claim("small", 1)]).await;
}

fn claim(name: &str, count: u32) -> Value {
    let requests = json!([{"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": count}}]);
    let spec = json!({"devices": {"requests": requests}});
    object(
        "resource.k8s.io/v1",
        "ResourceClaim",
        &format!("ml/{name}"),
        spec,
    )
}

/// The namespace `ml`, and a node whose GPUs come from a DRA driver and from no device plugin.
async fn add_driver(client: &Client) -> Value {
    let mut node = node("dra", json!({}), json!([]));
    node["status"]["capacity"]
        .as_object_mut()
        .unwrap()
        .remove(GPU);
    add_nodes(client, &[node]).await;
    let devices = Vec::from_iter((0..8).map(|index| json!({"name": format!("gpu-{index}")})));
    let pool = json!({"name": "dra", "generation": 1, "resourceSliceCount": 1});
    let slice =
        json!({"driver": "gpu.example.com", "nodeName": "dra", "pool": pool, "devices": devices});
    let class = object(
        "resource.k8s.io/v1",
        "DeviceClass",
        "gpu",
        json!({"extendedResourceName": GPU}),
    );
    let slice = object("resource.k8s.io/v1", "ResourceSlice", "dra", slice);
    client
        .create([namespace("ml", "ml"), class.clone(), slice])
        .await;
    class
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn as_on_1_36_each_device_is_charged_once_whether_a_pod_or_a_claim_asks_for_it() {
    let as_1_36 = ["--kubernetes-version=1.36"];
    let (plane, _fleet) = installed_on(WITH_EXTENDED_RESOURCES, KQUOTA, 2, &as_1_36).await;
    let client = &plane.client;
    let class = add_driver(client).await;
    let quota = cluster_quota("ml", json!({GPUS: 3, OF_CLASS: 9}));
    client.enforce(&quota).await;
    let used = |of_class: u32, gpus: u32| format!("{OF_CLASS}={of_class},{GPUS}={gpus}");

    let pod = gpu_pod("ml/p", json!({}));
    client.create([claim("own", 2), pod.clone()]).await;
    wait_for_used(client, &quota, &used(2, 3)).await;
    let full = format!("exceeded quota: ml, requested: {GPUS}=1, used: {GPUS}=3");
    assert_refused(client.try_create(&claim("more", 1)).await, &full);
    assert_refused(
        client.try_create(&gpu_pod("ml/more", json!({}))).await,
        &full,
    );
    let input = file(&plane, "claim.json", &[claim("more", 1)]);
    let (_, report) = kquota_json(&plane.kubeconfig, &["check", "--live", as_1_36[0], &input]);
    assert!(
        report["objects"][0]["message"]
            .as_str()
            .unwrap()
            .contains(&full),
        "{report}"
    );

    // The quota is full, and the claim that the scheduler makes for the pod gets through.
    let _scheduler = plane.scheduler();
    eventually(json!("dra"), async || {
        client.read(&pod).await["spec"]["nodeName"].clone()
    })
    .await;
    wait_for_used(client, &quota, &used(3, 3)).await;
    let (_, status) = kquota_json(&plane.kubeconfig, &["status", "ml"]);
    assert_eq!(status["quotas"][0]["used"][GPUS], "3");

    // A copy of its marks gains nothing, and nor does taking them off.
    let claims = client
        .items("/apis/resource.k8s.io/v1/resourceclaims")
        .await;
    let made = claims
        .iter()
        .find(|it| it["metadata"]["name"] != "own")
        .unwrap();
    let mut copy = claim("a-copy", 1);
    for field in ["annotations", "ownerReferences"] {
        copy["metadata"][field] = made["metadata"][field].clone();
    }
    assert_refused(client.try_create(&copy).await, &full);
    let made = claim(made["metadata"]["name"].as_str().unwrap(), 1);
    let unowned = json!({"metadata": {"ownerReferences": null}});
    assert_refused(client.patch(&made, "", unowned).await, &full);

    client.delete(&class).await.unwrap();
    wait_for_used(client, &quota, &used(3, 1)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn as_on_1_36_a_full_pool_refuses_a_claim_for_a_pod_elsewhere_unless_it_is_the_schedulers() {
    let as_1_36 = ["--kubernetes-version=1.36"];
    let (plane, _fleet) = installed_on(WITH_EXTENDED_RESOURCES, KQUOTA, 1, &as_1_36).await;
    let client = &plane.client;
    add_driver(client).await;
    let mut pool = h100_quota(0);
    pool["spec"]["namespaceSelector"] = json!({"matchLabels": {"team": "ml"}});
    let total = cluster_quota("ml", json!({GPUS: 1}));
    client.enforce(&pool).await;
    client.enforce(&total).await;
    let elsewhere = gpu_pod("ml/elsewhere", json!({}));
    client.create([elsewhere.clone()]).await;
    wait_for_used(client, &total, &format!("{GPUS}=1")).await;

    // Any other pod could use this claim, on the pool's nodes.
    let mut forged = claim("forged", 1);
    let uid = client.read(&elsewhere).await["metadata"]["uid"].take();
    forged["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Pod", "name": "elsewhere", "uid": uid, "controller": true}]);
    forged["metadata"]["annotations"] =
        json!({"resource.kubernetes.io/extended-resource-claim": "true"});
    assert_refused(client.try_create(&forged).await, "exceeded quota: h100");

    let _scheduler = plane.scheduler();
    eventually(json!("dra"), async || {
        client.read(&elsewhere).await["spec"]["nodeName"].clone()
    })
    .await;
    wait_for_used(client, &pool, &format!("{GPUS}=0")).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn the_warning_for_a_new_quota_charges_claims_by_their_class() {
    let as_1_36 = ["--kubernetes-version=1.36"];
    let (plane, _fleet) = installed_on(WITH_EXTENDED_RESOURCES, KQUOTA, 1, &as_1_36).await;
    let client = &plane.client;
    add_driver(client).await;
    client.create([claim("early", 4)]).await;
    let quota = cluster_quota("ml", json!({GPUS: 3}));
    let want = format!("ClusterQuota ml: {GPUS} is 3 in spec.hard, below the present usage of 4");
    eventually(vec![want], async || dry_run(client, &quota).await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn the_server_and_a_live_check_follow_the_version_that_the_cluster_reports() {
    let plane = ControlPlane::start_as(WITH_EXTENDED_RESOURCES, InTree::On).await;
    let client = &plane.client;
    let is_upgraded = Arc::new(AtomicBool::new(false));
    let filter: Filter = {
        let is_upgraded = is_upgraded.clone();
        Arc::new(move |call| {
            let later = Json(json!({"gitVersion": "v1.37.0-eks-1", "emulationMinor": "36"}));
            (call.starts_with("GET /version") && is_upgraded.load(SeqCst))
                .then(|| later.into_response())
        })
    };
    let (kubeconfig, _filter) = serve_filtered(&plane, &plane.kubeconfig, filter).await;
    let mut fleet = Fleet::start(KQUOTA, &plane, 0).await;
    fleet.add(&kubeconfig).await;
    add_driver(client).await;
    let quota = cluster_quota("ml", json!({GPUS: 3}));
    client.enforce(&quota).await;
    client.create([claim("early", 2)]).await;
    let input = file(&plane, "claim.json", &[claim("late", 2)]);
    let check = || block_in_place(|| kquota_json(&kubeconfig, &["check", "--live", &input]));
    assert_eq!(check().0, 0);
    assert_eq!(client.used(&quota).await.to_string(), format!("{GPUS}=0"));

    is_upgraded.store(true, SeqCst);
    wait_for_used(client, &quota, &format!("{GPUS}=2")).await;
    assert_refused(
        client.try_create(&claim("late", 2)).await,
        "exceeded quota: ml",
    );
    assert_eq!(check().0, 1);
    let (_, status) = block_in_place(|| kquota_json(&kubeconfig, &["status", "ml"]));
    assert_eq!(
        status["quotas"][0]["workloads"][0]["used"],
        json!({GPUS: "2"})
    );
    assert!(fleet.replicas[0].process.log().contains("1.36"));
}
