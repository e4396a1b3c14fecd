//! kquota against a real kube-apiserver. Each test starts a control plane of its own.
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a failure here should stop the run"
)]

mod bad_specs;
mod caller;
mod chart;
mod chart_values;
mod cluster_quota;
mod company;
mod cures;
mod differential;
mod drains;
mod faults;
mod filter;
mod fitting;
mod full_quota;
mod grant_page;
mod grant_race;
mod grants;
mod helm;
mod helm_install;
mod injection;
mod install;
mod interception;
mod kubelet;
mod large_objects;
mod leads;
mod lending;
mod lists;
mod live;
mod load;
mod meter_differential;
mod meter_faults;
mod meter_race;
mod meter_recipes;
mod meter_specs;
mod meters;
mod mistakes;
mod nodes;
mod observation;
mod operation;
mod overruns;
mod own_namespace;
mod page;
mod pool_differential;
mod pool_race;
mod pools;
mod ports;
mod previews;
mod protected_labels;
mod quota_edits;
mod reapply;
mod recorded_cases;
mod registration;
mod release_gate;
mod repairs;
mod repeats;
mod resource_quota;
mod restores;
mod rights;
mod rollout_storm;
mod rollouts;
mod runbook;
mod shares;
mod shipped;
mod sickness;
mod status;
mod status_page;
mod stored;
mod storm;
mod suggest;
mod suggest_seeded;
mod tasks;
mod tenants;
mod tutorial;
mod unreadable;
mod updates;
mod versions;
mod waiting;
mod waking;
mod warned;
mod warning_cases;
mod warning_differential;
mod warning_operation;
mod warning_reads;
mod warning_updates;
mod warnings;
mod webhook_input;

use std::path::Path;
use std::process::Command;

use kquota_testkit::{Client, ControlPlane, InTree, Refused, Replica, tool};
use serde_json::Value;

const KQUOTA: &str = env!("CARGO_BIN_EXE_kquota");
const LEDGERS: &str = "/apis/kquota.dev/v1alpha1/namespaces/kquota-system/quotaledgers";
const CONFIGURATIONS: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// One replica, beside in-tree quota.
async fn served() -> (ControlPlane, Replica, Client) {
    let plane = ControlPlane::start(InTree::On).await;
    let replica = Replica::start(KQUOTA, &plane, &[]).await;
    let client = plane.client.clone();
    (plane, replica, client)
}

/// Runs the command line against a cluster, and returns its exit code and its output.
fn kquota(kubeconfig: &Path, arguments: &[&str]) -> (i32, String) {
    let output = Command::new(KQUOTA)
        .env_clear()
        .env("KUBECONFIG", kubeconfig)
        .args(arguments)
        .output()
        .unwrap();
    let text = if output.stdout.is_empty() {
        output.stderr
    } else {
        output.stdout
    };
    (
        output.status.code().unwrap(),
        String::from_utf8(text).unwrap(),
    )
}

fn kquota_json(kubeconfig: &Path, arguments: &[&str]) -> (i32, Value) {
    let (code, text) = kquota(kubeconfig, &[arguments, &["-o", "json"]].concat());
    (
        code,
        serde_json::from_str(&text).unwrap_or_else(|_| panic!("{text}")),
    )
}

/// Writes objects to a file in the control plane's folder.
fn file(plane: &ControlPlane, name: &str, objects: &[Value]) -> String {
    let path = plane.folder().join(name);
    std::fs::write(
        &path,
        objects
            .iter()
            .map(|object| format!("{object}\n"))
            .collect::<String>(),
    )
    .unwrap();
    path.display().to_string()
}

/// The objects of a YAML file, as kubectl reads them.
fn read_with_kubectl(path: &Path) -> Vec<Value> {
    let output = tool("kubectl")
        .args([
            "patch",
            "--local",
            "--type=merge",
            "-p",
            "{}",
            "-o",
            "json",
            "-f",
        ])
        .arg(path)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Refused>, reason: &str) {
    let refused = result.unwrap_err();
    let (code, message) = refused.by_kquota();
    assert!(
        code == 403 && message.contains(&format!("is forbidden: {reason}")),
        "{refused:?}"
    );
}

/// The status and reason of a condition, as `True/Counted`.
async fn condition(client: &Client, quota: &Value, kind: &str) -> String {
    let stored = client.read(quota).await;
    let mut conditions = stored["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    let found = conditions.find(|condition| {
        condition["type"] == kind
            && condition["observedGeneration"] == stored["metadata"]["generation"]
    });
    found
        .map(|found| {
            format!(
                "{}/{}",
                found["status"].as_str().unwrap(),
                found["reason"].as_str().unwrap()
            )
        })
        .unwrap_or_default()
}

async fn wait_for_ready(client: &Client, quota: &Value, want: &str) {
    kquota_testkit::eventually(want.to_owned(), async || {
        condition(client, quota, "Ready").await
    })
    .await;
}

/// The messages of the ClusterQuotas' Events with this reason.
async fn events(client: &Client, reason: &str) -> Vec<String> {
    let events = client
        .items(&format!(
            "/api/v1/namespaces/default/events?fieldSelector=reason={reason}"
        ))
        .await;
    events
        .iter()
        .map(|event| event["message"].as_str().unwrap().to_owned())
        .collect()
}

/// The webhooks of a configuration that ask a quota about anything.
async fn active_webhooks(client: &Client, configuration: &str) -> Vec<Value> {
    let stored = client
        .get(&format!("{CONFIGURATIONS}/{configuration}"))
        .await;
    let webhooks = stored["webhooks"].as_array().into_iter().flatten();
    webhooks
        .filter(|webhook| webhook["rules"].is_array() && asks_a_quota(webhook))
        .cloned()
        .collect()
}

fn asks_a_quota(webhook: &Value) -> bool {
    let others = ["probe", "workloads", "clusterquotas"];
    others
        .iter()
        .all(|other| webhook["name"] != format!("{other}.kquota.dev"))
}

/// How often the API server has called kquota's webhooks for creates and updates, by its own count.
async fn webhook_calls(client: &Client) -> u64 {
    let metrics = client.text("/metrics").await.unwrap();
    let series = metrics
        .lines()
        .filter(|line| line.starts_with("apiserver_admission_webhook_request_total"));
    let own = series
        .filter(|line| line.contains("create.kquota.dev") || line.contains("update.kquota.dev"));
    own.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
        .sum()
}

/// `status.used`, as `a=1,b=2`.
async fn wait_for_used(client: &Client, quota: &Value, want: &str) {
    kquota_testkit::eventually(want.to_owned(), async || {
        client.used(quota).await.to_string()
    })
    .await;
}

/// How many replicas hold room, in all ledgers.
async fn holds(client: &Client) -> usize {
    client
        .items(LEDGERS)
        .await
        .iter()
        .map(|ledger| ledger["spec"]["holds"].as_object().unwrap().len())
        .sum()
}

/// The messages of a report's findings with this reason.
fn findings(report: &Value, reason: &str) -> Vec<String> {
    let all = report["findings"].as_array().unwrap().iter();
    let found = all.filter(|finding| finding["reason"] == reason);
    found
        .map(|finding| finding["message"].as_str().unwrap().to_owned())
        .collect()
}
