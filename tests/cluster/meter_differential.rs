//! On seeded objects, the server, `check` and a sum that is made here must agree. That sum is in whole
//! numbers, and uses none of kquota's code.

use fastrand::Rng;
use kquota_evaluators::Quantity;
use kquota_testkit::objects::{cluster_quota, meter, namespace, object, pod};
use kquota_testkit::{ControlPlane, Fleet, InTree, eventually};
use serde_json::{Value, json};

use crate::meters::{DATABASES, define_databases};
use crate::{KQUOTA, file, kquota_json};

const OBJECTS: usize = 500;
const MIB: u128 = 1 << 20;
const GIB: u128 = 1 << 30;
/// Charges are worked out in units of 1 / SCALE, in which every term is whole.
const SCALE: u128 = 1_000_000 * 730 * GIB;

fn cost_meter() -> Value {
    let field = |resource: &str, each: &str, multiply: Value| json!({"resource": resource, "version": "v1", "each": each, "multiply": multiply});
    let price = |amount: &str| json!({"path": "$.price", "default": amount});
    meter(
        "cost",
        json!({
            "weights": [
                {"resource": "requests.cpu", "amount": "31m"},
                {"resource": "memory", "per": "1Gi", "amount": "4237u"},
                {"resource": "requests.example.com/gpu", "amount": "2.5"},
                {"resource": "requests.storage", "per": "730Gi", "amount": "0.1"},
                {"resource": "services.loadbalancers", "amount": "25m"},
                {"resource": format!("count/{DATABASES}"), "amount": "333u"},
            ],
            "fields": [
                field("pods", "$.spec.volumes[*].emptyDir", json!([{"path": "$.sizeLimit", "default": "1k"}, price("1u")])),
                field(DATABASES, "$.spec.pools[*]", json!([{"path": "$.disks[*]"}, {"path": "$.count", "default": 1}, price("7u")])),
            ],
        }),
    )
}

fn random_pod(rng: &mut Rng, path: &str) -> (Value, u128) {
    let mut sizes = Vec::new();
    let mut container = |rng: &mut Rng, name: String| {
        let size = [rng.u128(1..3_000), rng.u128(1..5_000), rng.u128(0..3)];
        sizes.push(size);
        let requests = json!({"cpu": format!("{}m", size[0]), "memory": format!("{}Mi", size[1])});
        let limits = json!({"example.com/gpu": size[2].to_string()});
        json!({"name": name, "image": "app", "resources": {"requests": requests, "limits": limits}})
    };
    let mut pod = pod(path, "1");
    pod["spec"]["initContainers"] = json!([container(rng, "init".into())]);
    pod["spec"]["containers"] = (0..rng.u8(1..4))
        .map(|index| container(rng, format!("c{index}")))
        .collect();
    let peak =
        |resource: usize| sizes[0][resource].max(sizes[1..].iter().map(|it| it[resource]).sum());
    let mut charge = peak(0) * 31 * SCALE / 1_000_000
        + peak(1) * MIB * 4_237 * (SCALE / 1_000_000 / GIB)
        + peak(2) * 5 * SCALE / 2;

    let mut volumes = vec![json!({"name": "config", "configMap": {"name": "x"}})];
    for index in 0..rng.u8(0..3) {
        let bytes = rng.bool().then(|| rng.u128(1..900_000));
        let empty_dir = bytes.map_or(json!({}), |bytes| json!({"sizeLimit": bytes.to_string()}));
        volumes.push(json!({"name": format!("v{index}"), "emptyDir": empty_dir}));
        charge += bytes.unwrap_or(1_000) * SCALE / 1_000_000;
    }
    pod["spec"]["volumes"] = volumes.into();
    (pod, charge)
}

fn random_database(rng: &mut Rng, path: &str) -> (Value, u128) {
    let mut millionths = 333;
    let mut pools = Vec::new();
    for _ in 0..rng.u8(0..4) {
        let disks = Vec::from_iter((0..rng.u8(0..4)).map(|_| rng.u64(0..2_000)));
        let count = rng.bool().then(|| rng.u64(0..9));
        millionths += disks.iter().sum::<u64>() * count.unwrap_or(1) * 7;
        let written = |disk: &u64| {
            if rng.bool() {
                json!(disk)
            } else {
                json!(format!("{disk}000m"))
            }
        };
        let disks = Vec::from_iter(disks.iter().map(written));
        pools.push(json!({"disks": disks, "count": count}));
    }
    let database = object("example.com/v1", "Database", path, json!({"pools": pools}));
    (database, u128::from(millionths) * SCALE / 1_000_000)
}

/// An object, and its charge in thousandths.
fn random_object(rng: &mut Rng, path: &str) -> (Value, u128) {
    let (object, charge) = match rng.u8(0..10) {
        0..4 => random_pod(rng, path),
        4..8 => random_database(rng, path),
        8 => {
            let mib = rng.u128(1..900_000);
            let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": format!("{mib}Mi")}}});
            (
                object("v1", "PersistentVolumeClaim", path, spec),
                mib * MIB * (SCALE / 730 / GIB / 10),
            )
        }
        _ => {
            let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80}], "allocateLoadBalancerNodePorts": false});
            (object("v1", "Service", path, spec), 25 * SCALE / 1_000)
        }
    };
    (object, charge.div_ceil(SCALE / 1_000))
}

fn thousandths(count: u128) -> Quantity {
    format!("{count}m").parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn the_server_and_check_charge_500_seeded_objects_as_an_independent_sum_does() {
    let plane = ControlPlane::start(InTree::On).await;
    let _fleet = Fleet::start(KQUOTA, &plane, 3).await;
    let client = &plane.client;
    define_databases(&plane).await;
    client.create([namespace("a", "all"), cost_meter()]).await;
    let quota = cluster_quota("all", json!({"meter/cost": "1M"}));
    // A limit of zero that only warns has the server name the charge of each object.
    let mut telling = cluster_quota("all", json!({"meter/cost": "0"}));
    telling["metadata"]["name"] = json!("telling");
    telling["spec"]["enforcement"] = json!("Warn");
    client.enforce(&quota).await;
    client.enforce(&telling).await;

    let mut rng = Rng::with_seed(33);
    let (objects, charges): (Vec<_>, Vec<_>) = (0..OBJECTS)
        .map(|index| random_object(&mut rng, &format!("a/o{index}")))
        .unzip();
    let total = thousandths(charges.iter().sum());

    let input = [
        &[namespace("a", "all"), cost_meter(), quota.clone()],
        &objects[..],
    ]
    .concat();
    let input = file(&plane, "objects.json", &input);
    let (code, report) = kquota_json(
        &plane.kubeconfig,
        &["check", &input, "--allow-uncounted=Database"],
    );
    assert_eq!(code, 0, "{}", report["findings"]);
    let amount = |text: &Value| text.as_str().unwrap().parse::<Quantity>().unwrap();
    assert_eq!(amount(&report["quotas"][0]["used"]["meter/cost"]), total);
    let by_check = report["meters"][0]["charges"].as_array().unwrap();
    assert_eq!(by_check.len(), OBJECTS);

    for (object, charge) in objects.iter().zip(charges) {
        let charge = thousandths(charge);
        let entry = by_check
            .iter()
            .find(|it| it["name"] == object["metadata"]["name"]);
        assert_eq!(amount(&entry.unwrap()["amount"]), charge, "check: {object}");

        let warnings = client.try_create(object).await.unwrap().join("\n");
        let (_, requested) = warnings.split_once("requested: meter/cost=").unwrap();
        let (requested, _) = requested.split_once(',').unwrap();
        assert_eq!(requested.parse(), Ok(charge), "the server: {object}");
    }
    eventually(total, async || {
        client.used(&quota).await.amount(&"meter/cost".into())
    })
    .await;
}
