//! The real watch, cache, status workers and webhook route on one thread, in a process of their own.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use kquota_client::ApiServer;
use kquota_controller::{Controller, Handle, Settings};
use kquota_evaluators::{GroupResource, Version};
use kquota_testkit::{eventually, peak_memory};
use kquota_webhook::Admission;
use serde_json::json;
use tokio::task::{JoinSet, yield_now};

use crate::layout::{Layout, PODS_PER_NAMESPACE};
use crate::synthetic::{Lease, Synthetic};

const DECISIONS: usize = 10_000;
const CROWD: usize = 1_000;

type Figures = BTreeMap<String, f64>;

/// Runs [`measure`] in a new process.
pub(crate) fn figures_of(layout: Layout) -> Figures {
    let name = layout.to_possible_value().unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--rig", name.get_name()]).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Prints the figures of one layout as JSON.
pub(crate) fn measure(layout: &str) {
    let layout = Layout::from_str(layout, false).unwrap();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().unwrap();
    let figures = runtime.block_on(async { Rig::start(layout).await.figures().await });
    println!("{}", json!(figures));
}

#[derive(Clone)]
struct Rig {
    api: Arc<Synthetic>,
    handle: Handle,
    webhook: kube::Client,
}

impl Rig {
    async fn start(layout: Layout) -> Self {
        let api = Synthetic::new(layout, Lease::Taken);
        let mut registry = prometheus_client::registry::Registry::default();
        let mut settings = Settings::new("kquota-system".into(), "bench".into());
        settings.workers = 4.try_into().unwrap();
        let client = ApiServer::connect(api.serve()).unwrap();
        let controller = Controller::new(client, settings, &mut registry);
        let handle = controller.handle();
        let admission = Admission::new(controller.handle(), &mut registry);
        let webhook = kube::Client::new(admission.router(), "");
        tokio::spawn(admission.clone().keep_time());
        tokio::spawn(controller.run(Some(admission), Default::default()));
        let is_synced = async || api.is_watched_from(1) && handle.read().still_listing().is_none();
        eventually(true, is_synced).await;
        Self {
            api,
            handle,
            webhook,
        }
    }

    async fn figures(&self) -> Figures {
        let layout = self.api.layout;
        let mut figures = Figures::new();
        let mut note = |name: &str, value| figures.insert(name.into(), value);
        match layout {
            Layout::Small | Layout::Large | Layout::Featured => {
                note("event", self.events().await);
                note("decision", self.decisions(50, 1).await.mean);
                note("stall", self.relist().await);
                note("memory", peak_memory(std::process::id()) as f64 / 1024.0);
            }
            Layout::Flat | Layout::Members | Layout::Metered | Layout::Pools | Layout::Unpinned => {
                note("decision", self.decisions(50, 1).await.mean);
                note(
                    "spread",
                    self.decisions(layout.namespaces(), 1_000).await.mean,
                );
            }
            Layout::Crowd => {
                self.decisions(50, 1).await;
                let idle = self.decisions(50, 1_000).await;
                let mut crowd = self.gather_crowd().await;
                let beside = self.decisions(50, 2_000).await;
                assert!(crowd.try_join_next().is_none(), "the crowd left too soon");
                note("idle", idle.mean);
                note("idle longest", idle.longest);
                note("beside", beside.mean);
                note("beside longest", beside.longest);
            }
        }
        figures
    }

    fn has_reached(&self, version: u64) -> bool {
        self.handle.read().progress(&GroupResource::PODS) >= Some(Version(version))
    }

    /// Shows pods to the watch, and returns how long the cache took over them.
    async fn show(&self, indices: impl Iterator<Item = usize>) -> Duration {
        let version = self.api.show(indices);
        let began = Instant::now();
        while !self.has_reached(version) {
            yield_now().await;
        }
        began.elapsed()
    }

    /// Resizes of pods from all over the cluster. The time includes the status workers' share.
    async fn events(&self) -> f64 {
        let mut rng = fastrand::Rng::with_seed(1);
        let pods = self.api.layout.pods();
        let mut total = Duration::ZERO;
        for _ in 0..200 {
            total += self.show((0..100).map(|_| rng.usize(..pods))).await;
        }
        microseconds(total) / 20_000.0
    }

    async fn decide(&self, index: usize, dry_run: bool) -> Duration {
        let pod = self.api.layout.pod(index, 0);
        let request = json!({
            "uid": "u",
            "operation": "CREATE",
            "resource": {"resource": "pods", "version": "v1"},
            "namespace": pod["metadata"]["namespace"],
            "object": pod,
            "dryRun": dry_run,
        });
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let request = http::Request::post("/validate")
            .header("content-type", "application/json")
            .body(review.to_string().into_bytes());
        let began = Instant::now();
        let answer = self.webhook.request_text(request.unwrap()).await.unwrap();
        assert!(answer.contains(r#""allowed":true"#), "{answer}");
        began.elapsed()
    }

    /// Creates that go round the first so many namespaces, and are stored 50 at a time. `series`
    /// keeps their names apart from those of another call.
    async fn decisions(&self, namespaces: usize, series: usize) -> Times {
        let pods = self.api.layout.pods();
        let index = |number: usize| {
            (series + number / namespaces) * pods + number % namespaces * PODS_PER_NAMESPACE
        };
        let indices: Vec<_> = (0..DECISIONS).map(index).collect();
        let mut times = Vec::new();
        for batch in indices.chunks(50) {
            for index in batch {
                times.push(self.decide(*index, false).await);
            }
            self.show(batch.iter().copied()).await;
        }
        Times {
            mean: microseconds(times.iter().sum()) / DECISIONS as f64,
            longest: microseconds(times.into_iter().max().unwrap()),
        }
    }

    /// Creates in the last namespace, which wait for a write that is never answered.
    async fn gather_crowd(&self) -> JoinSet<Duration> {
        let pods = self.api.layout.pods();
        let mut crowd = JoinSet::new();
        for number in 1..=CROWD {
            let rig = self.clone();
            crowd.spawn(async move { rig.decide((number + 1) * pods - 1, false).await });
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
        crowd
    }

    /// The longest decision while the watch lists again, in milliseconds.
    async fn relist(&self) -> f64 {
        let version = self.api.expire_watch();
        let mut longest = Duration::ZERO;
        while !self.has_reached(version) {
            longest = longest.max(self.decide(0, true).await);
        }
        microseconds(longest) / 1e3
    }
}

/// In microseconds.
struct Times {
    mean: f64,
    longest: f64,
}

fn microseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
