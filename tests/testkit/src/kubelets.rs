//! Stands in for the kubelets of all nodes: pods become ready, and take seconds to stop.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_runtime::watcher::Event;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::Client;

const STARTING: Duration = Duration::from_millis(300);
const STOPPING: Duration = Duration::from_secs(2);
/// A pod with this image never becomes ready.
const BROKEN: &str = "broken";

/// Runs the pods that are bound to a node, until it is dropped.
pub struct Kubelets {
    seen: Arc<Mutex<Seen>>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Seen {
    lost_nodes: HashSet<String>,
    /// The label `app` of each pod that is ready and not being deleted, by its UID.
    available: HashMap<String, String>,
    fewest: BTreeMap<String, usize>,
    /// The UIDs of the pods outside `kube-system` that have not ended, and the most that there were.
    running: HashSet<String>,
    most_running: usize,
    /// The pods that have been started, and those that have been told to stop.
    handled: HashSet<(String, bool)>,
}

impl Kubelets {
    /// Starts to watch all pods.
    pub fn start(client: &Client) -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let mut task = JoinSet::new();
        task.spawn(run(client.clone(), seen.clone()));
        Self { seen, _task: task }
    }

    /// From now on nothing on this node starts or stops.
    pub fn lose(&self, node: &str) {
        self.seen.lock().lost_nodes.insert(node.into());
    }

    /// How many pods outside `kube-system` have not ended.
    pub fn running(&self) -> usize {
        self.seen.lock().running.len()
    }

    /// The most that there have been.
    pub fn most_running(&self) -> usize {
        self.seen.lock().most_running
    }

    /// For each `app`, the fewest pods that were available at once since the last call.
    pub fn take_fewest_available(&self) -> BTreeMap<String, usize> {
        let mut seen = self.seen.lock();
        let mut now = BTreeMap::new();
        for app in seen.available.values() {
            *now.entry(app.clone()).or_default() += 1;
        }
        std::mem::replace(&mut seen.fewest, now)
    }
}

async fn run(client: Client, seen: Arc<Mutex<Seen>>) {
    let mut events = pin!(client.watch::<Pod>());
    let mut work = JoinSet::new();
    while let Some(event) = events.next().await {
        let mut seen = seen.lock();
        match event {
            Event::Apply(pod) | Event::InitApply(pod) => {
                seen.count_available(&pod, is_available(&pod));
                seen.count_running(&pod, !has_ended(&pod));
                if seen.is_news(&pod) {
                    work.spawn(start_or_stop(client.clone(), pod));
                }
            }
            Event::Delete(pod) => {
                seen.count_available(&pod, false);
                seen.count_running(&pod, false);
            }
            Event::Init | Event::InitDone => {}
        }
    }
}

impl Seen {
    fn count_available(&mut self, pod: &Pod, is_available: bool) {
        let uid = pod.uid().unwrap();
        let Some(app) = pod.labels().get("app") else {
            return;
        };
        if is_available {
            self.available.insert(uid, app.clone());
        } else if self.available.remove(&uid).is_some() {
            let left = self.available.values().filter(|it| *it == app).count();
            let fewest = self.fewest.entry(app.clone()).or_insert(left);
            *fewest = left.min(*fewest);
        }
    }

    fn count_running(&mut self, pod: &Pod, is_running: bool) {
        let uid = pod.uid().unwrap();
        if is_running && pod.namespace().unwrap() != "kube-system" {
            self.running.insert(uid);
        } else {
            self.running.remove(&uid);
        }
        self.most_running = self.most_running.max(self.running.len());
    }

    fn is_news(&mut self, pod: &Pod) -> bool {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
        let step = (
            pod.uid().unwrap(),
            pod.metadata.deletion_timestamp.is_some(),
        );
        node.is_some_and(|node| !self.lost_nodes.contains(node)) && self.handled.insert(step)
    }
}

fn has_ended(pod: &Pod) -> bool {
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

fn is_available(pod: &Pod) -> bool {
    let conditions = pod.status.iter().flat_map(|status| &status.conditions);
    let is_ready = conditions
        .flatten()
        .any(|it| it.type_ == "Ready" && it.status == "True");
    is_ready && pod.metadata.deletion_timestamp.is_none()
}

/// Each call names the UID, since a StatefulSet's next pod has the same name. A pod may have gone
/// in the meantime, so failures are expected.
async fn start_or_stop(client: Client, pod: Pod) {
    let path = format!(
        "/api/v1/namespaces/{}/pods/{}",
        pod.namespace().unwrap(),
        pod.name_any()
    );
    let report = async |status: Value| {
        let patch = json!({"metadata": {"uid": pod.uid()}, "status": status});
        let _ = client
            .send("PATCH", &format!("{path}/status"), &patch)
            .await;
    };
    let image = pod
        .spec
        .as_ref()
        .and_then(|spec| spec.containers[0].image.as_deref());
    if pod.metadata.deletion_timestamp.is_some() {
        sleep(STOPPING).await;
        // A kubelet marks a pod as ended before it removes it.
        report(json!({"phase": "Succeeded"})).await;
        let at_once = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
        let _ = client.send("DELETE", &path, &at_once).await;
    } else if image != Some(BROKEN) {
        sleep(STARTING).await;
        report(json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}))
            .await;
    }
}
