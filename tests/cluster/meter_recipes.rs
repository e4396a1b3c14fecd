//! Each recipe in `manifests/recipes/meters`, as it is shipped, on objects in the shape that the makers'
//! documentation gives them. The server and `check` must both come to the charge.

use std::path::Path;

use kquota_testkit::eventually;
use kquota_testkit::objects::{cluster_quota, definition, namespace, object, pod};
use serde_json::{Value, json};

use crate::meters::define;
use crate::{file, kquota_json, read_with_kubectl, served};

const RECIPES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/recipes/meters");

pub(crate) fn recipe(name: &str) -> Vec<Value> {
    read_with_kubectl(&Path::new(RECIPES).join(format!("{name}.yaml")))
}

fn pod_with(path: &str, limits: &[Value]) -> Value {
    let container = |(index, limits)| json!({"name": format!("c{index}"), "image": "app", "resources": {"limits": limits}});
    let mut pod = pod(path, "1");
    pod["spec"]["containers"] = limits.iter().enumerate().map(container).collect();
    pod
}

/// Each recipe with its objects, which are in a namespace of its name, and what its Meters come to.
fn cases() -> Vec<(&'static str, Vec<Value>, Value)> {
    let mig = [
        json!({"nvidia.com/mig-1g.10gb": "2"}),
        json!({"nvidia.com/mig-3g.40gb": "1", "nvidia.com/gpu": "1"}),
    ];
    let hami = [
        json!({"nvidia.com/gpu": "2", "nvidia.com/gpumem": "3000", "nvidia.com/gpucores": "30"}),
        json!({"nvidia.com/gpu": "1"}),
        json!({"cpu": "1"}),
    ];
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "73Gi"}}});
    let cost = vec![
        pod_with(
            "cost/p",
            &[json!({"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": "1"})],
        ),
        object("v1", "PersistentVolumeClaim", "cost/data", claim),
        object(
            "v1",
            "Service",
            "cost/web",
            json!({"type": "LoadBalancer", "ports": [{"port": 80}]}),
        ),
    ];
    let domain = json!({"domain": {"cpu": {"sockets": 2, "cores": 3, "threads": 2}}});
    let machines = vec![
        object(
            "kubevirt.io/v1",
            "VirtualMachineInstance",
            "kubevirt/running",
            json!({"domain": {"cpu": {"cores": 4}}}),
        ),
        object(
            "kubevirt.io/v1",
            "VirtualMachine",
            "kubevirt/stopped",
            json!({"runStrategy": "Halted", "template": {"spec": domain}}),
        ),
    ];
    let volume =
        |size: &str| json!({"name": format!("t{size}"), "storage": {"size": format!("{size}Gi")}});
    let postgres = json!({"instances": 3, "storage": {"size": "10Gi"}, "walStorage": {"size": "2Gi"}, "tablespaces": [volume("1"), volume("4")]});
    let postgres = object(
        "postgresql.cnpg.io/v1",
        "Cluster",
        "cloudnative-pg/db",
        postgres,
    );
    let mut scratch = pod("empty-dir/p", "1");
    scratch["spec"]["volumes"] = json!([
        {"name": "cache", "emptyDir": {"sizeLimit": "500Mi"}},
        {"name": "shm", "emptyDir": {"sizeLimit": "1Gi", "medium": "Memory"}},
        {"name": "config", "configMap": {"name": "x"}},
    ]);
    vec![
        (
            "gpu-memory",
            vec![pod_with("gpu-memory/p", &mig)],
            json!({"meter/gpu-memory": "140Gi"}),
        ),
        (
            "hami",
            vec![pod_with("hami/p", &hami)],
            json!({"meter/hami-memory": "87920", "meter/hami-cores": "160"}),
        ),
        ("cost", cost, json!({"meter/cost": "2727m"})),
        (
            "kubevirt",
            machines,
            json!({"meter/vcpus": "4", "meter/defined-vcpus": "12"}),
        ),
        (
            "cloudnative-pg",
            vec![postgres],
            json!({"meter/postgres-storage": "51Gi"}),
        ),
        (
            "empty-dir",
            vec![scratch],
            json!({"meter/empty-dir": "1524Mi"}),
        ),
    ]
}

#[tokio::test]
async fn each_recipe_charges_its_makers_objects() {
    let (plane, _replica, client) = served().await;
    for (group, kind) in [
        ("kubevirt.io", "VirtualMachine"),
        ("kubevirt.io", "VirtualMachineInstance"),
        ("postgresql.cnpg.io", "Cluster"),
    ] {
        define(&client, definition(group, kind, &["v1"])).await;
    }
    let cases = cases();
    assert_eq!(cases.len(), std::fs::read_dir(RECIPES).unwrap().count());

    for (name, objects, charges) in cases {
        // The quota has just enough.
        let quota = cluster_quota(name, charges.clone());
        let input = [&[namespace(name, name), quota.clone()], &objects[..]].concat();
        let input = file(&plane, "objects.json", &input);
        let arguments = [
            "check",
            &format!("{RECIPES}/{name}.yaml"),
            &input,
            "--allow-uncounted",
        ];
        let (code, report) = kquota_json(&plane.kubeconfig, &arguments);
        assert_eq!(
            (code, &report["quotas"][0]["used"]),
            (0, &charges),
            "{name}: {report}"
        );

        // No controller runs here that would aggregate a recipe's ClusterRole.
        for object in recipe(name) {
            client.try_create(&object).await.unwrap();
            if object["kind"] == "ClusterRole" {
                assert_eq!(
                    object["metadata"]["labels"],
                    json!({"kquota.dev/aggregate-to-count": "true"})
                );
                plane
                    .bind(
                        object["metadata"]["name"].as_str().unwrap(),
                        "kquota-system",
                        "kquota",
                    )
                    .await;
            }
        }
        client.create([namespace(name, name)]).await;
        client.enforce(&quota).await;
        client.create(objects).await;
        eventually(charges, async || {
            client.read(&quota).await["status"]["used"].clone()
        })
        .await;
    }
}
