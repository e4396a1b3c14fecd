//! A quota at 100%, with real controllers and a scheduler, three replicas, pods that take seconds to
//! stop, and a rival that takes any free room. Each pod requests one CPU.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use kquota_testkit::objects::{cluster_quota, labelled, namespace, object_path, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, Kubelets, Process, eventually};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::KQUOTA;
use crate::nodes::{add_nodes, node};

pub(crate) const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,disruption,garbagecollector,\
    taint-eviction-controller,resourcequota";

/// Workloads run in `q-shop`, and the rival in `q-batch`. Both are members of the quota `q`, as is
/// `q-idle`.
pub(crate) struct FullQuota {
    pub fleet: Fleet,
    pub kubelets: Kubelets,
    pub client: Client,
    pub tenant: Client,
    pub quota: Value,
    rival: JoinSet<()>,
    refusals: Arc<AtomicUsize>,
    _scheduler: Process,
    pub plane: ControlPlane,
}

impl FullQuota {
    /// Runs the workloads in a quota of so many CPUs, with these further fields in its spec. The
    /// nodes are `n0`, `n1` and `n2`.
    pub(crate) async fn start(cpus: usize, fields: Value, workloads: &[Value]) -> Self {
        let plane = ControlPlane::start(InTree::On).await;
        Self::on(plane.with_controllers(CONTROLLERS), cpus, fields, workloads).await
    }

    /// The same, on a control plane whose controllers are running.
    pub(crate) async fn on(
        plane: ControlPlane,
        cpus: usize,
        fields: Value,
        workloads: &[Value],
    ) -> Self {
        let client = plane.client.clone();
        let fleet =
            Fleet::start_with(KQUOTA, &plane, 3, &["--wake-workloads", "--warn-workloads"]).await;
        let nodes =
            ["n0", "n1", "n2"].map(|name| node(name, json!({"model": "common"}), json!([])));
        add_nodes(&client, &nodes).await;
        let namespaces = ["q-shop", "q-batch", "q-idle"].map(|name| namespace(name, "q"));
        client.create(namespaces).await;
        let mut quota = cluster_quota("q", json!({"requests.cpu": cpus.to_string()}));
        for (field, value) in fields.as_object().unwrap() {
            quota["spec"][field] = value.clone();
        }
        client.enforce(&quota).await;
        let mut full = Self {
            kubelets: Kubelets::start(&client),
            tenant: plane.tenant("tenant").await,
            rival: JoinSet::new(),
            refusals: Arc::default(),
            _scheduler: plane.scheduler(),
            fleet,
            client,
            quota,
            plane,
        };
        full.tenant.create(workloads.iter().cloned()).await;
        full.wait_until_whole(workloads).await;
        full.kubelets.take_fewest_available();
        full.rival
            .spawn(take_any_room(full.tenant.clone(), full.refusals.clone()));
        full
    }

    /// Waits until each workload has all its pods, of its latest template, and no others.
    pub(crate) async fn wait_until_whole(&self, workloads: &[Value]) {
        for workload in workloads {
            eventually(Ok(()), async || self.wholeness(workload).await).await;
        }
    }

    async fn wholeness(&self, workload: &Value) -> Result<(), String> {
        let stored = self.client.read(workload).await;
        let wanted = stored["spec"]["replicas"].as_u64();
        let wanted = wanted.or(stored["status"]["desiredNumberScheduled"]
            .as_u64()
            .filter(|it| *it > 0));
        let image = &stored["spec"]["template"]["spec"]["containers"][0]["image"];
        let pods = self.pods_of(workload).await;
        let is_current = |pod: &&Value| {
            pod["spec"]["containers"][0]["image"] == *image
                && pod["status"]["phase"] == "Running"
                && pod["metadata"]["deletionTimestamp"].is_null()
        };
        let current = pods.iter().filter(is_current).count();
        if Some(current as u64) == wanted && current == pods.len() {
            return Ok(());
        }
        let status = &self.client.read(&self.quota).await["status"];
        let name = object_path(workload);
        Err(format!(
            "{name} has {current} current pods of {}, and wants {wanted:?}, in {status}",
            pods.len()
        ))
    }

    pub(crate) async fn pods_of(&self, workload: &Value) -> Vec<Value> {
        let app = workload["metadata"]["name"].as_str().unwrap();
        let path = format!("/api/v1/namespaces/q-shop/pods?labelSelector=app={app}");
        self.client.items(&path).await
    }

    /// Changes a workload's container.
    pub(crate) async fn change(&self, workload: &Value, mut container: Value) {
        container["name"] = json!("app");
        let patch = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        self.tenant.patch(workload, "", patch).await.unwrap();
    }

    pub(crate) async fn scale(&self, workload: &Value, replicas: usize) {
        let patch = json!({"spec": {"replicas": replicas}});
        self.tenant.patch(workload, "", patch).await.unwrap();
    }

    /// A field of the quota's status.
    pub(crate) async fn status(&self, field: &str) -> Value {
        self.client.read(&self.quota).await["status"][field].take()
    }

    /// How many pods the rival has, once every replica has refused it again.
    pub(crate) async fn rivals_pods(&self) -> usize {
        let goal = self.refusals.load(Relaxed) + 6;
        eventually(true, async || self.refusals.load(Relaxed) >= goal).await;
        self.client
            .items("/api/v1/namespaces/q-batch/pods")
            .await
            .len()
    }

    /// Kills the replica at this place in the fleet, and starts another.
    pub(crate) async fn replace_replica(&mut self, index: usize) {
        self.fleet.replicas.swap(0, index);
        drop(self.fleet.take());
        self.fleet.add(&self.plane.kquota_kubeconfig().await).await;
    }
}

async fn take_any_room(tenant: Client, refusals: Arc<AtomicUsize>) {
    // That is more than any test lasts.
    for name in 0..20_000 {
        let pod = labelled(pod(&format!("q-batch/p{name}"), "1"), "app", "rival");
        let result = tenant.try_create(&pod).await;
        if result.is_err_and(|refused| refused.message.contains("exceeded quota: q")) {
            refusals.fetch_add(1, Relaxed);
        }
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
}
