//! `kquota check` against `kubectl create --dry-run=server`, and against itself on more input and
//! more threads.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use kquota_dryrun::to_yaml;
use kquota_testkit::objects::{deployment, object, resource_quota};
use kquota_testkit::{ControlPlane, InTree, peak_memory};
use serde_json::json;

use crate::samples::{Samples, Target};
use crate::{KQUOTA, rotated, rounds};

const ORDINARY: &str = include_str!("deployment.yaml");

/// A quota, and so many copies of a Deployment with `NAME` for its name.
fn release(deployment: &str, copies: usize) -> String {
    let hard = json!({"pods": "1M", "requests.cpu": "100k"});
    let mut documents = vec![to_yaml(&resource_quota("default/q", hard))];
    documents
        .extend((0..copies).map(|index| deployment.replace(": NAME", &format!(": web{index}"))));
    documents.join("---\n")
}

/// The first Deployment in the file that `KQUOTA_BENCH_MANIFEST` names, with `NAME` for its name.
fn given_deployment() -> Option<String> {
    let text = std::fs::read_to_string(std::env::var_os("KQUOTA_BENCH_MANIFEST")?).unwrap();
    let mut documents = text.split("---\n");
    let deployment = documents.find(|document| document.contains("\nkind: Deployment\n"));
    let (head, rest) = deployment.unwrap().split_once("\n  name: ").unwrap();
    let (_, tail) = rest.split_once('\n').unwrap();
    Some(format!("{head}\n  name: NAME\n{tail}"))
}

/// So many ClusterQuotas that each select one workload by label, and five times as many workloads.
fn by_label(quotas: usize) -> String {
    let quota = |index| {
        let spec = json!({
            "namespaceSelector": {},
            "objectSelector": {"matchLabels": {"app": format!("w{index}")}},
            "hard": {"pods": 10, "requests.cpu": 10},
        });
        object(
            "kquota.dev/v1alpha1",
            "ClusterQuota",
            &format!("q{index}"),
            spec,
        )
    };
    let workloads = (0..5 * quotas).map(|index| deployment(&format!("default/w{index}"), 2, "1"));
    let documents = (0..quotas).map(quota).chain(workloads);
    Vec::from_iter(documents.map(|document| to_yaml(&document))).join("---\n")
}

/// Inputs within the limits on size that take the most memory.
fn greedy_inputs() -> [(&'static str, String); 3] {
    let mappings = |count| format!("[{}]", "{a: 1}, ".repeat(count));
    [
        ("30 MiB of `[{a: 1}, ...]`", mappings(3_900_000)),
        ("as many of those as a document may have", mappings(666_000)),
        (
            "250 MiB of Deployments",
            release(ORDINARY, (250 << 20) / (ORDINARY.len() + 32)),
        ),
    ]
}

fn spawn(path: &Path, threads: &str) -> Child {
    let mut command = Command::new(KQUOTA);
    command.args(["check", "-o", "json"]).arg(path);
    // No quota selects most of the workloads in `by_label`.
    command.arg("--allow-uncounted=ResourceQuota");
    command.env("RAYON_NUM_THREADS", threads);
    command.stdout(Stdio::piped()).spawn().unwrap()
}

/// Milliseconds, and peak MiB. The report is larger than a pipe, so the process waits there to be
/// looked at.
fn check(path: &Path, threads: &str) -> (f64, f64) {
    let began = Instant::now();
    let mut child = spawn(path, threads);
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let memory = peak_memory(child.id());
    assert!(child.wait_with_output().unwrap().status.success());
    (began.elapsed().as_secs_f64() * 1e3, memory as f64 / 1024.0)
}

/// Peak MiB of a run that may be refused, as last seen within a millisecond of its end.
fn peak_until_exit(path: &Path) -> f64 {
    let child = spawn(path, "2");
    let status = format!("/proc/{}/status", child.id());
    let waiting = std::thread::spawn(|| child.wait_with_output().unwrap());
    let read = || {
        let status = std::fs::read_to_string(&status).ok()?;
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))?;
        line.trim().trim_end_matches(" kB").parse::<f64>().ok()
    };
    let mut peak = 0.0;
    while let Some(so_far) = read() {
        peak = so_far;
        std::thread::sleep(Duration::from_millis(1));
    }
    let code = waiting.join().unwrap().status.code();
    assert!(matches!(code, Some(0..=2)), "{code:?}");
    assert!(peak > 0.0, "its memory was never read");
    peak / 1024.0
}

pub(crate) async fn run() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| {
        let path = folder.path().join(format!("{name}.yaml"));
        std::fs::write(&path, text).unwrap();
        path
    };
    let mut against_kubectl = vec![("ordinary", write("ordinary", release(ORDINARY, 1_000)))];
    if let Some(given) = given_deployment() {
        against_kubectl.push(("given", write("given", release(&given, 1_000))));
    }
    let ten_times = write("ten times", release(ORDINARY, 10_000));
    let against_itself = [
        ("1,000", against_kubectl[0].1.clone(), "2"),
        ("10,000", ten_times.clone(), "2"),
        ("one thread", ten_times, "1"),
        ("250 quotas", write("250", by_label(250)), "2"),
        ("1,000 quotas", write("1000", by_label(1_000)), "2"),
    ];

    let mut samples = Samples::default();
    race_kubectl(&against_kubectl, &mut samples).await;
    for round in 0..rounds() {
        for (name, path, threads) in [round; 3]
            .into_iter()
            .flat_map(|by| rotated(&against_itself, by))
        {
            let (time, memory) = check(&path, threads);
            samples.add(format!("time {name}"), time);
            samples.add(format!("memory {name}"), memory);
        }
    }
    let greedy = greedy_inputs().map(|(name, text)| {
        samples.add(name, peak_until_exit(&write("greedy", text)));
        name
    });

    samples.header("This", "Against");
    for (name, _) in against_kubectl {
        let work = format!("Milliseconds for 1,000 {name} Deployments, against kubectl");
        samples.row(
            &work,
            name,
            &format!("kubectl {name}"),
            Target::AtMost(0.01),
        );
    }
    for (work, own, peer, target) in [
        (
            "Milliseconds: 10,000 Deployments, against 1,000",
            "time 10,000",
            "time 1,000",
            Target::AtMost(12.0),
        ),
        (
            "Peak MiB: 10,000 Deployments, against 1,000",
            "memory 10,000",
            "memory 1,000",
            Target::AtMost(10.0),
        ),
        (
            "Milliseconds for 10,000: one thread, against two",
            "time one thread",
            "time 10,000",
            Target::AtLeast(1.5),
        ),
        (
            "Milliseconds: 1,000 quotas by label, against 250",
            "time 1,000 quotas",
            "time 250 quotas",
            Target::AtMost(5.0),
        ),
        (
            "Peak MiB: the same",
            "memory 1,000 quotas",
            "memory 250 quotas",
            Target::AtMost(5.0),
        ),
    ] {
        samples.row(work, own, peer, target);
    }
    for name in greedy {
        samples.count_row(&format!("Peak MiB: {name}"), name, 1024.0);
    }
}

async fn race_kubectl(inputs: &[(&str, PathBuf)], samples: &mut Samples) {
    let plane = ControlPlane::start(InTree::On).await;
    for (name, path) in (0..rounds()).flat_map(|_| inputs) {
        let began = Instant::now();
        plane.kubectl(&format!("create --dry-run=server -f {}", path.display()));
        let kubectl = began.elapsed().as_secs_f64() * 1e3;
        // One run of kubectl is the peer of three of `check`.
        for _ in 0..3 {
            samples.add(format!("kubectl {name}"), kubectl);
            samples.add(*name, check(path, "2").0);
        }
    }
}
