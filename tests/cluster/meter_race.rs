//! Promises 6 and 9 for Meters, with three replicas and clients that are no administrators. Nothing is
//! deleted or made smaller, so what is stored at the end is the peak.

use futures::future::join_all;
use kquota_testkit::objects::{cluster_quota, namespace, object, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, Refused, eventually};
use serde_json::{Value, json};

use crate::meter_recipes::recipe;
use crate::meters::{assert_refusal_has, database, define_databases, scale, storage_meter};
use crate::{KQUOTA, holds, wait_for_used};

const CLIENTS: u64 = 16;

/// Whether a request was admitted. Nothing but a full quota may refuse it.
fn is_admitted<T>(answer: Result<T, Refused>) -> bool {
    let Err(refused) = answer else { return true };
    assert!(
        refused.code == 403 && refused.message.contains("exceeded quota"),
        "{refused:?}"
    );
    false
}

/// Lets the `racer` account write Databases, and their `scale`.
async fn racer(plane: &ControlPlane) -> Client {
    let rbac = "rbac.authorization.k8s.io/v1";
    let mut role = object(rbac, "ClusterRole", "databases", Value::Null);
    role["rules"] = json!([{"apiGroups": ["example.com"], "resources": ["databases", "databases/scale"], "verbs": ["*"]}]);
    plane.client.create([role]).await;
    plane.account("racer", &["databases"]).await;
    let client = Client::new(&plane.kubeconfig_of("default", "racer").await).await;
    eventually(true, async || {
        client.text("/apis/example.com/v1/databases").await.is_ok()
    })
    .await;
    client
}

/// Creates, grows and scales Databases of its own. Returns how many of each were admitted.
async fn grow_databases(client: &Client, seed: u64) -> [u64; 3] {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut admitted = [0; 3];
    let mut own = Vec::<(Value, u64, u64)>::new();
    for step in 0..25 {
        let sort = if own.is_empty() { 0 } else { rng.usize(..3) };
        let chosen = rng.usize(..own.len().max(1));
        let was_admitted = match (sort, own.get_mut(chosen)) {
            (1, Some((stored, size, _))) => {
                let patch = json!({"spec": {"storage": {"size": format!("{}Gi", *size + 1)}}});
                let has_grown = is_admitted(client.patch(stored, "", patch).await);
                *size += u64::from(has_grown);
                has_grown
            }
            (2, Some((stored, _, instances))) => {
                let has_grown = is_admitted(scale(client, stored, *instances + 1).await);
                *instances += u64::from(has_grown);
                has_grown
            }
            _ => {
                let new = database(&format!("a/d{seed}-{step}"), "1Gi", 1);
                let is_stored = is_admitted(client.try_create(&new).await);
                own.extend(is_stored.then_some((new, 1, 1)));
                is_stored
            }
        };
        admitted[sort] += u64::from(was_admitted);
    }
    admitted
}

fn number(text: &Value, suffix: &str) -> u64 {
    text.as_str()
        .unwrap()
        .strip_suffix(suffix)
        .unwrap()
        .parse()
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_6_racing_creates_updates_and_scales_stop_exactly_at_the_limit() {
    let plane = ControlPlane::start(InTree::On).await;
    let _fleet = Fleet::start(KQUOTA, &plane, 3).await;
    let client = &plane.client;
    define_databases(&plane).await;
    client
        .create([namespace("a", "db"), storage_meter("v1")])
        .await;
    let quota = cluster_quota("db", json!({"meter/storage": "200Gi"}));
    client.enforce(&quota).await;
    let racer = racer(&plane).await;

    let admitted = join_all((0..CLIENTS).map(|seed| grow_databases(&racer, seed))).await;
    let admitted = [0, 1, 2].map(|sort| admitted.iter().map(|it| it[sort]).sum::<u64>());
    println!("admitted creates, updates and scales: {admitted:?}");
    assert!(admitted.iter().all(|count| *count > 0));

    let stored = client.items("/apis/example.com/v1/databases").await;
    let size = |it: &Value| {
        number(&it["spec"]["storage"]["size"], "Gi") * it["spec"]["instances"].as_u64().unwrap()
    };
    assert_eq!(stored.iter().map(size).sum::<u64>(), 200);
    wait_for_used(client, &quota, "meter/storage=200Gi").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_6_a_scale_and_an_update_of_one_object_cannot_multiply_past_the_limit() {
    let plane = ControlPlane::start(InTree::On).await;
    let _fleet = Fleet::start(KQUOTA, &plane, 3).await;
    let client = &plane.client;
    define_databases(&plane).await;
    client.create([storage_meter("v1")]).await;
    let racer = racer(&plane).await;
    let mut quota = cluster_quota("db", json!({"meter/storage": "1Ti"}));
    quota["spec"]["shares"] = json!({"default": {"hard": {"meter/storage": "20Gi"}}});
    client.enforce(&quota).await;

    // Either write alone comes to 8Gi, and both to 64Gi.
    let race = async |index| {
        let name = format!("n{index}");
        let stored = database(&format!("{name}/d"), "1Gi", 1);
        client
            .create([namespace(&name, "db"), stored.clone()])
            .await;
        let grow = racer.patch(&stored, "", json!({"spec": {"storage": {"size": "8Gi"}}}));
        let (grown, scaled) = tokio::join!(grow, scale(&racer, &stored, 8));
        [is_admitted(grown), is_admitted(scaled)]
    };
    for index in 0..20 {
        let [has_grown, has_scaled] = race(index).await;
        assert!(has_grown != has_scaled, "round {index}: both {has_grown}");
    }
}

/// A pod with one instance of the MIG profile that has so much memory.
fn mig_pod(path: &str, gib: u64) -> Value {
    let slices = (gib / 10).max(1);
    let mut pod = pod(path, "1m");
    let limits = json!({format!("nvidia.com/mig-{slices}g.{gib}gb"): "1"});
    pod["spec"]["containers"][0]["resources"]["limits"] = limits;
    pod
}

/// Creates pods of mixed profiles, and at last of the smallest. Returns the memory that it got.
async fn take_gpus(client: &Client, namespace: &str, seed: u64) -> u64 {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut taken = 0;
    for step in 0..12 {
        let gib = if step < 8 {
            rng.choice([5, 10, 20, 40]).unwrap()
        } else {
            5
        };
        let pod = mig_pod(&format!("{namespace}/p{seed}-{step}"), gib);
        taken += gib * u64::from(is_admitted(client.try_create(&pod).await));
    }
    taken
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_9_pods_of_mixed_mig_profiles_stop_exactly_at_the_limit_and_leave_a_floor() {
    let plane = ControlPlane::start(InTree::On).await;
    let _fleet = Fleet::start(KQUOTA, &plane, 3).await;
    let client = &plane.client;
    client
        .create(["a", "b", "away"].map(|name| namespace(name, "ml")))
        .await;
    client.create(recipe("gpu-memory")).await;
    let mut quota = cluster_quota("ml", json!({"meter/gpu-memory": "800Gi"}));
    let floor = |amount: &str| json!({"floor": {"meter/gpu-memory": amount}});
    quota["spec"]["shares"] =
        json!({"members": {"a": floor("100Gi"), "b": floor("100Gi"), "away": floor("120Gi")}});
    client.enforce(&quota).await;
    let tenant = plane.tenant("racer").await;

    let racers = (0..CLIENTS).map(|seed| take_gpus(&tenant, ["a", "b"][seed as usize % 2], seed));
    assert_eq!(join_all(racers).await.iter().sum::<u64>(), 680);
    for (index, gib) in [40, 40, 20, 10, 5, 5].into_iter().enumerate() {
        tenant
            .try_create(&mig_pod(&format!("away/p{index}"), gib))
            .await
            .unwrap();
    }
    wait_for_used(client, &quota, "meter/gpu-memory=800Gi").await;
    assert_refusal_has(
        tenant.try_create(&mig_pod("away/more", 5)).await,
        "1 of requests.nvidia.com/mig-1g.5gb at 5Gi each",
    );
    eventually(0, async || holds(client).await).await;
}
