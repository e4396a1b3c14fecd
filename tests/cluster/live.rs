//! `check --live` on workloads that are not simply at rest.

use std::time::Duration;

use kquota_testkit::objects::{deployment, namespace, object, pod_spec, resource_quota};
use kquota_testkit::{ControlPlane, InTree, eventually};
use serde_json::{Value, json};

use crate::release_gate::{CONTROLLERS, ready_one_pod, rolls_out};
use crate::{file, kquota_json};

/// A namespace with a quota on CPU.
struct Tenant<'a> {
    plane: &'a ControlPlane,
    namespace: &'a str,
}

impl<'a> Tenant<'a> {
    async fn new(plane: &'a ControlPlane, name: &'a str, cpu: &str) -> Self {
        plane.client.create([namespace(name, "")]).await;
        plane.client.enforce(&resource_quota(&format!("{name}/q"), json!({"cpu": cpu}))).await;
        Self { plane, namespace: name }
    }

    /// Applies a workload, and waits until its pods are of these sizes and the quota has counted them.
    async fn apply(&self, workload: &Value, want: &[u32]) {
        self.plane.apply(&workload.to_string());
        let (client, quota) = (&self.plane.client, resource_quota(&format!("{}/q", self.namespace), Value::Null));
        let state = async || {
            while ready_one_pod(client, self.namespace).await {}
            let pods = client.items(&format!("/api/v1/namespaces/{}/pods", self.namespace)).await;
            let size = |pod: &Value| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].to_string();
            let mut sizes: Vec<_> = pods.iter().map(size).collect();
            sizes.sort();
            // A change of `hard` makes in-tree quota count again.
            client.patch(&quota, "", json!({"spec": {"hard": {"pods": fastrand::u16(30..)}}})).await.unwrap();
            (sizes, client.used(&quota).await.amount(&"cpu".into()))
        };
        let total = format!("{}m", want.iter().sum::<u32>()).parse().unwrap();
        eventually((want.iter().map(|size| format!("\"{size}m\"")).collect(), total), state).await;
    }

    /// The exit code, the rollout's verdict, and the CPU needed at rest.
    fn check(&self, workload: &Value) -> Value {
        let path = file(self.plane, &format!("{}.json", self.namespace), std::slice::from_ref(workload));
        let (code, report) = kquota_json(&self.plane.kubeconfig, &["check", "--live", &path]);
        json!([code, report["objects"][0]["rollout"], report["quotas"][0]["needed"]["steady"]["cpu"]])
    }
}

fn with(mut workload: Value, field: &str, value: Value) -> Value {
    workload["spec"][field] = value;
    workload
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rollout_under_way_is_judged_from_where_it_stands() {
    let plane = ControlPlane::start(InTree::On).await.with_controllers(CONTROLLERS);
    let one_at_a_time = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let (tenant, web) = (Tenant::new(&plane, "a", "800m").await, |cpu| {
        with(deployment("a/web", 4, cpu), "strategy", one_at_a_time.clone())
    });
    tenant.apply(&web("100m"), &[100; 4]).await;
    tenant.apply(&web("200m"), &[100, 200, 200, 200]).await;
    assert_eq!(tenant.check(&web("200m")), json!([1, "stuck", "800m"]), "the same release again");
    assert_eq!(tenant.check(&web("100m")), json!([0, "fits", "400m"]), "a rollback");
    plane.apply(&web("100m").to_string());
    assert!(rolls_out(&plane.client, &web("100m"), Duration::from_secs(90)).await);

    let (tenant, set) = (Tenant::new(&plane, "b", "500m").await, |cpu, partition: u8| {
        let mut set =
            with(deployment("b/db", 3, cpu), "updateStrategy", json!({"rollingUpdate": {"partition": partition}}));
        set["kind"] = json!("StatefulSet");
        set
    });
    tenant.apply(&set("100m", 0), &[100; 3]).await;
    tenant.apply(&set("200m", 2), &[100, 100, 200]).await;
    assert_eq!(tenant.check(&set("200m", 2))[2], "400m");
    assert_eq!(tenant.check(&set("200m", 0)), json!([1, "stuck", "600m"]), "the canary is released");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_outside_the_template_is_charged_and_the_cluster_s_own_spelling_is_no_change() {
    let plane = ControlPlane::start(InTree::On).await.with_controllers(CONTROLLERS);
    let (tenant, mut template) = (Tenant::new(&plane, "a", "1").await, json!({"spec": pod_spec("400m")}));
    template["spec"]["restartPolicy"] = json!("Never");
    let job = |pods: u8, suspend: bool| {
        object("batch/v1", "Job", "a/work", json!({"parallelism": pods, "suspend": suspend, "template": template}))
    };
    tenant.apply(&job(3, true), &[]).await;
    assert_eq!(tenant.check(&job(3, false)), json!([1, "stuck", "1200m"]));
    tenant.apply(&job(1, false), &[400]).await;
    assert_eq!((&tenant.check(&job(1, false))[2], &tenant.check(&job(2, false))[2]), (&json!("400m"), &json!("800m")));

    let tenant = Tenant::new(&plane, "b", "500m").await;
    tenant.apply(&deployment("b/web", 2, "100m"), &[100; 2]).await;
    let paused = |replicas| with(deployment("b/web", replicas, "300m"), "paused", json!(true));
    assert_eq!((&tenant.check(&paused(6))[0], &tenant.check(&paused(4))[2]), (&json!(1), &json!("400m")));
    tenant.apply(&paused(4), &[100; 4]).await;

    let (tenant, mut web) = (Tenant::new(&plane, "c", "101m").await, deployment("c/web", 1, "0.1005"));
    let pod = &mut web["spec"]["template"]["spec"];
    (pod["serviceAccount"], pod["containers"][0]["image"]) = (json!("default"), json!("app:latest-dev"));
    tenant.apply(&web, &[101]).await;
    assert_eq!(tenant.check(&web), json!([0, "stuck", "101m"]), "only its next rollout would be stuck");
}
