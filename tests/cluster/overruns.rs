//! Sees in-tree quota admit too many pods, even if that lasts for only one step of a rollout.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kquota_evaluators::ResourceList;
use kquota_testkit::{Client, amounts};
use kube::ResourceExt;
use kube_runtime::watcher::Event;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

/// A watch of pods, which have one container each and never finish.
pub(crate) struct Overruns {
    namespaces: Arc<Mutex<HashSet<String>>>,
    _watch: JoinSet<()>,
}

impl Overruns {
    /// For ResourceQuotas on `requests.cpu` and `pods`, with no scope or that of one PriorityClass.
    pub(crate) fn watch(client: &Client, quotas: Vec<Value>) -> Self {
        let namespaces = Arc::<Mutex<HashSet<String>>>::default();
        let overrun = namespaces.clone();
        let events = client.watch::<Pod>();
        let mut watch = JoinSet::new();
        watch.spawn(async move {
            let mut events = pin!(events);
            let mut pods = HashMap::<String, HashMap<String, Value>>::new();
            while let Some(event) = events.next().await {
                let (pod, is_charged) = match event {
                    // A pod without a node has no grace period, so deletion ends its charge.
                    Event::Apply(pod) | Event::InitApply(pod) => {
                        let is_charged = pod.metadata.deletion_timestamp.is_none();
                        (pod, is_charged)
                    }
                    Event::Delete(pod) => (pod, false),
                    Event::Init => {
                        pods.clear();
                        continue;
                    }
                    Event::InitDone => continue,
                };
                let namespace = pod.namespace().unwrap();
                let here = pods.entry(namespace.clone()).or_default();
                if !is_charged {
                    here.remove(&pod.name_any());
                    continue;
                }
                let spec = json!(pod.spec);
                let is_new = here.insert(pod.name_any(), spec.clone()).is_none();
                let is_overrun = |quota: &Value| {
                    quota["metadata"]["namespace"] == namespace
                        && is_in_scope(quota, &spec)
                        && is_over(quota, here)
                };
                if is_new && quotas.iter().any(is_overrun) {
                    overrun.lock().insert(namespace);
                }
            }
        });
        Self {
            namespaces,
            _watch: watch,
        }
    }

    /// The namespaces in which a new pod has taken a quota past its limit, since the last call.
    pub(crate) fn take(&self) -> HashSet<String> {
        std::mem::take(&mut self.namespaces.lock())
    }
}

fn is_in_scope(quota: &Value, spec: &Value) -> bool {
    let class = &quota["spec"]["scopeSelector"]["matchExpressions"][0]["values"][0];
    class.is_null() || spec["priorityClassName"] == *class
}

fn is_over(quota: &Value, specs: &HashMap<String, Value>) -> bool {
    let mut used = ResourceList::default();
    for spec in specs.values().filter(|spec| is_in_scope(quota, spec)) {
        let cpu = spec["containers"][0]["resources"]["requests"]["cpu"].as_str();
        let charge = json!({"pods": "1", "requests.cpu": cpu.unwrap_or("0")});
        used.add(&amounts(&charge));
    }
    let hard = amounts(&quota["spec"]["hard"]);
    hard.iter().any(|(name, limit)| used.amount(name) > limit)
}
