//! The memory of `kquota serve` on Kubernetes' envelope, with every feature on and with none.

use std::time::Duration;

use kquota_testkit::{Replica, eventually, free_port};
use serde_json::json;
use tokio::time::sleep;

use crate::layout::Layout;
use crate::samples::{Samples, Target};
use crate::synthetic::{Lease, Synthetic};
use crate::{KQUOTA, rounds};

const EVERY_FLAG: [&str; 2] = ["--warn-workloads", "--wake-workloads"];
/// So many workloads each lose a pod, whose room is then kept.
const LOSSES: usize = 1_000;

pub(crate) async fn run() {
    let mut samples = Samples::default();
    for _ in 0..rounds() {
        let leader = peak(Layout::Featured, Lease::Free, &EVERY_FLAG).await;
        samples.add("leader", leader);
        let follower = peak(Layout::Featured, Lease::Taken, &EVERY_FLAG).await;
        samples.add("follower", follower);
        samples.add("plain", peak(Layout::Large, Lease::Free, &[]).await);
    }
    samples.header("Every feature", "A leader with none, and no workloads");
    let work = "Peak MiB of the leader";
    samples.row(work, "leader", "plain", Target::Within(192.0));
    let work = "Peak MiB of another replica";
    samples.row(work, "follower", "plain", Target::None);
}

/// The peak MiB through the first lists, 20,000 resizes, the loss of some pods, a scrape of the
/// metrics and a relist.
async fn peak(layout: Layout, lease: Lease, flags: &[&str]) -> f64 {
    let api = Synthetic::new(layout, lease);
    let server = api.serve().cluster_url.to_string();

    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = folder.path().join("kubeconfig");
    let config = json!({
        "clusters": [{"name": "synthetic", "cluster": {"server": server}}],
        "contexts": [{"name": "synthetic", "context": {"cluster": "synthetic"}}],
        "current-context": "synthetic",
    });
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let port = free_port();
    let url = format!("--advertise-url=https://127.0.0.1:{port}");
    let flags = [&[url.as_str()], flags].concat();
    let replica = Replica::spawn(KQUOTA.as_ref(), &kubeconfig, port, &flags);
    eventually(true, async || api.is_watched_from(1)).await;

    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        api.show((0..100).map(|_| rng.usize(..layout.pods())));
        sleep(Duration::from_millis(5)).await;
    }
    api.show_as(
        "DELETED",
        (0..layout.pods()).step_by(layout.pods() / LOSSES),
    );
    check_metrics(&replica, layout, lease).await;
    let version = api.expire_watch();
    eventually(true, async || api.is_watched_from(version)).await;
    sleep(Duration::from_secs(2)).await;
    replica.process.peak_memory() as f64 / 1024.0
}

/// Makes sure that the replica does the work whose memory is measured.
async fn check_metrics(replica: &Replica, layout: Layout, lease: Lease) {
    let (meters, keeping) = match layout {
        Layout::Featured => (2 * layout.teams(), layout.teams()),
        _ => (0, 0),
    };
    let observe = async || {
        sleep(Duration::from_secs(2)).await;
        let metrics = replica.ops("/metrics").await;
        let count = |name: &str, label: &str| {
            let series = metrics.lines().filter(|line| line.starts_with(name));
            let nonzero = series.filter(|line| !line.ends_with(" 0.0") && !line.ends_with(" 0"));
            nonzero.filter(|line| line.contains(label)).count()
        };
        (
            count("kquota_leader ", "") == 1,
            count("kquota_quota_used", "\"pods\""),
            count("kquota_quota_used", "\"meter/"),
            count("kquota_quota_kept", "\"meter/meter-2\""),
        )
    };
    let is_leading = lease == Lease::Free;
    eventually((is_leading, layout.quotas(), meters, keeping), observe).await;
}
