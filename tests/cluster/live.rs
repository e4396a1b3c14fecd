//! What `check --live` predicts, against what the cluster then does.

use std::time::Duration;

use kquota_testkit::objects::{deployment, namespace, object, pod_spec, resource_quota};
use kquota_testkit::{ControlPlane, InTree, amounts, eventually};
use serde_json::{Value, json};

use crate::kubelet::{ready_one_counted_pod, ready_one_pod, recounted, rolls_out};
use crate::release_gate::CONTROLLERS;
use crate::{file, kquota, kquota_json};

/// A namespace with a quota on CPU.
struct Tenant<'a> {
    plane: &'a ControlPlane,
    namespace: &'a str,
    quota: Value,
}

impl<'a> Tenant<'a> {
    async fn new(plane: &'a ControlPlane, name: &'a str, cpu: &str) -> Self {
        plane.client.create([namespace(name, "")]).await;
        let quota = resource_quota(&format!("{name}/q"), json!({"cpu": cpu}));
        plane.client.enforce(&quota).await;
        Self {
            plane,
            namespace: name,
            quota,
        }
    }

    /// Applies a workload, and waits until its pods are of these sizes and the quota has counted
    /// them.
    async fn apply(&self, workload: &Value, want: &[u32]) {
        self.plane.apply(&workload.to_string());
        let client = &self.plane.client;
        let quota = &self.quota;
        let state = async || {
            while ready_one_counted_pod(client, quota).await {}
            let pods = client
                .items(&format!("/api/v1/namespaces/{}/pods", self.namespace))
                .await;
            let size = |pod: &Value| {
                pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].to_string()
            };
            let mut sizes: Vec<_> = pods.iter().map(size).collect();
            sizes.sort();
            (sizes, recounted(client, quota).await.amount(&"cpu".into()))
        };
        let total = format!("{}m", want.iter().sum::<u32>()).parse().unwrap();
        eventually(
            (
                want.iter().map(|size| format!("\"{size}m\"")).collect(),
                total,
            ),
            state,
        )
        .await;
    }

    /// The exit code, the rollout's verdict, and the CPU needed at rest.
    fn check(&self, workload: &Value) -> Value {
        let path = file(
            self.plane,
            &format!("{}.json", self.namespace),
            std::slice::from_ref(workload),
        );
        let (code, report) = kquota_json(&self.plane.kubeconfig, &["check", "--live", &path]);
        json!([
            code,
            report["objects"][0]["rollout"],
            report["quotas"][0]["needed"]["steady"]["cpu"]
        ])
    }
}

fn with(mut workload: Value, field: &str, value: Value) -> Value {
    workload["spec"][field] = value;
    workload
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_rollout_under_way_is_judged_from_where_it_stands() {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers(CONTROLLERS);
    let one_at_a_time = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let tenant = Tenant::new(&plane, "a", "800m").await;
    let web = |cpu| {
        with(
            deployment("a/web", 4, cpu),
            "strategy",
            one_at_a_time.clone(),
        )
    };
    tenant.apply(&web("100m"), &[100; 4]).await;
    tenant.apply(&web("200m"), &[100, 200, 200, 200]).await;
    assert_eq!(
        tenant.check(&web("200m")),
        json!([1, "stuck", "800m"]),
        "the same release again"
    );
    assert_eq!(
        tenant.check(&web("100m")),
        json!([0, "fits", "400m"]),
        "a rollback"
    );
    plane.apply(&web("100m").to_string());
    let patience = Duration::from_secs(90);
    assert!(rolls_out(&plane.client, &web("100m"), &tenant.quota, patience).await);

    let tenant = Tenant::new(&plane, "b", "500m").await;
    let set = |cpu, partition: u8| {
        let mut set = with(
            deployment("b/db", 3, cpu),
            "updateStrategy",
            json!({"rollingUpdate": {"partition": partition}}),
        );
        set["kind"] = json!("StatefulSet");
        set
    };
    tenant.apply(&set("100m", 0), &[100; 3]).await;
    tenant.apply(&set("200m", 2), &[100, 100, 200]).await;
    assert_eq!(tenant.check(&set("200m", 2))[2], "400m");
    assert_eq!(
        tenant.check(&set("200m", 0)),
        json!([1, "stuck", "600m"]),
        "the canary is released"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_change_outside_the_template_is_charged_and_the_cluster_s_own_spelling_is_no_change() {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers(CONTROLLERS);
    let tenant = Tenant::new(&plane, "a", "1").await;
    let mut template = json!({"spec": pod_spec("400m")});
    template["spec"]["restartPolicy"] = json!("Never");
    let job = |pods: u8, suspend: bool| {
        object(
            "batch/v1",
            "Job",
            "a/work",
            json!({"parallelism": pods, "suspend": suspend, "template": template}),
        )
    };
    tenant.apply(&job(3, true), &[]).await;
    assert_eq!(tenant.check(&job(3, false)), json!([1, "stuck", "1200m"]));
    tenant.apply(&job(1, false), &[400]).await;
    assert_eq!(
        (
            &tenant.check(&job(1, false))[2],
            &tenant.check(&job(2, false))[2]
        ),
        (&json!("400m"), &json!("800m"))
    );

    let tenant = Tenant::new(&plane, "b", "500m").await;
    tenant
        .apply(&deployment("b/web", 2, "100m"), &[100; 2])
        .await;
    let paused = |replicas| with(deployment("b/web", replicas, "300m"), "paused", json!(true));
    assert_eq!(
        (&tenant.check(&paused(6))[0], &tenant.check(&paused(4))[2]),
        (&json!(1), &json!("400m"))
    );
    tenant.apply(&paused(4), &[100; 4]).await;

    let tenant = Tenant::new(&plane, "c", "101m").await;
    let mut web = deployment("c/web", 1, "0.1005");
    let pod = &mut web["spec"]["template"]["spec"];
    (pod["serviceAccount"], pod["containers"][0]["image"]) =
        (json!("default"), json!("app:latest-dev"));
    tenant.apply(&web, &[101]).await;
    assert_eq!(
        tenant.check(&web),
        json!([0, "stuck", "101m"]),
        "only its next rollout would be stuck"
    );
}

fn release(namespace: &str, cpu: &str, databases: u32) -> Vec<Value> {
    let mut web = deployment(&format!("{namespace}/web"), 3, cpu);
    let mut scaled = deployment(&format!("{namespace}/scaled"), 0, "50m");
    let container = &mut web["spec"]["template"]["spec"]["containers"][0];
    (container["ports"], container["readinessProbe"]) = (
        json!([{"containerPort": 80}]),
        json!({"httpGet": {"port": 80}}),
    );
    scaled["spec"].as_object_mut().unwrap().remove("replicas");
    let mut database = deployment(&format!("{namespace}/db"), databases, "0.1");
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    (database["kind"], database["spec"]["volumeClaimTemplates"]) =
        (json!("StatefulSet"), json!([claim]));
    let mut migrate = object(
        "batch/v1",
        "Job",
        &format!("{namespace}/migrate"),
        json!({"template": {"spec": web["spec"]["template"]["spec"]}}),
    );
    migrate["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": "70m"}});
    migrate["spec"]["template"]["spec"]["restartPolicy"] = json!("Never");
    let service = object(
        "v1",
        "Service",
        &format!("{namespace}/web"),
        json!({"type": "NodePort", "ports": [{"port": 80}]}),
    );
    vec![
        web,
        scaled,
        database,
        migrate,
        service,
        object("v1", "Secret", &format!("{namespace}/key"), Value::Null),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn live_reports_no_growth_for_an_unchanged_release_and_predicts_a_changed_one() {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers(CONTROLLERS);
    let client = &plane.client;
    let hard = json!({"pods": "30", "cpu": "5", "memory": "9Gi", "requests.storage": "9Gi", "services.nodeports": "5", "secrets": "5", "configmaps": "5", "count/replicasets.apps": "9"});
    let quota = resource_quota("shop/q", hard);
    let defaults = json!({"limits": [{"type": "Container", "defaultRequest": {"memory": "64Mi"}}]});
    client
        .create([
            namespace("shop", ""),
            object("v1", "LimitRange", "shop/defaults", defaults),
            object("v1", "ServiceAccount", "shop/tenant", Value::Null),
        ])
        .await;
    client.enforce(&quota).await;
    plane.kubectl(
        "create rolebinding tenant -n shop --clusterrole edit --serviceaccount shop:tenant",
    );
    let tenant = plane.kubeconfig_of("shop", "tenant").await;
    let first = file(&plane, "first.json", &release("shop", "200m", 2));
    let settle = async |want: &Value| {
        eventually(amounts(want), async || {
            while ready_one_pod(client, "shop").await {}
            recounted(client, &quota).await
        })
        .await;
    };
    let predict = |path: &str| {
        let (code, report) = kquota_json(&tenant, &["check", "--live", path]);
        assert_eq!(code, 0, "{report}");
        report["quotas"][0].clone()
    };

    eventually(0, async || kquota(&tenant, &["check", "--live", &first]).0).await;
    eventually(1, async || {
        client
            .items("/api/v1/namespaces/shop/configmaps")
            .await
            .len()
    })
    .await;
    let installed = predict(&first)["used"].take();
    plane.kubectl(&format!("apply -f {first}"));
    settle(&installed).await;
    plane.kubectl("scale -n shop deployment/scaled --replicas 4");
    let job = client
        .items("/api/v1/namespaces/shop/pods?labelSelector=job-name")
        .await
        .remove(0);
    client
        .send(
            "PATCH",
            &format!(
                "/api/v1/namespaces/shop/pods/{}/status",
                job["metadata"]["name"].as_str().unwrap()
            ),
            &json!({"status": {"phase": "Succeeded"}}),
        )
        .await
        .unwrap();
    eventually("1".to_owned(), async || {
        recounted(client, &quota)
            .await
            .amount(&"cpu".into())
            .to_string()
    })
    .await;

    plane.kubectl("wait -n shop job/migrate --for=condition=Complete --timeout=75s");

    let unchanged = predict(&first);
    assert_eq!(
        (amounts(&unchanged["used"]), amounts(&unchanged["before"])),
        (client.used(&quota).await, client.used(&quota).await)
    );
    let second = file(&plane, "second.json", &release("shop", "300m", 3));
    let changed = predict(&second);
    assert_eq!(
        (
            &changed["used"]["cpu"],
            &changed["used"]["count/replicasets.apps"]
        ),
        (&json!("1400m"), &json!("3"))
    );
    plane.kubectl(&format!("apply -f {second}"));
    settle(&changed["used"]).await;
    let third = file(&plane, "third.json", &release("shop", "1450m", 3));
    assert_eq!(
        kquota(&tenant, &["check", "--live", &third]).0,
        1,
        "it fits at rest, and its rollout is stuck"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn live_fails_if_it_may_not_even_discover_the_quotas() {
    let plane = ControlPlane::start(InTree::On).await;
    let account = object("v1", "ServiceAccount", "shop/tenant", Value::Null);
    plane
        .client
        .create([
            namespace("shop", ""),
            account,
            resource_quota("shop/q", json!({"pods": "1"})),
        ])
        .await;
    plane.kubectl(
        "create rolebinding tenant -n shop --clusterrole admin --serviceaccount shop:tenant",
    );
    let tenant = plane.kubeconfig_of("shop", "tenant").await;
    let release = file(&plane, "release.json", &[deployment("shop/web", 2, "1")]);

    plane.kubectl("delete clusterrolebinding system:discovery");
    eventually(2, async || {
        kquota(&tenant, &["check", "--live", &release]).0
    })
    .await;
}
