//! The moments at which a create could be far slower than usual: a new quota, an edit, a restart.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::{StreamExt, stream};
use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, Refused, eventually};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::samples::{Samples, Target};
use crate::{KQUOTA, rounds};

const REPLICAS: usize = 3;
const TEAMS: usize = 30;
const NAMESPACES_PER_TEAM: usize = 34;
/// How many objects kquota asks for at once.
const PAGE: usize = 250;

struct Cluster {
    fleet: Fleet,
    plane: ControlPlane,
    pods: AtomicUsize,
}

pub(crate) async fn run() {
    let mut samples = Samples::default();
    let mut cluster = Cluster::start().await;
    cluster.fill(0..1, 6_000).await;
    // First, because a deleted quota's rule stays for a while.
    for _ in 0..rounds() {
        cluster.uncovered(&mut samples).await;
    }
    for _ in 0..rounds() {
        for _ in 0..3 {
            cluster.first_creates(&mut samples).await;
        }
        cluster.many_quotas(&mut samples).await;
    }
    cluster.fill(1..12, 6_000).await;
    cluster.enforce(0..12).await;
    for _ in 0..rounds() {
        cluster.rolling_restart(&mut samples).await;
    }

    samples.header("This", "A warm create");
    let five_times = Target::AtMost(5.0);
    for (work, own, peer, target) in [
        (
            "the first create under a Ready quota",
            "first",
            "warm",
            five_times,
        ),
        (
            "the first after an edit of `hard`",
            "edited",
            "warm",
            five_times,
        ),
    ] {
        samples.row(&format!("Milliseconds for {work}"), own, peer, target);
    }
    for (work, series, goal) in [
        (
            "Webhook calls for 100 creates in a namespace that no quota covers",
            "calls",
            0.0,
        ),
        (
            "Cluster-wide lists for 30 new quotas, by three replicas",
            "lists",
            REPLICAS as f64,
        ),
        (
            "Lists of single namespaces for the same",
            "narrow lists",
            0.0,
        ),
        (
            "Creates that fail in a rolling restart, with 12 quotas and 12,000 pods",
            "failed",
            0.0,
        ),
    ] {
        samples.count_row(work, series, goal);
    }
    println!(
        "\nThe first creates of 30 quotas, sent at once, take {:.0} ms. A restart meets {:.0} creates.",
        samples.median("all first"),
        samples.median("sent")
    );
}

fn quota(team: usize) -> Value {
    cluster_quota(
        &format!("t{team}"),
        json!({"pods": 100_000, "requests.cpu": 10_000}),
    )
}

impl Cluster {
    async fn start() -> Self {
        let plane = ControlPlane::start(InTree::On).await;
        let namespaces = |team| {
            let team = format!("t{team}");
            (0..NAMESPACES_PER_TEAM).map(move |index| namespace(&format!("{team}-{index}"), &team))
        };
        join_all((0..TEAMS).map(|team| plane.client.create(namespaces(team)))).await;
        let fleet = Fleet::start(KQUOTA, &plane, REPLICAS).await;
        // It keeps the watch of pods running, whose own first list would otherwise serve.
        let headroom = cluster_quota("standing", json!({"pods": 100_000}));
        plane
            .client
            .create([namespace("standing", "standing")])
            .await;
        plane.client.enforce(&headroom).await;
        Self {
            fleet,
            plane,
            pods: AtomicUsize::new(0),
        }
    }

    fn client(&self) -> &Client {
        &self.plane.client
    }

    /// Returns the milliseconds that it took.
    async fn create_in(&self, namespace: &str) -> Result<f64, Refused> {
        let pod = pod(&format!("{namespace}/p{}", fastrand::u64(..)), "10m");
        let began = Instant::now();
        self.client().try_create(&pod).await?;
        self.pods.fetch_add(1, Relaxed);
        Ok(began.elapsed().as_secs_f64() * 1e3)
    }

    async fn create(&self, team: usize) -> Result<f64, Refused> {
        let index = fastrand::usize(..NAMESPACES_PER_TEAM);
        self.create_in(&format!("t{team}-{index}")).await
    }

    async fn fill(&self, teams: Range<usize>, pods: usize) {
        let teams = stream::iter(teams.cycle().take(pods));
        let create = async |team| _ = self.create(team).await.unwrap();
        teams.for_each_concurrent(32, create).await;
    }

    async fn enforce(&self, teams: Range<usize>) {
        self.client().create(teams.clone().map(quota)).await;
        for team in teams {
            self.client().wait_until_ready(&quota(team)).await;
        }
    }

    async fn remove(&self, teams: Range<usize>) {
        for team in teams {
            self.client().delete(&quota(team)).await.unwrap();
        }
        sleep(Duration::from_secs(2)).await;
    }

    async fn calls_for_100_creates(&self, namespace: &str) -> f64 {
        let name = "apiserver_admission_webhook_request_total";
        let before = self.client().metric(name, &[]).await;
        for _ in 0..100 {
            self.create_in(namespace).await.unwrap();
        }
        self.client().metric(name, &[]).await - before
    }

    async fn uncovered(&self, samples: &mut Samples) {
        assert_eq!(self.calls_for_100_creates("standing").await, 100.0);
        samples.add("calls", self.calls_for_100_creates("t1-0").await);
    }

    async fn first_creates(&self, samples: &mut Samples) {
        self.enforce(0..1).await;
        samples.add("first", self.create(0).await.unwrap());
        let mut warm = Vec::new();
        for _ in 0..21 {
            warm.push(self.create(0).await.unwrap());
        }
        warm.sort_by(f64::total_cmp);
        samples.add("warm", warm[warm.len() / 2]);

        let edit = json!({"spec": {"hard": {"pods": 200_000}}});
        self.client().patch(&quota(0), "", edit).await.unwrap();
        self.client().wait_until_ready(&quota(0)).await;
        samples.add("edited", self.create(0).await.unwrap());
        self.remove(0..1).await;
    }

    async fn many_quotas(&self, samples: &mut Samples) {
        let pages_in_a_list = self.pods.load(Relaxed).div_ceil(PAGE) as f64;
        let pages = self.client().pod_lists("cluster").await;
        let narrow = self.client().pod_lists("namespace").await;
        self.enforce(0..TEAMS).await;
        let began = Instant::now();
        for created in join_all((0..TEAMS).map(|team| self.create(team))).await {
            created.unwrap();
        }
        samples.add("all first", began.elapsed().as_secs_f64() * 1e3);
        // Every replica has made its lists by then.
        sleep(Duration::from_secs(2)).await;
        let pages = self.client().pod_lists("cluster").await - pages;
        samples.add("lists", (pages / pages_in_a_list).round());
        samples.add(
            "narrow lists",
            self.client().pod_lists("namespace").await - narrow,
        );
        self.remove(0..TEAMS).await;
    }

    /// Replaces each replica in turn, while each of 12 teams creates a pod twice a second.
    async fn rolling_restart(&mut self, samples: &mut Samples) {
        let client = &self.plane.client;
        let sent = AtomicUsize::new(0);
        let failed = AtomicUsize::new(0);
        let keep_creating = async |team| loop {
            let pod = pod(&format!("t{team}-0/r{}", fastrand::u64(..)), "10m");
            sent.fetch_add(1, Relaxed);
            if let Err(refused) = client.try_create(&pod).await {
                eprintln!("  {}", refused.message);
                failed.fetch_add(1, Relaxed);
            }
            sleep(Duration::from_millis(500)).await;
        };
        let restart = async {
            for _ in 0..REPLICAS {
                self.fleet.add(&self.plane.kquota_kubeconfig().await).await;
                let oldest = &self.fleet.replicas[0];
                oldest.process.terminate();
                let is_stopping = async || oldest.ops("/readyz").await.contains("shutting down");
                eventually(true, is_stopping).await;
                assert!(self.fleet.take().process.exit_status().await.success());
            }
            sleep(Duration::from_secs(2)).await;
        };
        tokio::select! {
            () = restart => {}
            _ = join_all((0..12).map(keep_creating)) => {}
        }
        samples.add("sent", sent.into_inner() as f64);
        samples.add("failed", failed.into_inner() as f64);
    }
}
