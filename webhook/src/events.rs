//! Makes refusals visible on the quota, as Events.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kquota_controller::Handle;
use kquota_controller::api::Collection;
use kquota_evaluators::{GroupResource, QuotaName, Uid};
use parking_lot::Mutex;
use serde_json::json;

use crate::review::Write;

const EVENTS: GroupResource = GroupResource::from_static("events");
/// In each window, a replica reports each workload once, and only so many workloads for each quota.
const WINDOW: Duration = Duration::from_secs(60);
const PER_QUOTA: usize = 5;

pub struct Recorder {
    handle: Handle,
    window: Mutex<Window>,
}

struct Window {
    began: Instant,
    reported: HashMap<Uid, HashSet<String>>,
}

impl Recorder {
    pub fn new(handle: Handle) -> Self {
        Self { handle, window: Mutex::new(Window { began: Instant::now(), reported: HashMap::new() }) }
    }

    pub fn refused(&self, uid: &Uid, quota: &QuotaName, write: &Write, refusal: &impl Display) {
        let (object, namespace) = (&write.object, &write.object.namespace);
        let subject = match &write.owner {
            Some(owner) => format!("{} of {owner} in namespace {namespace}", object.kind),
            None => format!("{}/{} in namespace {namespace}", object.kind, object.name),
        };
        if !self.is_news(uid, &subject) {
            return;
        }
        let now = Time(Timestamp::now());
        let event = json!({
            "metadata": {"generateName": "kquota-"},
            "involvedObject": {
                "apiVersion": quota.kind.api_version(), "kind": quota.kind, "namespace": quota.namespace, "name": quota.name, "uid": uid,
            },
            "type": "Warning",
            "reason": "Refused",
            "message": format!("Refused {subject}: {refusal}"),
            "source": {"component": "kquota"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        // The API server keeps the events of a cluster-scoped object in `default`.
        let events = Collection::new(&EVENTS, "v1", Some(quota.namespace.as_deref().unwrap_or("default")));
        let api = self.handle.api().clone();
        tokio::spawn(async move {
            if let Err(error) = api.create(&events, &event).await {
                tracing::warn!(%error, "cannot record a refusal as an Event");
            }
        });
    }

    fn is_news(&self, quota: &Uid, subject: &str) -> bool {
        let mut window = self.window.lock();
        if window.began.elapsed() >= WINDOW {
            *window = Window { began: Instant::now(), reported: HashMap::new() };
        }
        let reported = window.reported.entry(quota.clone()).or_default();
        reported.len() < PER_QUOTA && reported.insert(subject.to_owned())
    }
}
