//! `kquota check` against `kubectl create --dry-run=server`, and against itself on more input and
//! more threads.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use kquota_dryrun::to_yaml;
use kquota_testkit::objects::{deployment, resource_quota};
use kquota_testkit::{ControlPlane, InTree, peak_memory};
use serde_json::json;

use crate::samples::{Samples, Target};
use crate::{KQUOTA, padded_pod, rotated, rounds};

/// A quota, and so many Deployments of about 2 KB of YAML.
fn release(deployments: usize) -> String {
    let web = |index| {
        let mut web = deployment(&format!("default/web{index}"), 3, "10m");
        web["spec"]["template"]["spec"] =
            padded_pod(&format!("default/web{index}"), 21)["spec"].take();
        to_yaml(&web)
    };
    let quota = to_yaml(&resource_quota(
        "default/q",
        json!({"pods": "1M", "requests.cpu": "1000"}),
    ));
    [quota]
        .into_iter()
        .chain((0..deployments).map(web))
        .collect::<Vec<_>>()
        .join("---\n")
}

/// Milliseconds, and peak MiB. The report is larger than a pipe, so the process waits there to be
/// looked at.
fn check(path: &Path, threads: &str) -> (f64, f64) {
    let began = Instant::now();
    let mut command = Command::new(KQUOTA);
    let mut child = command
        .args(["check", "-o", "json"])
        .arg(path)
        .env("RAYON_NUM_THREADS", threads)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let memory = peak_memory(child.id());
    assert!(child.wait_with_output().unwrap().status.success());
    (began.elapsed().as_secs_f64() * 1e3, memory as f64 / 1024.0)
}

pub(crate) async fn run() {
    let folder = tempfile::tempdir().unwrap();
    let mut samples = Samples::default();
    let path = |deployments: usize| folder.path().join(format!("{deployments}.yaml"));
    for deployments in [1_000, 10_000] {
        std::fs::write(path(deployments), release(deployments)).unwrap();
    }
    let plane = ControlPlane::start(InTree::On).await;
    for round in 0..rounds() {
        let began = Instant::now();
        plane.kubectl(&format!(
            "create --dry-run=server -f {}",
            path(1_000).display()
        ));
        let kubectl = began.elapsed().as_secs_f64() * 1e3;
        // One run of kubectl is the peer of three of `check`.
        for _ in 0..3 {
            samples.add("kubectl", kubectl);
        }
        for (deployments, threads) in
            rotated(&[(1_000, "2"), (10_000, "2"), (10_000, "1")], round).repeat(3)
        {
            let (time, memory) = check(&path(deployments), threads);
            samples.add(format!("time {deployments} {threads}"), time);
            samples.add(format!("memory {deployments} {threads}"), memory);
        }
    }
    println!(
        "\n1,000 Deployments are {} bytes.",
        path(1_000).metadata().unwrap().len()
    );
    samples.header("This", "Against");
    samples.row(
        "Milliseconds for 1,000 Deployments: `check`, against kubectl",
        "time 1000 2",
        "kubectl",
        Target::AtMost(0.01),
    );
    samples.row(
        "Milliseconds: 10,000 Deployments, against 1,000",
        "time 10000 2",
        "time 1000 2",
        Target::AtMost(12.0),
    );
    samples.row(
        "Peak MiB: 10,000 Deployments, against 1,000",
        "memory 10000 2",
        "memory 1000 2",
        Target::AtMost(10.0),
    );
    samples.row(
        "Milliseconds for 10,000: one thread, against two",
        "time 10000 1",
        "time 10000 2",
        Target::AtLeast(1.5),
    );
}
