//! Pod creates a second. Each arm's processes run only during its own turn, so no arm pays for another's watch.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures::future::join_all;
use kquota_testkit::objects::{cluster_quota, namespace, object, pod, resource_quota};
use kquota_testkit::{Client, ControlPlane, Fleet, Process, Proxy, Replica, eventually, free_port};
use serde_json::{Value, json};

use crate::samples::{Samples, Target};
use crate::{KQUOTA, rotated, rounds};

const PODS: usize = 1_000;
const WARM_UP: usize = 100;

#[derive(Clone, Copy, Debug)]
enum Arm {
    /// With so many quotas.
    InTree(usize),
    Kquota(usize),
    Floor,
    WatchingFloor,
    /// Three processes behind a proxy.
    ThreeReplicas,
    ThreeFloors,
}

pub async fn run() {
    use Arm::*;
    let mut samples = Samples::default();
    for (round, clients) in (0..rounds()).flat_map(|round| [1, 16, 64].map(|clients| (round, clients))) {
        let plane = warm_plane().await;
        let arms = [InTree(1), Floor, Kquota(1), ThreeFloors, ThreeReplicas, InTree(3), Kquota(3)];
        for (index, arm) in rotated(&arms[..if clients == 1 { 7 } else { 5 }], round).into_iter().enumerate() {
            turn(arm, &plane, index, clients, &mut samples).await;
        }
    }
    samples.header("kquota", "Peer");
    samples.row("Creates/s, 1 client, one quota; peer in-tree", "Kquota(1) 1", "InTree(1) 1", Target::AtLeast(1.5));
    samples.row("Creates/s, 1 client, three quotas; peer in-tree", "Kquota(3) 1", "InTree(3) 1", Target::AtLeast(3.0));
    for clients in [1, 16, 64] {
        for (replicas, own, floor) in
            [("one replica", Kquota(1), Floor), ("three replicas", ThreeReplicas, ThreeFloors)]
        {
            let work = format!("Creates/s, {clients} at once, {replicas}; peer floor");
            samples.row(&work, &format!("{own:?} {clients}"), &format!("{floor:?} {clients}"), Target::AtLeast(0.95));
        }
    }
    for clients in [16, 64] {
        samples.row(
            &format!("Creates/s, {clients} at once, one replica; peer in-tree"),
            &format!("Kquota(1) {clients}"),
            &format!("InTree(1) {clients}"),
            Target::None,
        );
    }
    samples.row(
        "API writes for 1,000 pods, 1 client; peer in-tree",
        "writes Kquota(1)",
        "writes InTree(1)",
        Target::AtMost(0.05),
    );
}

/// Where the time goes that kquota takes beyond the floor.
pub async fn profile() {
    let mut samples = Samples::default();
    for round in 0..rounds() {
        let plane = warm_plane().await;
        for (index, arm) in rotated(&[Arm::Floor, Arm::WatchingFloor, Arm::Kquota(1)], round).into_iter().enumerate() {
            turn(arm, &plane, index, 1, &mut samples).await;
        }
    }
    println!(
        "\n| 1 client | Creates/s | API server's CPU, µs a create | The arm's own CPU, µs a create |\n|---|--:|--:|--:|"
    );
    for (name, arm) in [
        ("Floor", Arm::Floor),
        ("Floor, and a pod watch that kubectl copies to a file", Arm::WatchingFloor),
        ("kquota", Arm::Kquota(1)),
    ] {
        println!(
            "| {name} | {} |",
            ["", "api ", "own "].map(|who| samples.cell(&format!("{who}{arm:?} 1"))).join(" | ")
        );
    }
}

async fn warm_plane() -> ControlPlane {
    let plane = ControlPlane::start(kquota_testkit::InTree::On).await;
    plane.client.create([namespace("warm", "")]).await;
    create(&plane.client, "warm", 0..3 * WARM_UP, 16).await;
    plane
}

async fn turn(arm: Arm, plane: &ControlPlane, index: usize, clients: usize, samples: &mut Samples) {
    let (space, client) = (format!("arm{index}"), &plane.client);
    client.create([namespace(&space, &space)]).await;
    let (running, quotas) = set_up(arm, plane, &space).await;
    create(client, &space, 0..WARM_UP, clients).await;
    let cpu = || [plane.api_server().cpu_time(), running.processes.iter().map(Process::cpu_time).sum()];
    let (writes, cpu_before, began) = (quota_writes(client).await, cpu(), Instant::now());
    create(client, &space, WARM_UP..WARM_UP + PODS, clients).await;
    samples.add(format!("{arm:?} {clients}"), PODS as f64 / began.elapsed().as_secs_f64());
    for ((who, after), before) in ["api", "own"].into_iter().zip(cpu()).zip(cpu_before) {
        samples.add(format!("{who} {arm:?} {clients}"), after.saturating_sub(before).as_secs_f64() * 1e6 / PODS as f64);
    }
    for quota in &quotas {
        eventually((WARM_UP + PODS).to_string(), async || client.used(quota).await.amount(&"pods".into()).to_string())
            .await;
    }
    if clients == 1 && matches!(arm, Arm::InTree(1) | Arm::Kquota(1)) {
        // Long enough for what was reserved ahead to be given back.
        tokio::time::sleep(Duration::from_secs(4)).await;
        samples.add(format!("writes {arm:?}"), quota_writes(client).await - writes);
    }
    drop(running);
    for object in quotas.iter().chain(&leftovers()) {
        let _ = client.delete(object).await;
    }
}

/// What an arm runs, until this is dropped.
struct Running {
    processes: Vec<Process>,
    _proxy: Option<Proxy>,
}

/// What a killed webhook leaves behind that would get in the next arm's way.
pub fn leftovers() -> [Value; 2] {
    [
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "kquota", Value::Null),
        object("coordination.k8s.io/v1", "Lease", "kquota-system/kquota", Value::Null),
    ]
}

async fn set_up(arm: Arm, plane: &ControlPlane, space: &str) -> (Running, Vec<Value>) {
    let hard = || json!({"pods": "100000", "requests.cpu": "10000"});
    let shared = |count| {
        let quota = |index| {
            let mut quota = cluster_quota(space, hard());
            quota["metadata"]["name"] = json!(format!("{space}-{index}"));
            quota
        };
        (0..count).map(quota).collect()
    };
    let alone = |process| Running { processes: vec![process], _proxy: None };
    let (processes, quotas): (Running, Vec<Value>) = match arm {
        Arm::InTree(count) => {
            let quotas = (0..count).map(|index| resource_quota(&format!("{space}/q{index}"), hard()));
            (alone(plane.controller_manager("resourcequota")), quotas.collect())
        }
        Arm::Kquota(count) => (alone(Replica::start(KQUOTA, plane, &[]).await.process), shared(count)),
        Arm::ThreeReplicas => {
            let Fleet { replicas, proxy, .. } = Fleet::start(KQUOTA, plane, 3).await;
            (
                Running {
                    processes: replicas.into_iter().map(|replica| replica.process).collect(),
                    _proxy: Some(proxy),
                },
                shared(1),
            )
        }
        Arm::WatchingFloor => {
            let (mut running, mut watch) = (floors(plane, 1).await, plane.kubectl_command());
            running.processes.push(Process::spawn(
                watch.args(["get", "--raw", "/api/v1/pods?watch=true"]),
                plane.folder().join("watch.log"),
            ));
            (running, Vec::new())
        }
        Arm::Floor => (floors(plane, 1).await, Vec::new()),
        Arm::ThreeFloors => (floors(plane, 3).await, Vec::new()),
    };
    for quota in &quotas {
        plane.client.enforce(quota).await;
    }
    (processes, quotas)
}

async fn floors(plane: &ControlPlane, count: usize) -> Running {
    let (proxy, mut processes) = (Proxy::start(SocketAddr::from(([127, 0, 0, 1], free_port()))).await, Vec::new());
    let mut port = 0;
    for _ in 0..count {
        port = free_port();
        let mut command = Command::new(std::env::current_exe().unwrap());
        processes.push(Process::spawn(
            command.args(["--floor", &port.to_string()]).arg(plane.folder()),
            plane.folder().join("floor.log"),
        ));
        proxy.add(port);
    }
    let bundle = k8s_openapi::ByteString(std::fs::read(plane.folder().join("serving.crt")).unwrap());
    let [mut configuration, _] = leftovers();
    configuration["webhooks"] = json!([{
        "name": "floor.kquota.dev", "admissionReviewVersions": ["v1"], "sideEffects": "NoneOnDryRun",
        "clientConfig": {"url": format!("https://127.0.0.1:{}/", if count > 1 { proxy.address.port() } else { port }), "caBundle": bundle},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    }]);
    plane.client.create([configuration]).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    Running { processes, _proxy: Some(proxy) }
}

async fn create(client: &Client, space: &str, names: std::ops::Range<usize>, clients: usize) {
    let next = AtomicUsize::new(names.start);
    let one_client = async |_| {
        while let Some(name) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|name| names.contains(name)) {
            client.try_create(&pod(&format!("{space}/p{name}"), "10m")).await.unwrap();
        }
    };
    join_all((0..clients).map(one_client)).await;
}

/// By the API server's own count: writes to quotas of both kinds, and to ledgers.
async fn quota_writes(client: &Client) -> f64 {
    let metrics = client.text("/metrics").await.unwrap();
    let counts = metrics.lines().filter(|line| line.starts_with("apiserver_request_total") && line.contains("quota"));
    let writes = counts.filter(|line| ["POST", "PUT", "PATCH"].iter().any(|verb| line.contains(verb)));
    writes.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}
