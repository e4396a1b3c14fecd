//! Generated pods and nodes, sent to the real scheduler, to the webhook and to `check`.

use std::collections::BTreeMap;

use fastrand::Rng;
use kquota_testkit::objects::{cluster_quota, namespace, object};
use kquota_testkit::{Client, eventually};
use serde_json::{Map, Value, json};

use crate::differential::{some, without_nulls};
use crate::nodes::{add_nodes, gpu_pod, node};
use crate::{file, kquota_json, served, wait_for_ready};

const TEMPLATES: usize = 200;
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// Each label, with the values that a node may have.
const LABELS: [(&str, [&str; 2]); 3] = [
    ("model", ["h100", "a100"]),
    ("capacity", ["spot", "on-demand"]),
    ("memory", ["40", "80"]),
];

/// Each pool's name, and its `spec.nodePool`. A node with `model: h100` has the taint `gpu`, and
/// one with `capacity: spot` has the taint `spot`.
fn pools() -> BTreeMap<&'static str, Value> {
    let gpu = json!({"key": "gpu", "value": "true", "effect": "NoSchedule"});
    let spot = json!({"key": "spot", "effect": "NoExecute"});
    BTreeMap::from([
        (
            "h100",
            json!({"nodeLabels": {"model": "h100"}, "nodeTaints": [gpu]}),
        ),
        (
            "a100",
            json!({"nodeLabels": {"model": "a100"}, "unpinned": "Deny"}),
        ),
        (
            "spot",
            json!({"nodeLabels": {"capacity": "spot", "model": "a100"}, "nodeTaints": [spot]}),
        ),
        ("large", json!({"nodeLabels": {"memory": "80"}})),
    ])
}

/// It has no room, so in `Warn` mode it warns of every pod that it is charged.
fn quota(name: &str, pool: &Value, enforcement: &str) -> Value {
    let mut quota = cluster_quota(name, json!({"pods": 0}));
    quota["spec"]["namespaceSelector"] = json!({"matchLabels": {"team": "ml"}});
    quota["spec"]["nodePool"] = pool.clone();
    quota["spec"]["enforcement"] = json!(enforcement);
    quota
}

fn random_node(rng: &mut Rng, name: &str) -> Value {
    let labels = LABELS.map(|(key, values)| (key.to_owned(), json!(some(rng, 85, &values))));
    let labels = without_nulls(Map::from_iter(labels).into());
    let mut taints = Vec::new();
    if labels["model"] == "h100" {
        taints.push(json!({"key": "gpu", "value": "true", "effect": "NoSchedule"}));
    }
    if labels["capacity"] == "spot" {
        taints.push(json!({"key": "spot", "value": "yes", "effect": "NoExecute"}));
    }
    node(name, labels, taints.into())
}

fn random_requirement(rng: &mut Rng) -> Value {
    let (key, values) = rng.choice(LABELS).unwrap();
    let operators = ["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
    match rng.choice(operators).unwrap() {
        operator @ ("In" | "NotIn") => {
            let values = rng.choice([&values[..1], &values[1..], &values[..]]);
            json!({"key": key, "operator": operator, "values": values})
        }
        operator @ ("Gt" | "Lt") => {
            let key = some(rng, 85, &["memory"]).unwrap_or(key);
            json!({"key": key, "operator": operator, "values": [rng.choice(["40", "60", "80", "81"])]})
        }
        operator => json!({"key": key, "operator": operator}),
    }
}

fn random_term(rng: &mut Rng, nodes: &[&str]) -> Value {
    let count = rng.choice([0, 1, 1, 1, 2, 2]).unwrap();
    let expressions = Vec::from_iter((0..count).map(|_| random_requirement(rng)));
    let operator = rng.choice(["In", "In", "NotIn"]);
    let field =
        json!({"key": "metadata.name", "operator": operator, "values": [rng.choice(nodes)]});
    json!({"matchExpressions": expressions, "matchFields": some(rng, 25, &[[field]])})
}

fn random_toleration(rng: &mut Rng) -> Value {
    let all = [
        json!({"operator": "Exists"}),
        json!({"operator": "Exists", "effect": "NoExecute"}),
        json!({"key": "gpu", "operator": "Exists"}),
        json!({"key": "gpu", "value": "true", "effect": "NoSchedule"}),
        json!({"key": "gpu", "value": "false"}),
        json!({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}),
        json!({"key": "spot", "value": "yes"}),
        json!({"key": "spot", "operator": "Exists"}),
    ];
    rng.choice(all).unwrap()
}

/// The fields of a pod's spec that bear on where it lands.
fn random_fields(rng: &mut Rng, nodes: &[&str]) -> Value {
    let selector = LABELS.map(|(key, values)| (key.to_owned(), json!(some(rng, 15, &values))));
    let terms = Vec::from_iter((0..rng.usize(1..4)).map(|_| random_term(rng, nodes)));
    let tolerations = Vec::from_iter((0..rng.usize(0..4)).map(|_| random_toleration(rng)));
    without_nulls(json!({
        "nodeSelector": Map::from_iter(selector),
        "affinity": {"nodeAffinity": {REQUIRED: some(rng, 65, &[json!({"nodeSelectorTerms": terms})])}},
        "tolerations": tolerations,
        "runtimeClassName": some(rng, 12, &["nvidia"]),
        "nodeName": some(rng, 6, nodes),
    }))
}

/// So that the scheduler takes the pod into the pool if it can.
fn preferring(mut fields: Value, pool: &Value) -> Value {
    let labels = pool["nodeLabels"].as_object().unwrap().iter();
    let wishes =
        labels.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
    let preference = json!({"matchExpressions": Vec::from_iter(wishes)});
    fields["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
        json!([{"weight": 100, "preference": preference}]);
    fields
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn is_in(pool: &Value, node: &Value, nodes: &[Value]) -> bool {
    let node = nodes.iter().find(|it| it["metadata"]["name"] == *node);
    let mut wanted = pool["nodeLabels"].as_object().unwrap().iter();
    node.is_some_and(|node| wanted.all(|(key, value)| node["metadata"]["labels"][key] == *value))
}

/// What anyone would see at a glance in a stored pod's spec. It is written apart from the rule.
fn is_plainly_elsewhere(spec: &Value, pool: &Value, nodes: &[Value]) -> bool {
    if spec["nodeName"].is_string() {
        return !is_in(pool, &spec["nodeName"], nodes);
    }
    let labels = pool["nodeLabels"].as_object().unwrap();
    let rules_out = |requirement: &Value| {
        let values = items(&requirement["values"]);
        let key = requirement["key"].as_str().unwrap();
        let number = |text: &Value| text.as_str()?.parse::<i64>().ok();
        match (requirement["operator"].as_str().unwrap(), labels.get(key)) {
            ("In", _) if key == "metadata.name" => !is_in(pool, &values[0], nodes),
            ("In", Some(own)) => !values.contains(own),
            ("NotIn", Some(own)) => values.contains(own),
            ("DoesNotExist", Some(_)) => true,
            ("Gt", Some(own)) => number(own).is_none_or(|own| Some(own) <= number(&values[0])),
            ("Lt", Some(own)) => number(own).is_none_or(|own| Some(own) >= number(&values[0])),
            _ => false,
        }
    };
    let is_ruled_out = |term: &Value| {
        let all = [
            items(&term["matchExpressions"]),
            items(&term["matchFields"]),
        ]
        .concat();
        all.is_empty() || all.iter().any(rules_out)
    };
    let is_untolerated = |taint: &Value| {
        let mut keys = items(&spec["tolerations"]).iter().map(|it| &it["key"]);
        !keys.any(|key| key.is_null() || *key == taint["key"])
    };
    let selects_another = |(key, own): (&String, &Value)| {
        let selected = &spec["nodeSelector"][key];
        selected.is_string() && selected != own
    };
    let terms = items(&spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]);
    labels.iter().any(selects_another)
        || (!terms.is_empty() && terms.iter().all(is_ruled_out))
        || items(&pool["nodeTaints"]).iter().any(is_untolerated)
}

/// What became of one pod.
struct Case {
    written: Value,
    /// As it was admitted, or why it was not.
    stored: Result<Value, String>,
    warnings: Vec<String>,
    node: Value,
}

impl Case {
    async fn create(client: &Client, written: Value) -> Self {
        let (stored, warnings) = match client.try_create(&written).await {
            Ok(warnings) => (Ok(client.read(&written).await), warnings),
            Err(refused) => (Err(refused.message), Vec::new()),
        };
        let unquoted = |header: &String| serde_json::from_str(&header["299 - ".len()..]).unwrap();
        Self {
            written,
            stored,
            warnings: warnings.iter().map(unquoted).collect(),
            node: Value::Null,
        }
    }

    /// What the pool's quota would have answered, if it is charged the pod.
    fn refusal_by(&self, pool: &str) -> Option<&String> {
        let name = format!(" quota: {pool}");
        self.warnings.iter().find(|warning| warning.contains(&name))
    }
}

/// In `Warn` mode the pods that did not fit are stored and counted, while `check` refuses them.
fn as_if_empty(warning: &str) -> String {
    match warning.split_once("used: pods=") {
        Some((start, rest)) => {
            let end = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            format!("{start}used: pods=0{end}")
        }
        None => warning.to_owned(),
    }
}

/// Waits until the scheduler has had its say on every pod.
async fn note_nodes(client: &Client, cases: &mut [Case]) {
    let is_decided =
        |pod: &Value| pod["spec"]["nodeName"].is_string() || pod["status"]["conditions"].is_array();
    eventually(true, async || {
        client.items("/api/v1/pods").await.iter().all(is_decided)
    })
    .await;
    for pod in client.items("/api/v1/pods").await {
        let name = &pod["metadata"]["name"];
        let case = cases
            .iter_mut()
            .find(|it| it.written["metadata"]["name"] == *name);
        case.unwrap().node = pod["spec"]["nodeName"].clone();
    }
}

/// Returns the `status.nodePool` that must follow.
fn compare_with_scheduler(name: &str, pool: &Value, cases: &[Case], nodes: &[Value]) -> Value {
    let (mut bound, mut may_land, mut freed, mut plainly_elsewhere) = (0, 0, 0, 0);
    for case in cases {
        let Ok(pod) = &case.stored else { continue };
        let is_charged = case.refusal_by(name).is_some();
        if is_plainly_elsewhere(&pod["spec"], pool, nodes) {
            assert!(!is_charged, "{name} is charged {}", case.written);
            plainly_elsewhere += 1;
        }
        if is_in(pool, &case.node, nodes) {
            assert!(is_charged, "{name} is not charged {}", case.written);
            bound += 1;
        } else if is_charged && case.node.is_null() {
            may_land += 1;
        } else if is_charged {
            freed += 1;
        }
    }
    println!(
        "{name}: {bound} bound, {freed} charged until bound elsewhere, {may_land} charged and \
         unschedulable, {plainly_elsewhere} plainly elsewhere"
    );
    assert!(
        bound.min(freed).min(plainly_elsewhere) > 20,
        "few cases for {name}"
    );
    let names = nodes.iter().map(|node| &node["metadata"]["name"]);
    json!({
        "nodeCount": names.filter(|node| is_in(pool, node, nodes)).count(),
        "bound": {"pods": bound.to_string()},
        "mayLand": {"pods": may_land.to_string()},
    })
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn the_scheduler_puts_no_pod_in_a_pool_that_was_not_charged_it_and_check_agrees() {
    let (plane, _replica, client) = served().await;
    let seed = std::env::var("KQUOTA_SEED").map_or(14, |seed| seed.parse().unwrap());
    println!("seed {seed}");
    let mut rng = Rng::with_seed(seed);
    let names = Vec::from_iter((0..40).map(|index| format!("n{index}")));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let nodes = Vec::from_iter(names.iter().map(|name| random_node(&mut rng, name)));
    add_nodes(&client, &nodes).await;
    let mut class = object("node.k8s.io/v1", "RuntimeClass", "nvidia", Value::Null);
    class["handler"] = json!("nvidia");
    class["scheduling"] = json!({"nodeSelector": {"model": "h100"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]});
    let policy = [class, namespace("ml", "ml")];
    client.create(policy.clone()).await;
    for (name, pool) in &pools() {
        let quota = quota(name, pool, "Warn");
        client.create([quota.clone()]).await;
        wait_for_ready(&client, &quota, "True/Counted").await;
    }

    let mut cases = Vec::new();
    for index in 0..TEMPLATES {
        let fields = random_fields(&mut rng, &names);
        for (name, pool) in &pools() {
            let pod = gpu_pod(
                &format!("ml/p{index}-{name}"),
                preferring(fields.clone(), pool),
            );
            cases.push(Case::create(&client, pod).await);
        }
    }
    let _scheduler = plane.scheduler();
    note_nodes(&client, &mut cases).await;

    for (name, pool) in &pools() {
        let quota = quota(name, pool, "Deny");
        let want = compare_with_scheduler(name, pool, &cases, &nodes);
        eventually(want, async || {
            client.read(&quota).await["status"]["nodePool"].clone()
        })
        .await;

        let pods = Vec::from_iter(cases.iter().map(|case| case.written.clone()));
        let input = [&policy[..], &[quota], &nodes, &pods].concat();
        let (_, report) = kquota_json(
            &plane.kubeconfig,
            &["check", &file(&plane, "input.json", &input)],
        );
        let checked = Vec::from_iter(
            items(&report["objects"])
                .iter()
                .filter(|it| it["kind"] == "Pod"),
        );
        assert_eq!(checked.len(), cases.len());
        for (checked, case) in checked.into_iter().zip(&cases) {
            let forbidden = |why: &String| {
                let why = as_if_empty(why);
                format!("pods {} is forbidden: {why}", checked["name"])
            };
            let by_server = case.stored.clone().err();
            let want = by_server.or(case.refusal_by(name).map(forbidden));
            assert_eq!(checked["message"], json!(want), "{name}: {}", case.written);
        }
    }
}
