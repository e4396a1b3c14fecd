//! What `kquota check` predicts, against what a cluster then does.

use std::time::{Duration, Instant};

use futures::future::join_all;
use kquota_evaluators::Quantity;
use kquota_testkit::objects::{deployment, namespace, object, resource_quota};
use kquota_testkit::{Client, ControlPlane, InTree, amounts, eventually};
use serde_json::{Value, json};

use crate::{file, kquota, kquota_json, read_with_kubectl};

pub const CONTROLLERS: &str =
    "deployment,replicaset,statefulset,job,resourcequota,serviceaccount,root-ca-cert-publisher,clusterrole-aggregation";

/// Plays the kubelet: marks the oldest pod that is not yet ready. Pods without a node stop at once.
pub async fn ready_one_pod(client: &Client, namespace: &str) -> bool {
    let pending =
        client.items(&format!("/api/v1/namespaces/{namespace}/pods?fieldSelector=status.phase=Pending")).await;
    let Some(pod) = pending.first() else { return false };
    let _ = client.mark_ready(namespace, pod["metadata"]["name"].as_str().unwrap()).await;
    true
}

/// Whether the Deployment's rollout finishes before it has made no progress for `patience`.
pub async fn rolls_out(client: &Client, web: &Value, patience: Duration) -> bool {
    let mut progressed = Instant::now();
    while progressed.elapsed() < patience {
        if ready_one_pod(client, web["metadata"]["namespace"].as_str().unwrap()).await {
            progressed = Instant::now();
        }
        let Value::Object(stored) = client.read(web).await else { continue };
        let at_goal = |field: &str| stored["status"][field] == stored["spec"]["replicas"];
        if stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "readyReplicas"].into_iter().all(at_goal)
        {
            return true;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    false
}

#[tokio::test(flavor = "multi_thread")]
async fn rollout_verdicts_match_the_deployment_controller() {
    let plane = ControlPlane::start(InTree::On).await.with_controllers(CONTROLLERS);
    let (plane, client) = (&plane, &plane.client);
    let rolling =
        |surge: u8, unavailable: u8| json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
    let cases = [
        (1, json!({}), "100m", "100m", "stuck"),
        (3, json!({}), "100m", "300m", "stuck"),
        (4, json!({}), "100m", "400m", "slow"),
        (4, json!({}), "100m", "500m", "fits"),
        (4, rolling(1, 0), "100m", "400m", "stuck"),
        (4, rolling(4, 0), "100m", "800m", "fits"),
        (4, rolling(2, 0), "100m", "500m", "slow"),
        (4, rolling(0, 1), "100m", "400m", "fits"),
        (4, json!({"type": "Recreate"}), "100m", "400m", "fits"),
        (4, rolling(1, 0), "200m", "800m", "stuck"),
        (4, rolling(1, 0), "200m", "900m", "fits"),
        (4, rolling(1, 0), "50m", "400m", "stuck"),
    ];
    let run = async |(index, (replicas, strategy, new_cpu, hard, want)): (usize, (u32, Value, &str, &str, &str))| {
        let (space, case) = (format!("n{index}"), format!("{replicas} x {new_cpu} in {hard} with {strategy}"));
        let version = |cpu: &str, image: &str| {
            let mut web = deployment(&format!("{space}/web"), replicas, cpu);
            (web["spec"]["strategy"], web["spec"]["template"]["spec"]["containers"][0]["image"]) =
                (strategy.clone(), json!(image));
            web
        };
        let (old, new, quota) = (
            version("100m", "app:1"),
            version(new_cpu, "app:2"),
            resource_quota(&format!("{space}/q"), json!({"cpu": hard})),
        );
        let (previous, next) = (
            file(plane, &format!("{index}-old.json"), std::slice::from_ref(&old)),
            file(plane, &format!("{index}-new.json"), &[quota.clone(), new.clone()]),
        );
        let (code, report) = kquota_json(&plane.kubeconfig, &["check", "--previous", &previous, &next]);
        assert_eq!((code, &report["objects"][0]["rollout"]), (i32::from(want == "stuck"), &json!(want)), "{case}");

        client.create([namespace(&space, "")]).await;
        client.enforce(&quota).await;
        client.create([old.clone()]).await;
        assert!(rolls_out(client, &old, Duration::from_secs(60)).await, "{case}");
        client.patch(&new, "", json!({"spec": {"template": new["spec"]["template"]}})).await.unwrap();
        let finished = rolls_out(client, &new, Duration::from_secs(if want == "stuck" { 12 } else { 90 })).await;
        let refused =
            client.text(&format!("/api/v1/namespaces/{space}/events")).await.unwrap().contains("exceeded quota");
        assert_eq!(finished, want != "stuck", "{case}");
        // A pod that takes an old one's place can arrive before in-tree quota has seen that go, which clears at once.
        let races = want == "fits" && strategy != rolling(4, 0);
        assert!(refused == (want != "fits") || races, "{case}: refused: {refused}");
    };
    join_all(cases.into_iter().enumerate().map(run)).await;
}

fn release(namespace: &str, cpu: &str, databases: u32) -> Vec<Value> {
    let (mut web, mut scaled) =
        (deployment(&format!("{namespace}/web"), 3, cpu), deployment(&format!("{namespace}/scaled"), 0, "50m"));
    let container = &mut web["spec"]["template"]["spec"]["containers"][0];
    (container["ports"], container["readinessProbe"]) =
        (json!([{"containerPort": 80}]), json!({"httpGet": {"port": 80}}));
    scaled["spec"].as_object_mut().unwrap().remove("replicas");
    let mut database = deployment(&format!("{namespace}/db"), databases, "0.1");
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    (database["kind"], database["spec"]["volumeClaimTemplates"]) = (json!("StatefulSet"), json!([claim]));
    let mut migrate = object(
        "batch/v1",
        "Job",
        &format!("{namespace}/migrate"),
        json!({"template": {"spec": web["spec"]["template"]["spec"]}}),
    );
    migrate["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "70m"}});
    migrate["spec"]["template"]["spec"]["restartPolicy"] = json!("Never");
    let service =
        object("v1", "Service", &format!("{namespace}/web"), json!({"type": "NodePort", "ports": [{"port": 80}]}));
    vec![web, scaled, database, migrate, service, object("v1", "Secret", &format!("{namespace}/key"), Value::Null)]
}

#[tokio::test(flavor = "multi_thread")]
async fn live_reports_no_growth_for_an_unchanged_release_and_predicts_a_changed_one() {
    let plane = ControlPlane::start(InTree::On).await.with_controllers(CONTROLLERS);
    let client = &plane.client;
    let hard = json!({"pods": "30", "cpu": "5", "memory": "9Gi", "requests.storage": "9Gi", "services.nodeports": "5", "secrets": "5", "configmaps": "5", "count/replicasets.apps": "9"});
    let (quota, defaults) = (
        resource_quota("shop/q", hard),
        json!({"limits": [{"type": "Container", "defaultRequest": {"memory": "64Mi"}}]}),
    );
    client
        .create([
            namespace("shop", ""),
            object("v1", "LimitRange", "shop/defaults", defaults),
            object("v1", "ServiceAccount", "shop/tenant", Value::Null),
        ])
        .await;
    client.enforce(&quota).await;
    plane.kubectl("create rolebinding tenant -n shop --clusterrole edit --serviceaccount shop:tenant");
    let (tenant, first) =
        (plane.kubeconfig_of("shop", "tenant").await, file(&plane, "first.json", &release("shop", "200m", 2)));
    // In-tree quota can lose a create to a recount that overwrites it. A change of `hard` makes it count again.
    let recounted = async || {
        client.patch(&quota, "", json!({"spec": {"hard": {"pods": fastrand::u16(30..)}}})).await.unwrap();
        eventually(true, async || {
            client.read(&quota).await.as_object().is_some_and(|q| q["status"]["hard"] == q["spec"]["hard"])
        })
        .await;
        client.used(&quota).await
    };
    let settle = async |want: &Value| {
        eventually(amounts(want), async || {
            while ready_one_pod(client, "shop").await {}
            recounted().await
        })
        .await;
    };
    let predict = |path: &str| {
        let (code, report) = kquota_json(&tenant, &["check", "--live", path]);
        assert_eq!(code, 0, "{report}");
        report["quotas"][0].clone()
    };

    eventually(0, async || kquota(&tenant, &["check", "--live", &first]).0).await;
    eventually(1, async || client.items("/api/v1/namespaces/shop/configmaps").await.len()).await;
    let installed = predict(&first)["used"].take();
    plane.kubectl(&format!("apply -f {first}"));
    settle(&installed).await;
    plane.kubectl("scale -n shop deployment/scaled --replicas 4");
    let job = client.items("/api/v1/namespaces/shop/pods?labelSelector=job-name").await.remove(0);
    client
        .send(
            "PATCH",
            &format!("/api/v1/namespaces/shop/pods/{}/status", job["metadata"]["name"].as_str().unwrap()),
            &json!({"status": {"phase": "Succeeded"}}),
        )
        .await
        .unwrap();
    eventually("1".to_owned(), async || recounted().await.amount(&"cpu".into()).to_string()).await;

    plane.kubectl("wait -n shop job/migrate --for=condition=Complete --timeout=75s");

    let unchanged = predict(&first);
    assert_eq!(
        (amounts(&unchanged["used"]), amounts(&unchanged["before"])),
        (client.used(&quota).await, client.used(&quota).await)
    );
    let second = file(&plane, "second.json", &release("shop", "300m", 3));
    let changed = predict(&second);
    assert_eq!((&changed["used"]["cpu"], &changed["used"]["count/replicasets.apps"]), (&json!("1400m"), &json!("3")));
    plane.kubectl(&format!("apply -f {second}"));
    settle(&changed["used"]).await;
    let third = file(&plane, "third.json", &release("shop", "1450m", 3));
    assert_eq!(kquota(&tenant, &["check", "--live", &third]).0, 1, "it fits at rest, and its rollout is stuck");
}

/// Installs a release under the quota that `-o quota` gives it, and under each with one resource a unit smaller.
async fn sized_quota_is_exact(plane: &ControlPlane, path: &str) {
    let client = &plane.client;
    std::fs::write(plane.folder().join("sized.yaml"), kquota(&plane.kubeconfig, &["check", path, "-o", "quota"]).1)
        .unwrap();
    let mut sized = read_with_kubectl(&plane.folder().join("sized.yaml"));
    let hard = amounts(&sized.remove(0)["spec"]["hard"]);
    assert!(hard.get(&"requests.cpu".into()).is_some(), "{hard}");
    let mut objects = read_with_kubectl(path.as_ref());
    objects.retain(|object| ["Deployment", "Service"].iter().any(|kind| object["kind"] == *kind));
    let install = async |(index, smaller): (usize, Option<&kquota_evaluators::ResourceName>)| {
        let unit = |name: &str| if name.ends_with("cpu") { "1m".parse().unwrap() } else { Quantity::ONE };
        let limits = hard.map(|name, amount| if smaller == Some(name) { amount - unit(name.as_str()) } else { amount });
        let (space, mut refused) = (format!("sized{index}"), false);
        let quota = resource_quota(&format!("{space}/q"), json!(limits));
        client.create([namespace(&space, "")]).await;
        client.enforce(&quota).await;
        for mut object in sized.iter().chain(&objects).cloned() {
            object["metadata"]["namespace"] = json!(space);
            refused |=
                client.try_create(&object).await.is_err_and(|refused| refused.message.contains("exceeded quota"));
        }
        let events = format!("/api/v1/namespaces/{space}/events");
        match smaller {
            Some(_) => {
                eventually(true, async || refused || client.text(&events).await.unwrap().contains("exceeded quota"))
                    .await
            }
            None => eventually((false, limits), async || (refused, client.used(&quota).await)).await,
        }
    };
    for case in [None].into_iter().chain(hard.names().map(Some)).enumerate() {
        install(case).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sized_quota_admits_the_release_and_one_unit_less_does_not() {
    let plane = ControlPlane::start(InTree::On).await.with_controllers(CONTROLLERS);
    let service = object("v1", "Service", "default/web", json!({"ports": [{"port": 80}]}));
    let path = file(
        &plane,
        "release.json",
        &[deployment("default/web", 3, "250m"), deployment("default/api", 2, "70m"), service],
    );
    sized_quota_is_exact(&plane, &path).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs other projects' manifests, in the folder that KQUOTA_REAL_MANIFESTS names"]
async fn real_online_boutique_has_both_shortfalls_named_and_is_sized_exactly() {
    let plane = ControlPlane::start(InTree::On).await.with_controllers(CONTROLLERS);
    let release = format!("{}/online-boutique.yaml", std::env::var("KQUOTA_REAL_MANIFESTS").unwrap());
    let quota =
        file(&plane, "quota.json", &[resource_quota("default/q", json!({"requests.cpu": "1", "services": "5"}))]);
    let (code, report) = kquota_json(&plane.kubeconfig, &["check", &quota, &release]);
    let short: Vec<_> = report["quotas"][0]["short"]
        .as_array()
        .unwrap()
        .iter()
        .map(|short| json!([short["resource"], short["needed"]]))
        .collect();
    assert_eq!((code, json!(short)), (1, json!([["requests.cpu", "1570m"], ["services", "12"]])));
    sized_quota_is_exact(&plane, &release).await;
}
