//! The most pods that were ever stored at once.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::PartialObjectMeta;
use kube_runtime::watcher::Event;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::{Client, eventually};

/// How many stored pods a watch has shown.
pub struct Peak {
    seen: Arc<Mutex<Seen>>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Seen {
    /// By UID.
    pods: HashSet<Option<String>>,
    /// Those of a list that is not whole yet.
    listed: HashSet<Option<String>>,
    most: usize,
    has_listed: bool,
}

impl Client {
    /// Watches the pods of namespaces whose names start with `prefix`.
    pub async fn watch_peak(&self, prefix: &str) -> Peak {
        let mut peak = Peak {
            seen: Arc::default(),
            _task: JoinSet::new(),
        };
        let events = self.watch();
        let seen = peak.seen.clone();
        let prefix = prefix.to_owned();
        peak._task.spawn(async move {
            let mut events = pin!(events);
            while let Some(event) = events.next().await {
                seen.lock().apply(event, &prefix);
            }
        });
        eventually(true, async || peak.seen.lock().has_listed).await;
        peak
    }
}

impl Seen {
    fn apply(&mut self, event: Event<PartialObjectMeta<Pod>>, prefix: &str) {
        let counts = |pod: &PartialObjectMeta<Pod>| pod.namespace().unwrap().starts_with(prefix);
        match event {
            Event::Init => self.listed.clear(),
            Event::InitApply(pod) if counts(&pod) => _ = self.listed.insert(pod.uid()),
            Event::InitDone => {
                self.pods = std::mem::take(&mut self.listed);
                self.has_listed = true;
            }
            Event::Apply(pod) if counts(&pod) => _ = self.pods.insert(pod.uid()),
            Event::Delete(pod) => _ = self.pods.remove(&pod.uid()),
            Event::InitApply(_) | Event::Apply(_) => {}
        }
        self.most = self.most.max(self.pods.len());
    }
}

impl Peak {
    /// How many there are.
    pub fn now(&self) -> usize {
        self.seen.lock().pods.len()
    }

    /// The most that there have been.
    pub fn most(&self) -> usize {
        self.seen.lock().most
    }
}
