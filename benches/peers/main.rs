//! kquota and its peers, side by side on a real control plane. Linux only.
//!
//! `cargo bench --bench peers [-- PART...]` prints Markdown for each part: `growth`, `memory`,
//! `check`, `admission`, `joins`, `cliffs`, `accounting`, `bystanders`, `warnings`, `waking` or `gpu`.
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a failure here should stop the run"
)]
#![allow(
    clippy::float_arithmetic,
    reason = "these are times and ratios, not quantities"
)]
mod accounting;
mod admission;
mod arm;
mod baseline;
mod bystanders;
mod check;
mod cliffs;
mod configurations;
mod growth;
mod joins;
mod layout;
mod memory;
mod rig;
mod samples;
mod slow_link;
mod synthetic;
mod waking;
mod warnings;

use kquota_evaluators::Quantity;
use kquota_testkit::objects::pod;
use kquota_testkit::{Client, eventually, tool};
use serde_json::{Value, json};

/// As the program has, since some parts run its code in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const KQUOTA: &str = env!("CARGO_BIN_EXE_kquota");

/// How many times each arm runs. `KQUOTA_BENCH_ROUNDS` changes it.
fn rounds() -> usize {
    std::env::var("KQUOTA_BENCH_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap())
}

/// The arms in the order of one round. Each round starts with another.
fn rotated<T: Clone>(arms: &[T], round: usize) -> Vec<T> {
    let mut arms = arms.to_vec();
    let by = round * arms.len().div_ceil(rounds()) % arms.len();
    arms.rotate_left(by);
    arms
}

/// A pod whose stored JSON grows by about 90 bytes for each of `variables`.
fn padded_pod(path: &str, variables: usize) -> Value {
    let mut pod = pod(path, "10m");
    let variable =
        |index| json!({"name": format!("SETTING_{index}"), "value": format!("{path}-{index:020}")});
    pod["spec"]["containers"][0]["env"] = (0..variables).map(variable).collect();
    pod
}

async fn wait_for_count(client: &Client, quota: &Value, pods: usize) {
    eventually(Quantity::from(pods as u64), async || {
        client.used(quota).await.amount(&"pods".into())
    })
    .await;
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Runtime::new().unwrap()
}

fn print_peers() {
    let asked = [
        ("kube-apiserver", "--version"),
        ("kube-controller-manager", "--version"),
        ("kubectl", "version --client"),
        ("etcd", "--version"),
    ];
    for (name, arguments) in asked {
        let output = tool(name).args(arguments.split(' ')).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        println!("- {name}: {}", printed.lines().next().unwrap());
    }
    println!();
}

/// Runs the named parts, or all of them if none is named.
fn run_parts(parts: &[&str]) {
    print_peers();
    let wanted = |part| parts.is_empty() || parts.contains(&part);
    if wanted("growth") {
        growth::run();
    }
    if wanted("memory") {
        runtime().block_on(memory::run());
    }
    if wanted("check") {
        runtime().block_on(check::run());
    }
    if wanted("admission") {
        runtime().block_on(admission::run());
    }
    if wanted("joins") {
        runtime().block_on(joins::run());
    }
    if wanted("cliffs") {
        runtime().block_on(cliffs::run());
    }
    if wanted("accounting") {
        runtime().block_on(accounting::run());
    }
    if wanted("bystanders") {
        runtime().block_on(bystanders::run());
    }
    if wanted("warnings") {
        runtime().block_on(warnings::run());
    }
    if wanted("waking") {
        runtime().block_on(waking::run());
    }
    if wanted("gpu") {
        runtime().block_on(bystanders::gpu());
    }
}

fn main() {
    // Builds of one program can differ fivefold in speed, so none is taken from the `PATH`.
    let arguments: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--baseline", port, kubeconfig, rest @ ..] => {
            let watch = match rest {
                ["--watch"] => baseline::Watch::Pods,
                _ => baseline::Watch::Nothing,
            };
            let port = port.parse().unwrap();
            runtime().block_on(baseline::serve(port, kubeconfig.as_ref(), watch));
        }
        ["--rig", layout] => rig::measure(layout),
        parts => run_parts(parts),
    }
}
