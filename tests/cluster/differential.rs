//! Generated pods and quotas, sent to the in-tree plugin and to the evaluators.

use fastrand::Rng;
use futures::future::join_all;
use kquota_testkit::objects::{namespace, object, resource_quota};
use kquota_testkit::{ControlPlane, InTree, Variant, amounts, eventually, without_echoes};
use serde_json::{Map, Value, json};

use crate::{file, kquota_json};

pub(crate) fn some<T: Clone>(rng: &mut Rng, percent: u8, of: &[T]) -> Option<T> {
    (rng.u8(0..100) < percent).then(|| rng.choice(of).unwrap().clone())
}

pub(crate) fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(map) => map
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

fn resources(rng: &mut Rng, percent: u8) -> Value {
    let requests = json!({
        "cpu": some(rng, percent, &["0", "100m", "0.25", "1", "7e-3"]),
        "memory": some(rng, percent, &["0", "64Mi", "100M", "1e8", "0.1Gi"]),
        "ephemeral-storage": some(rng, 10, &["1Gi", "500M"]),
    });
    let limits = json!({
        "cpu": some(rng, percent, &["1", "1500m", "2", "2", "200m"]),
        "memory": some(rng, percent, &["256Mi", "1G", "1Gi"]),
        "ephemeral-storage": some(rng, 10, &["2Gi"]),
        "example.com/gpu": some(rng, 10, &["1", "2", "1", "0", "500m"]),
        "hugepages-2Mi": some(rng, 6, &["2Mi", "8Mi", "4Mi", "3Mi"]),
        "gpu": some(rng, 1, &["1"]),
    });
    json!({"requests": requests, "limits": limits})
}

fn pod(rng: &mut Rng, path: &str) -> Value {
    let percent = *rng.choice(&[0, 60, 100, 100]).unwrap();
    let mut containers = |prefix: &str, counts| {
        let container = |rng: &mut Rng, index| {
            let restart = some(rng, if prefix == "init" { 50 } else { 0 }, &["Always"]);
            json!({"name": format!("{prefix}{index}"), "image": "app", "restartPolicy": restart, "resources": resources(rng, percent)})
        };
        (0..rng.usize(counts))
            .map(|index| container(rng, index))
            .collect::<Vec<_>>()
    };
    let apps = containers("app", 1..3);
    let inits = containers("init", 0..4);
    let level = json!({
        "requests": {"cpu": some(rng, 40, &["3", "500m"]), "memory": some(rng, 40, &["2Gi"]), "ephemeral-storage": some(rng, 3, &["1Gi"])},
        "limits": {"cpu": some(rng, 40, &["8", "1"]), "memory": some(rng, 40, &["6Gi"]), "hugepages-2Mi": some(rng, 10, &["4Mi"])},
    });
    let term = json!({"topologyKey": "zone", "namespaces": some(rng, 50, &[["other"]])});
    let spec = json!({
        "containers": apps, "initContainers": inits,
        "resources": some(rng, 20, &[level]),
        "activeDeadlineSeconds": some(rng, 30, &[60]),
        "priorityClassName": some(rng, 40, &["low", "high"]),
        "runtimeClassName": some(rng, 20, &["sandbox"]),
        "affinity": some(rng, 20, &[json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})]),
    });
    without_nulls(object("v1", "Pod", path, spec))
}

fn quota(rng: &mut Rng, path: &str) -> Value {
    let scope = some(
        rng,
        50,
        &[
            "Terminating",
            "NotTerminating",
            "BestEffort",
            "NotBestEffort",
            "CrossNamespacePodAffinity",
            "In",
            "NotIn",
            "Exists",
            "DoesNotExist",
        ],
    );
    let limits = [
        ("cpu", "5"),
        ("requests.cpu", "6500m"),
        ("limits.cpu", "14"),
        ("memory", "3G"),
        ("requests.memory", "4Gi"),
        ("limits.memory", "9Gi"),
        ("requests.example.com/gpu", "2"),
        ("count/pods", "7"),
        ("requests.ephemeral-storage", "3Gi"),
        ("limits.ephemeral-storage", "4Gi"),
        ("hugepages-2Mi", "8Mi"),
    ];
    // The API server allows a scope only the standard resources that it applies to.
    let allowed = scope.map_or(&limits[..], |scope| {
        if scope == "BestEffort" {
            &limits[6..8]
        } else {
            &limits[..8]
        }
    });
    let mut hard: Map<_, _> = allowed
        .iter()
        .filter(|_| rng.u8(0..3) == 0)
        .map(|(name, value)| ((*name).to_owned(), json!(value)))
        .collect();
    hard.insert("pods".into(), json!(rng.u8(2..12)));
    let mut quota = resource_quota(path, hard.into());
    match scope {
        Some(operator @ ("In" | "NotIn" | "Exists" | "DoesNotExist")) => {
            let values = operator.ends_with("In").then_some(["high"]);
            quota["spec"]["scopeSelector"] = json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": values}]});
        }
        scope => quota["spec"]["scopes"] = json!(scope.map(|scope| [scope])),
    }
    without_nulls(quota)
}

fn limit_range(rng: &mut Rng, path: &str) -> Option<Value> {
    let items = [
        json!({"type": "Container", "default": {"cpu": "2", "memory": "1Gi"}, "defaultRequest": {"cpu": "50m"}}),
        json!({"type": "Container", "max": {"cpu": "1500m"}, "min": {"memory": "1Mi"}}),
        json!({"type": "Pod", "max": {"cpu": "4"}}),
        json!({"type": "Pod", "maxLimitRequestRatio": {"cpu": "7.5"}}),
    ];
    some(rng, 35, &items).map(|item| object("v1", "LimitRange", path, json!({"limits": [item]})))
}

/// Kubernetes lists several errors in the order of a Go map.
fn in_any_order(message: Option<&str>) -> Vec<&str> {
    let mut parts: Vec<_> = message
        .into_iter()
        .flat_map(|message| message.split([',', '[', ']']))
        .map(str::trim)
        .collect();
    parts.sort_unstable();
    parts
}

/// Older releases print two sorts of invalid value as Go does. This gives them 1.34's quotes.
fn with_quoted_values(message: &str) -> String {
    const INVALID: &str = "Invalid value: ";
    let quoted = |part: &str| {
        if part.starts_with("resource.Quantity{") {
            let (_, from_text) = part.split_once(", s:").unwrap();
            let (text, rest) = from_text.split_once(", Format:").unwrap();
            return format!("{text}{}", rest.split_once('}').unwrap().1);
        }
        match part.strip_prefix("gpu:") {
            Some(rest) => format!("\"gpu\":{rest}"),
            None => part.to_owned(),
        }
    };
    Vec::from_iter(message.split(INVALID).map(quoted)).join(INVALID)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn the_in_tree_plugin_and_the_evaluators_agree() {
    agree_on(Variant::default()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn they_agree_on_kubernetes_1_30() {
    agree_on(Variant::of("1.30.3")).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn they_agree_on_kubernetes_1_32() {
    agree_on(Variant::of("1.32.3")).await;
}

async fn agree_on(variant: Variant) {
    let plane = ControlPlane::start_as(variant, InTree::On)
        .await
        .with_controllers("resourcequota");
    let client = &plane.client;
    let seed = std::env::var("KQUOTA_SEED").map_or(2, |seed| seed.parse().unwrap());
    let mut rng = Rng::with_seed(seed);
    let mut policy = vec![
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "low"}, "value": 1}),
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 2}),
        json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandbox"}, "handler": "x", "overhead": {"podFixed": {"cpu": "250m", "memory": "100Mi"}}}),
    ];
    let mut quotas = Vec::new();
    let mut pods = Vec::new();
    for case in 0..100 {
        policy.push(namespace(&format!("n{case}"), ""));
        policy.extend(limit_range(&mut rng, &format!("n{case}/limits")));
        quotas.push(quota(&mut rng, &format!("n{case}/quota")));
        pods.push(
            (0..15)
                .map(|index| pod(&mut rng, &format!("n{case}/p{index}")))
                .collect::<Vec<_>>(),
        );
    }
    client.create(policy.iter().chain(&quotas).cloned()).await;
    for quota in &quotas {
        eventually(false, async || client.used(quota).await.is_empty()).await;
    }
    let create = async |pods: &Vec<Value>| {
        let mut answers = Vec::new();
        for pod in pods {
            let refused = client.try_create(pod).await.err();
            let message = refused.map(|refused| with_quoted_values(&refused.message));
            answers.push(without_echoes(&json!(message)));
        }
        answers
    };
    let mut answers = Vec::new();
    for batch in pods.chunks(10) {
        answers.extend(join_all(batch.iter().map(create)).await.concat());
    }

    let input = file(
        &plane,
        "cases.json",
        &[policy, quotas.clone(), pods.concat()].concat(),
    );
    let version = client.get("/version").await["gitVersion"].take();
    let check = [
        "check",
        &input,
        "--kubernetes-version",
        version.as_str().unwrap(),
    ];
    let (_, report) = kquota_json(&plane.kubeconfig, &check);
    let objects = report["objects"].as_array().unwrap();
    assert_eq!(objects.len(), answers.len());
    let outcomes = objects
        .iter()
        .map(|object| &object["message"])
        .zip(&answers)
        .zip(pods.concat());
    let differing = outcomes
        .filter(|((got, want), _)| in_any_order(got.as_str()) != in_any_order(want.as_str()));
    let differing: String = differing
        .map(|((got, want), pod)| format!("got {got}\nwant {want}\n{pod}\n"))
        .collect();
    assert!(differing.is_empty(), "seed {seed}:\n{differing}");
    for (quota, reported) in quotas.iter().zip(report["quotas"].as_array().unwrap()) {
        eventually(amounts(&reported["used"]), async || {
            client.used(quota).await
        })
        .await;
    }
    for kind in [
        "null",
        "exceeded quota",
        "must specify",
        "is invalid",
        "usage per",
    ] {
        assert!(
            answers
                .iter()
                .filter(|answer| answer.to_string().contains(kind))
                .count()
                > 20,
            "few answers have {kind}"
        );
    }
}
