//! Three quotas in use, for the tests of what `kquota status` shows. Real controllers run, and no
//! pod ever becomes ready.

use kquota_testkit::objects::{cluster_quota, deployment, labelled, namespace, pod};
use kquota_testkit::{ControlPlane, InTree, Replica, eventually};
use serde_json::{Value, json};

use crate::grants::{grant, wait_for_phase};
use crate::nodes::{GPU, GPUS};
use crate::{KQUOTA, wait_for_used};

pub(crate) struct Company {
    pub replica: Replica,
    pub retail: Value,
    pub sale: Value,
    pub plane: ControlPlane,
}

fn compute(cpu: &str, memory: &str) -> Value {
    json!({"requests.cpu": cpu, "requests.memory": memory})
}

fn pod_with(namespace: &str, cpu: &str, memory: &str) -> Value {
    let mut pod = pod(&format!("{namespace}/main"), cpu);
    pod["spec"]["containers"][0]["resources"]["requests"]["memory"] = memory.into();
    pod
}

fn deployment_with(path: &str, replicas: u32, cpu: &str) -> Value {
    let mut deployment = deployment(path, replicas, cpu);
    deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["memory"] =
        "512Mi".into();
    deployment
}

fn gpu_pod(namespace: &str, count: u32) -> Value {
    let mut pod = pod(&format!("{namespace}/main"), "1");
    pod["spec"]["containers"][0]["resources"]["limits"] = json!({GPU: count});
    pod
}

impl Company {
    /// `search` is at its cap, and its Deployment waits. `checkout` has a grant, and `ads` idles.
    pub(crate) async fn start() -> Self {
        let plane = ControlPlane::start(InTree::On)
            .await
            .with_controllers("deployment,replicaset");
        let replica = Replica::start(KQUOTA, &plane, &["--wake-workloads"]).await;
        let client = &plane.client;
        let members = [
            ("cart", "retail", "checkout"),
            ("index", "retail", "search"),
            ("campaigns", "retail", "ads"),
            ("vision", "research", "vision"),
            ("speech", "research", "speech"),
        ];
        client
            .create(
                members
                    .map(|(name, quota, member)| labelled(namespace(name, quota), "unit", member)),
            )
            .await;
        client
            .create(["ci", "monitoring"].map(|name| namespace(name, "platform")))
            .await;

        let mut retail = cluster_quota("retail", compute("80", "64Gi"));
        retail["spec"]["surge"] = compute("8", "8Gi");
        retail["spec"]["shares"] = json!({"by": "unit", "members": {
            "checkout": {"floor": compute("30", "16Gi"), "hard": {"requests.cpu": "40"}},
            "search": {"floor": compute("10", "8Gi"), "hard": {"requests.cpu": "20"}},
            "ads": {"floor": compute("20", "16Gi")},
        }});
        let mut research = cluster_quota("research", json!({GPUS: "16"}));
        let floor = json!({"floor": {GPUS: "4"}});
        research["spec"]["shares"] =
            json!({"by": "unit", "members": {"vision": floor, "speech": floor}});
        let mut platform = cluster_quota("platform", compute("40", "128Gi"));
        platform["spec"]["enforcement"] = json!("Audit");
        for quota in [&retail, &research, &platform] {
            client.enforce(quota).await;
        }
        let more = json!({"requests.cpu": "20"});
        let member = json!({"name": "checkout", "hard": more});
        let sale = grant(
            "sale",
            json!({"quota": "retail", "hard": more, "member": member, "reason": "Winter sale"}),
        );
        client.create([sale.clone()]).await;
        wait_for_phase(client, &sale, "Active").await;

        client
            .create([
                pod_with("cart", "44500m", "25088Mi"),
                pod_with("index", "16", "9Gi"),
                pod_with("campaigns", "4", "2Gi"),
                pod_with("ci", "12", "30Gi"),
                pod_with("monitoring", "5", "40Gi"),
                gpu_pod("vision", 11),
                gpu_pod("speech", 1),
                deployment_with("index/indexer", 4, "2"),
            ])
            .await;
        wait_for_used(
            client,
            &retail,
            "requests.cpu=68500m,requests.memory=37376Mi",
        )
        .await;
        wait_for_used(client, &research, "requests.nvidia.com/gpu=12").await;
        wait_for_used(client, &platform, "requests.cpu=17,requests.memory=70Gi").await;
        eventually(json!("4"), async || {
            client.read(&retail).await["status"]["waiting"][0]["amount"]["requests.cpu"].clone()
        })
        .await;
        Self {
            replica,
            retail,
            sale,
            plane,
        }
    }
}
