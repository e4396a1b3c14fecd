//! What controllers, operators and mutating webhooks make of a pod template.

use kquota_testkit::objects::{deployment, namespace, object, pod, pod_spec, resource_quota};
use kquota_testkit::{ControlPlane, InTree, amounts, eventually, webhook};
use serde_json::{Value, json};

use crate::release_gate::CONTROLLERS;
use crate::{file, findings, kquota_json};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_dry_run_charges_the_container_that_a_webhook_injects() {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers(CONTROLLERS);
    let client = &plane.client;
    let quota = resource_quota("shop/q", json!({"cpu": "2"}));
    let account = object("v1", "ServiceAccount", "shop/viewer", Value::Null);
    client.create([namespace("shop", ""), account]).await;
    client.enforce(&quota).await;
    let proxy =
        json!({"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "300m"}}});
    let _injector = webhook::inject(&plane, proxy).await;
    let check_as = |kubeconfig, objects: &[Value], flags: &[&str]| {
        let path = file(&plane, "release.json", objects);
        kquota_json(kubeconfig, &[&["check", "--live", &path], flags].concat())
    };
    let try_pods = |objects: &[Value]| check_as(&plane.kubeconfig, objects, &["--dry-run-pods"]);

    let five = [deployment("shop/web", 5, "200m")];
    assert_eq!(check_as(&plane.kubeconfig, &five, &[]).0, 0);
    let (code, report) = try_pods(&five);
    assert_eq!(
        (code, &report["objects"][0]["pods"]["admitted"]),
        (1, &json!(4))
    );

    // The quota refuses the dry run itself, and so tells what the pod asks for.
    let (code, report) = try_pods(&[deployment("shop/web", 1, "1800m")]);
    assert_eq!(
        (code, &report["quotas"][0]["needed"]["steady"]["cpu"]),
        (1, &json!("2100m"))
    );

    // Its pod is valid only with the volume that its controller adds.
    let mut set = deployment("shop/db", 1, "100m");
    set["kind"] = json!("StatefulSet");
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}]);
    set["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "data", "mountPath": "/data"}]);
    let release = [deployment("shop/web", 2, "200m"), set];
    let (code, report) = try_pods(&release);
    assert_eq!((code, &report["uncounted"]), (0, &json!([])));
    assert_eq!(client.items("/api/v1/pods").await, [Value::Null; 0]);

    plane.kubectl(
        "create rolebinding viewer -n shop --clusterrole view --serviceaccount shop:viewer",
    );
    let viewer = plane.kubeconfig_of("shop", "viewer").await;
    eventually(true, async || {
        crate::kquota(
            &viewer,
            &["check", "--live", &file(&plane, "five.json", &five)],
        )
        .0 == 0
    })
    .await;
    let (code, unseen) = check_as(
        &viewer,
        &five,
        &["--dry-run-pods", "--fail-on", "uncounted"],
    );
    assert_eq!(
        (code, &unseen["uncounted"][0]["what"]),
        (1, &json!("Deployment shop/web"))
    );
    assert!(findings(&unseen, "NotCounted")[0].contains("cannot create resource"));

    // The webhooks would see another namespace than the dry run does.
    let (_, relabelled) = try_pods(&[namespace("shop", "meshed"), release[0].clone()]);
    assert_eq!(relabelled["uncounted"][0]["what"], "Deployment shop/web");

    client.create(release).await;
    assert_eq!(report["quotas"][0]["used"]["cpu"], "1400m");
    eventually(amounts(&report["quotas"][0]["used"]), async || {
        client.used(&quota).await
    })
    .await;

    let _policy = webhook::deny(&plane, "banned").await;
    let (code, report) = try_pods(&[deployment("shop/banned", 1, "1m")]);
    assert!(
        code == 1 && findings(&report, "Refused")[0].contains("denied the request"),
        "{report}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_selector_finds_the_labels_that_controllers_give_their_pods() {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers(&format!("{CONTROLLERS},daemonset"));
    plane
        .client
        .create([object("v1", "Node", "one", Value::Null)])
        .await;
    let of_kind = |kind: &str| {
        let mut workload = deployment(&format!("default/{}", kind.to_lowercase()), 1, "1");
        workload["kind"] = json!(kind);
        // The node has no kubelet, and so is tainted.
        workload["spec"]["template"]["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
        workload
    };
    let mut spec = pod_spec("1");
    spec["restartPolicy"] = json!("Never");
    let run = json!({"completionMode": "Indexed", "completions": 1, "template": {"spec": spec}});
    let workloads = [
        of_kind("Deployment"),
        of_kind("StatefulSet"),
        of_kind("DaemonSet"),
        object("batch/v1", "Job", "default/job", run),
    ];
    plane.client.create(workloads.clone()).await;
    eventually(4, async || plane.client.items("/api/v1/pods").await.len()).await;

    let pods = plane.client.items("/api/v1/pods").await;
    let keys = pods
        .iter()
        .flat_map(|pod| pod["metadata"]["labels"].as_object().unwrap().keys());
    for key in std::collections::BTreeSet::from_iter(keys) {
        let selector = json!({"matchExpressions": [{"key": key, "operator": "Exists"}]});
        let spec =
            json!({"namespaceSelector": {}, "objectSelector": selector, "hard": {"pods": "9"}});
        let quota = object("kquota.dev/v1alpha1", "ClusterQuota", "q", spec);
        let path = file(&plane, "release.json", &[&[quota][..], &workloads].concat());
        let (_, report) = kquota_json(&plane.kubeconfig, &["check", "--nodes=1", &path]);
        let labelled = pods
            .iter()
            .filter(|pod| pod["metadata"]["labels"][key].is_string());
        assert_eq!(
            report["quotas"][0]["used"]["pods"],
            labelled.count().to_string(),
            "{key}"
        );
    }
}

/// The test plays the operator: it makes a ReplicaSet for the Rollout, and the pods of the Cluster.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn the_pods_that_an_operator_runs_already_are_not_charged_again() {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers(CONTROLLERS);
    let client = &plane.client;
    let web = deployment("default/web", 3, "200m");
    let rollout = |replicas: u8| {
        let spec = json!({"replicas": replicas, "template": web["spec"]["template"], "strategy": {"blueGreen": {}}});
        object("argoproj.io/v1alpha1", "Rollout", "default/web", spec)
    };
    let postgres = |instances: u8| {
        let spec = json!({"instances": instances, "resources": {"requests": {"cpu": "100m"}}});
        object("postgresql.cnpg.io/v1", "Cluster", "default/db", spec)
    };
    let mut owners = Vec::new();
    for custom in [rollout(3), postgres(1)] {
        client.create([definition(&custom)]).await;
        eventually(true, async || client.try_create(&custom).await.is_ok()).await;
        let uid = &client.read(&custom).await["metadata"]["uid"];
        owners.push(json!([{"apiVersion": custom["apiVersion"], "kind": custom["kind"], "name": custom["metadata"]["name"], "uid": uid, "controller": true}]));
    }
    let mut replica_set = web.clone();
    replica_set["kind"] = json!("ReplicaSet");
    replica_set["metadata"] = json!({"namespace": "default", "name": "web-1", "labels": {"app": "web"}, "ownerReferences": owners[0]});
    let mut instance = pod("default/db-1", "100m");
    instance["metadata"]["labels"] = json!({"cnpg.io/cluster": "db"});
    instance["metadata"]["ownerReferences"] = owners[1].clone();
    client.create([replica_set, instance]).await;
    eventually(4, async || client.items("/api/v1/pods").await.len()).await;
    client
        .enforce(&resource_quota("default/q", json!({"cpu": "1"})))
        .await;

    let mut changed = rollout(3);
    changed["spec"]["template"]["spec"]["containers"][0]["image"] = json!("app:2");
    for (release, want) in [
        ([rollout(3), postgres(1)], (0, "700m")),
        ([rollout(4), postgres(2)], (0, "1")),
        ([rollout(4), postgres(3)], (1, "1100m")),
        // It fits at rest, but blue and green do not fit together.
        ([changed, postgres(1)], (1, "700m")),
    ] {
        let path = file(&plane, "release.json", &release);
        let (code, report) = kquota_json(&plane.kubeconfig, &["check", "--live", &path]);
        let steady = report["quotas"][0]["needed"]["steady"]["cpu"]
            .as_str()
            .unwrap();
        assert_eq!((code, steady), want, "{report}");
    }
}

/// A CRD for the kind of this object, which takes any fields.
fn definition(custom: &Value) -> Value {
    let (group, version) = custom["apiVersion"]
        .as_str()
        .unwrap()
        .split_once('/')
        .unwrap();
    let plural = custom["kind"].as_str().unwrap().to_lowercase() + "s";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": custom["kind"], "plural": plural},
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
    });
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.{group}"),
        spec,
    )
}
