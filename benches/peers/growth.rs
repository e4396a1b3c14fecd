//! How events, decisions and memory grow with a synthetic cluster, and with what its quotas use.

use std::time::Duration;

use kquota_testkit::{Replica, eventually, free_port};
use serde_json::json;

use crate::layout::Layout;
use crate::samples::{Samples, Target};
use crate::synthetic::Synthetic;
use crate::{KQUOTA, rig, rotated, rounds};

/// Each row's work, its two series, and its target.
type Row = (&'static str, &'static str, &'static str, Target);

const BY_SIZE: [Row; 4] = [
    (
        "Peak MiB, a relist included",
        "memory Large",
        "memory Small",
        Target::Within(128.0),
    ),
    (
        "Microseconds for one event",
        "event Large",
        "event Small",
        Target::AtMost(2.0),
    ),
    (
        "Microseconds for one decision",
        "decision Large",
        "decision Small",
        Target::AtMost(2.0),
    ),
    (
        "Milliseconds for the longest decision during a relist",
        "stall Large",
        "stall Small",
        Target::Within(14.6),
    ),
];
const BY_FEATURE: [Row; 9] = [
    (
        "1,000 members, against a flat quota",
        "decision Members",
        "decision Flat",
        Target::AtMost(2.0),
    ),
    (
        "The same, with all 1,000 creating in turn",
        "spread Members",
        "spread Flat",
        Target::AtMost(2.0),
    ),
    (
        "Ten Meters that each charge the pod, against a flat quota",
        "decision Metered",
        "decision Flat",
        Target::AtMost(2.0),
    ),
    (
        "10 pools and a pod that names one, against a flat quota",
        "decision Pools",
        "decision Flat",
        Target::AtMost(2.0),
    ),
    (
        "The same, with a pod that is charged to all 10",
        "decision Unpinned",
        "decision Flat",
        Target::AtMost(2.0),
    ),
    (
        "While 1,000 requests wait for another quota, against idle",
        "beside Crowd",
        "idle Crowd",
        Target::AtMost(2.0),
    ),
    (
        "The longest of those",
        "beside longest Crowd",
        "idle longest Crowd",
        Target::None,
    ),
    (
        "Peak MiB of `kquota serve`, 150,000 pods: with shares, pools and warnings, against without",
        "served Featured",
        "served Large",
        Target::Within(160.0),
    ),
    (
        "The same, after a scrape of `/metrics`",
        "scraped Featured",
        "scraped Large",
        Target::Within(160.0),
    ),
];

pub(crate) async fn run() {
    let by_feature = [
        Layout::Flat,
        Layout::Members,
        Layout::Metered,
        Layout::Pools,
        Layout::Unpinned,
        Layout::Crowd,
    ];
    let mut samples = Samples::default();
    for round in 0..rounds() {
        let by_size = rotated(&[Layout::Small, Layout::Large], round);
        for layout in by_size.into_iter().chain(rotated(&by_feature, round)) {
            for (name, value) in rig::figures_of(layout) {
                samples.add(format!("{name} {layout:?}"), value);
            }
        }
        for (layout, flags) in [
            (Layout::Featured, &["--warn-workloads"][..]),
            (Layout::Large, &[]),
        ] {
            let [peak, scraped] = served(layout, flags).await;
            samples.add(format!("served {layout:?}"), peak);
            samples.add(format!("scraped {layout:?}"), scraped);
        }
    }
    samples.header("150,000 pods", "1,500 pods");
    for (work, own, peer, target) in BY_SIZE {
        samples.row(work, own, peer, target);
    }
    samples.header("This", "Against");
    for (work, own, peer, target) in BY_FEATURE {
        samples.row(work, own, peer, target);
    }
}

/// The peak MiB of the program itself through its first lists, 20,000 resizes and a relist, and the
/// same after a scrape of its metrics.
async fn served(layout: Layout, flags: &[&str]) -> [f64; 2] {
    let api = Synthetic::new(layout);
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
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let version = api.expire_watch();
    eventually(true, async || api.is_watched_from(version)).await;
    let before_the_scrape = replica.process.peak_memory();
    let counted = replica.ops("/metrics").await;
    let quotas = counted
        .lines()
        .filter(|line| line.starts_with("kquota_quota_hard"));
    assert_eq!(quotas.count(), 3 * layout.quotas());
    [before_the_scrape, replica.process.peak_memory()].map(|kib| kib as f64 / 1024.0)
}
