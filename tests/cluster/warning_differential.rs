//! Warnings and `check --live`, against what real controllers then do.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::future::join_all;
use kquota_testkit::objects::object_path;
use kquota_testkit::{Client, ControlPlane, amounts};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use crate::nodes::{add_nodes, two_of_each_model};
use crate::overruns::Overruns;
use crate::warned::{UNKNOWN, Warned, apply, has_its_pods, priority_class, scale};
use crate::warning_cases::{CLASS, Case, Step};
use crate::{file, kquota_json};

const NAMESPACES: usize = 54;
const ROUNDS: usize = 4;
/// How long nothing must have moved, although controllers were made to try again.
const QUIET: Duration = Duration::from_secs(3);
/// How long a workload that is predicted to get its pods may go without any progress.
const PATIENCE: Duration = Duration::from_secs(30);
const WORKLOADS: [(&str, &str); 4] = [
    ("Deployment", "/apis/apps/v1/deployments"),
    ("StatefulSet", "/apis/apps/v1/statefulsets"),
    ("DaemonSet", "/apis/apps/v1/daemonsets"),
    ("Job", "/apis/batch/v1/jobs"),
];

fn namespace_of(object: &Value) -> String {
    object["metadata"]["namespace"].as_str().unwrap().into()
}

/// The error that `check --live` has for the workload of each namespace, if it has one.
fn errors_of_check(plane: &ControlPlane, steps: &[Step]) -> HashMap<String, String> {
    let objects: Vec<_> = steps.iter().map(|step| step.object.clone()).collect();
    let path = file(plane, "round.json", &objects);
    let arguments = ["check", "--live", &path];
    let (_, report) = block_in_place(|| kquota_json(&plane.kubeconfig, &arguments));
    let findings = report["findings"].as_array().unwrap();
    let errors = findings.iter().filter(|it| it["severity"] == "error");
    let by_namespace = |finding: &Value| {
        let (subject, message) = finding["message"].as_str()?.split_once("/web: ")?;
        let (_kind, namespace) = subject.split_once(' ')?;
        let is_workload = !namespace.contains(' ');
        is_workload.then(|| (namespace.into(), message.into()))
    };
    errors.filter_map(by_namespace).collect()
}

/// The workloads that lack pods, by namespace.
async fn lacking(client: &Client) -> HashMap<String, Value> {
    let mut lacking = HashMap::new();
    for (kind, path) in WORKLOADS {
        for mut stored in client.items(path).await {
            stored["kind"] = json!(kind);
            stored["apiVersion"] = json!(if kind == "Job" { "batch/v1" } else { "apps/v1" });
            if !has_its_pods(&stored) {
                lacking.insert(namespace_of(&stored), stored);
            }
        }
    }
    lacking
}

/// Controllers back off after refusals. A change has them try again, and a Deployment hands its
/// annotations on to its newest ReplicaSet.
async fn nudge(client: &Client, workloads: impl Iterator<Item = &Value>) {
    let patch = json!({"metadata": {"annotations": {"nudge": fastrand::u64(..).to_string()}}});
    let nudged = async |workload| client.send("PATCH", &object_path(workload), &patch).await;
    for result in join_all(workloads.map(nudged)).await {
        result.unwrap();
    }
}

/// Every pod, and the usage of every quota.
async fn state(client: &Client) -> Vec<Value> {
    let mut state = Vec::new();
    for pod in client.items("/api/v1/pods?resourceVersion=0").await {
        state.push(json!([pod["metadata"]["uid"], pod["status"]["phase"]]));
    }
    for path in [
        "/api/v1/resourcequotas",
        "/apis/kquota.dev/v1alpha1/clusterquotas",
    ] {
        let quotas = client.items(path).await.into_iter();
        state.extend(quotas.map(|mut quota| quota["status"]["used"].take()));
    }
    state
}

/// Lets the controllers settle, and returns the namespaces whose workload then lacks pods. Those
/// that are not `expected` to are given much longer.
async fn settle(client: &Client, expected: &HashMap<String, String>) -> HashMap<String, Value> {
    let mut seen = Vec::new();
    let mut moved = Instant::now();
    let mut quiet_tries = 0;
    loop {
        let lacking = lacking(client).await;
        let now = state(client).await;
        if now != seen {
            (seen, moved, quiet_tries) = (now, Instant::now(), 0);
        }
        let is_expected = lacking.keys().all(|name| expected.contains_key(name));
        let wait = if is_expected { QUIET } else { PATIENCE };
        // Tries are counted too, since a busy machine makes few of them in that time.
        if quiet_tries >= 3 && moved.elapsed() >= wait {
            return lacking;
        }
        if moved.elapsed() >= Duration::from_millis(500) {
            nudge(client, lacking.values()).await;
            quiet_tries += 1;
        }
        tokio::time::sleep(Duration::from_millis(700)).await;
    }
}

/// Returns the warnings, or `None` if kquota could not tell, as when a busy machine makes it late.
async fn take(cluster: &Warned, step: &Step) -> Option<Vec<String>> {
    let client = &cluster.plane.client;
    let unknown = cluster.fleet.metric(UNKNOWN).await;
    let warnings = match step.scale_to {
        Some(replicas) => scale(client, &step.object, replicas).await,
        None => apply(client, &step.object).await,
    };
    (cluster.fleet.metric(UNKNOWN).await == unknown).then_some(warnings)
}

/// Whether in-tree quota has admitted too much, of pods or claims, that is still there.
async fn is_still_overrun(client: &Client, case: &Case) -> bool {
    let hard = amounts(&case.quota["spec"]["hard"]);
    case.quota["kind"] == "ResourceQuota" && !hard.covers(&client.used(&case.quota).await)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_warning_comes_exactly_when_pods_are_then_refused_for_good_and_check_agrees() {
    let seed = std::env::var("KQUOTA_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(seed);
    let cluster = Warned::start().await;
    let client = &cluster.plane.client;
    add_nodes(client, &two_of_each_model()).await;
    client.create([priority_class(CLASS)]).await;
    let mut cases = Vec::from_iter((0..NAMESPACES).map(|index| Case::new(index, &mut rng)));
    join_all(cases.iter().map(|case| client.create(case.others.clone()))).await;
    join_all(cases.iter().map(|case| client.enforce(&case.quota))).await;
    let quotas = cases.iter().map(|case| case.quota.clone());
    let in_tree = quotas.filter(|quota| quota["kind"] == "ResourceQuota");
    let overruns = Overruns::watch(client, in_tree.collect());
    let mut lacking = settle(client, &HashMap::new()).await;

    let mut given = Vec::new();
    let mut wrong = Vec::new();
    for round in 0..ROUNDS {
        let next_step = |case: &mut Case| case.next_step(lacking.contains_key(&case.namespace));
        let steps: Vec<_> = cases.iter_mut().map(next_step).collect();
        let errors = errors_of_check(&cluster.plane, &steps);
        let mut warnings = Vec::new();
        for step in &steps {
            warnings.push(take(&cluster, step).await);
        }
        lacking = settle(client, &errors).await;
        let overrun = overruns.take();

        for ((case, step), warnings) in cases.iter().zip(&steps).zip(warnings) {
            let Some(warnings) = warnings else {
                continue;
            };
            let status = lacking
                .get(&case.namespace)
                .map(|it| it["status"].to_string());
            let error = errors.get(&case.namespace);
            // In-tree quota can admit too much under churn, which nothing could have foreseen. The
            // warning and `check` must still agree with each other.
            let is_overrun =
                overrun.contains(&case.namespace) || is_still_overrun(client, case).await;
            let is_due = error.is_some() && step.changes_pods;
            let came_true = error.is_some() == status.is_some();
            if warnings.is_empty() == is_due || !(came_true || is_overrun) {
                let used = client.used(&case.quota).await;
                wrong.push(format!(
                    "seed {seed}, round {round}: {case}\n  warnings: {warnings:?}\n  \
                     check: {error:?}\n  lacks pods: {status:?}\n  used: {used}"
                ));
            }
            if !is_overrun {
                given.push(warnings.join("\n"));
            }
        }
    }

    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    let count = |words: &str| given.iter().filter(|it| it.contains(words)).count();
    let silent = given.iter().filter(|it| it.is_empty()).count();
    println!("{} writes, {silent} without a warning", given.len());
    assert!(given.len() >= 200 && silent >= 60);
    for words in [
        "pods fit ResourceQuota",
        "pods fit ClusterQuota",
        "stuck",
        "must specify",
        "claims",
        "cap of member",
    ] {
        println!("{}: {words}", count(words));
        assert!(count(words) > 0, "no warning has {words:?}");
    }
}
