//! Kubernetes' own envelope through the real watch, cache and decision code, in one process on one
//! thread.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kquota_controller::api::Api;
use kquota_controller::{Controller, Handle, Settings};
use kquota_evaluators::{GroupResource, Version};
use kquota_testkit::{eventually, peak_memory};
use kquota_webhook::Admission;
use serde_json::{Value, json};

use crate::samples::{Samples, Target};
use crate::synthetic::Synthetic;
use crate::{rotated, rounds};

const SMALL: usize = 1_500;
const LARGE: usize = 150_000;

pub(crate) fn run() {
    let mut samples = Samples::default();
    for pods in (0..rounds()).flat_map(|round| rotated(&[SMALL, LARGE], round)) {
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--growth", &pods.to_string()])
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let figures: serde_json::Map<String, Value> =
            serde_json::from_slice(&output.stdout).unwrap();
        for (name, value) in &figures {
            samples.add(format!("{name} {pods}"), value.as_f64().unwrap());
        }
    }
    samples.header("150,000 pods", "1,500 pods");
    for (work, name, target) in [
        (
            "Peak MiB, a relist included (at most 128)",
            "memory",
            Target::None,
        ),
        ("Microseconds for one event", "event", Target::AtMost(2.0)),
        (
            "Microseconds for one decision",
            "decision",
            Target::AtMost(2.0),
        ),
        (
            "Longest wait in milliseconds for a decision during a relist",
            "stall",
            Target::None,
        ),
    ] {
        samples.row(
            work,
            &format!("{name} {LARGE}"),
            &format!("{name} {SMALL}"),
            target,
        );
    }
}

struct Rig {
    api: Arc<Synthetic>,
    handle: Handle,
    webhook: kube::Client,
}

/// Prints the figures for one size as JSON.
pub(crate) fn measure(pods: usize) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let api = Synthetic::new(pods);
let mut registry = prometheus_client::registry::Registry::default();
        let mut settings = Settings::new("kquota-system".into(), "bench".into());
        settings.workers = 4.try_into().unwrap();
        let controller = Controller::new(Api::new(api.client()), settings, &mut registry);
        let handle = controller.handle();
let admission = Admission::new(controller.handle(), &mut registry);
        let rig = Rig { api, handle, webhook: kube::Client::new(admission.router(), "") };
        tokio::spawn(controller.run(Some(admission), Default::default()));
        eventually(true, async || rig.api.is_watched()).await;
        let event = rig.events().await;
let decision = rig.decisions().await;
let stall = rig.relist().await;
        println!("{}", json!({"event": event, "decision": decision, "stall": stall, "memory": peak_memory(std::process::id()) as f64 / 1024.0}));
    });
}

impl Rig {
    fn has_reached(&self, version: u64) -> bool {
        self.handle.read().progress(&GroupResource::PODS) >= Some(Version(version))
    }

    /// Shows pods to the watch at a new version, and returns how long the cache took over them.
    async fn show(&self, indices: impl Iterator<Item = usize>) -> Duration {
        let mut version = 0;
        for index in indices {
            version = self.api.next_version();
            self.api.send(format!(
                "{}\n",
                json!({"type": "MODIFIED", "object": self.api.pod(index, version)})
            ));
        }
        let began = Instant::now();
        while !self.has_reached(version) {
            tokio::task::yield_now().await;
        }
        began.elapsed()
    }

    /// Resizes of pods from all over the cluster. The time includes the status workers' share.
    async fn events(&self) -> f64 {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut total = Duration::ZERO;
        for _ in 0..200 {
            total += self
                .show((0..100).map(|_| rng.usize(..self.api.pods)))
                .await;
        }
        total.as_secs_f64() * 1e6 / 20_000.0
    }

    async fn decide(&self, index: usize, dry_run: bool) -> Duration {
        let pod = self.api.pod(index, 0);
        let request = json!({"uid": "u", "operation": "CREATE", "resource": {"resource": "pods"}, "namespace": pod["metadata"]["namespace"], "object": pod, "dryRun": dry_run});
        let review =
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
        let request = http::Request::post("/validate")
            .header("content-type", "application/json")
            .body(review.into_bytes());
        let began = Instant::now();
        let answer = self.webhook.request_text(request.unwrap()).await.unwrap();
        assert!(answer.contains(r#""allowed":true"#), "{answer}");
        began.elapsed()
    }

    /// The same creates at both sizes: in the first 50 namespaces, and each stored soon after.
    async fn decisions(&self) -> f64 {
        let mut total = Duration::ZERO;
        for batch in 0..200 {
            let indices = (0..50).map(|namespace| {
                (batch + 1) * self.api.pods + namespace * crate::synthetic::PODS_PER_NAMESPACE
            });
            for index in indices.clone() {
                total += self.decide(index, false).await;
            }
            self.show(indices).await;
        }
        total.as_secs_f64() * 1e6 / 10_000.0
    }

    /// Expires the watch. The list then undoes all the changes above.
    async fn relist(&self) -> f64 {
        let version = self.api.next_version();
        let mut longest = Duration::ZERO;
        self.api.send(format!(
            "{}\n",
            json!({"type": "ERROR", "object": {"code": 410}})
        ));
        while !self.has_reached(version) {
            longest = longest.max(self.decide(0, true).await);
        }
        longest.as_secs_f64() * 1e3
    }
}
