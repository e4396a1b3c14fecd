//! The alerts, the recording rules and the dashboard, on a real Prometheus.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use kquota_testkit::objects::{cluster_quota, labelled, namespace, pod};
use kquota_testkit::{
    ControlPlane, Fleet, InTree, Metrics, Process, eventually, free_port, objects, repository,
};
use serde_json::{Value, json};

use super::{fetch, output_of};
use crate::grants::{grant, wait_for_phase};
use crate::{KQUOTA, assert_refused, read_with_kubectl};

/// The groups of the shipped PrometheusRules, as the Operator hands them to Prometheus.
fn rule_groups() -> Vec<Value> {
    let mut groups = Vec::new();
    for file in ["alerts", "resource-hours"] {
        let path = format!("manifests/optional/{file}.yaml");
        let rule = read_with_kubectl(path.as_ref()).remove(0);
        groups.extend(rule["spec"]["groups"].as_array().unwrap().clone());
    }
    groups
}

fn write_rules(folder: &Path, groups: &[Value]) {
    let rules = json!({"groups": groups});
    std::fs::write(folder.join("rules.json"), rules.to_string()).unwrap();
}

fn alerts() -> Vec<Value> {
    rule_groups()[0]["rules"].as_array().unwrap().clone()
}

#[test]
#[ignore = "scripts/test-shipped runs it"]
fn each_rule_passes_its_promtool_tests() {
    let folder = tempfile::tempdir().unwrap();
    write_rules(folder.path(), &rule_groups());
    let mut cases = String::new();
    for file in std::fs::read_dir(repository().join("tests/monitoring")).unwrap() {
        let file = file.unwrap();
        let copy = folder.path().join(file.file_name());
        std::fs::copy(file.path(), &copy).unwrap();
        output_of(Command::new("promtool").args(["test", "rules"]).arg(&copy));
        cases += &std::fs::read_to_string(copy).unwrap();
    }
    let page = std::fs::read_to_string(repository().join("docs/monitoring.md")).unwrap();
    for alert in alerts() {
        let name = &alert["alert"];
        assert!(cases.contains(&format!("alertname={name}")), "{name}");
        assert!(page.contains(name.as_str().unwrap()), "{name}");
    }
}

struct Prometheus {
    _process: Process,
    url: String,
}

impl Prometheus {
    /// It scrapes and evaluates each second, and otherwise as the shipped ServiceMonitor says.
    fn start(folder: &Path, fleet: &Fleet, token: &str) -> Self {
        let mut groups = rule_groups();
        for group in &mut groups {
            group["interval"] = json!("1s");
        }
        write_rules(folder, &groups);
        let targets = fleet.replicas.iter().map(|replica| {
            let labels = json!({"namespace": "kquota-system", "pod": replica.port.to_string()});
            json!({"targets": [format!("127.0.0.1:{}", replica.ops_port)], "labels": labels})
        });
        let monitor = read_with_kubectl("manifests/optional/service-monitor.yaml".as_ref());
        let endpoint = &monitor[0]["spec"]["endpoints"][0];
        let job = json!({
            "job_name": "kquota",
            "static_configs": Vec::from_iter(targets),
            "scheme": endpoint["scheme"],
            "tls_config": {"insecure_skip_verify": endpoint["tlsConfig"]["insecureSkipVerify"]},
            "bearer_token": endpoint["bearerTokenFile"].is_string().then_some(token),
        });
        let config = json!({
            "global": {"scrape_interval": "1s"},
            "rule_files": ["rules.json"],
            "scrape_configs": [job],
        });
        std::fs::write(folder.join("prometheus.json"), config.to_string()).unwrap();

        let address = format!("127.0.0.1:{}", free_port());
        let mut command = Command::new("prometheus");
        command.current_dir(folder);
        command.args(["--config.file=prometheus.json", "--storage.tsdb.path=tsdb"]);
        command.args(["--web.listen-address", &address]);
        Self {
            _process: Process::spawn(&mut command, folder.join("prometheus.log")),
            url: format!("http://{address}/api/v1/query"),
        }
    }

    /// The series that have a number.
    fn query(&self, query: &str) -> Result<Vec<Value>, String> {
        let answer = fetch(&self.url, &[format!("query={query}")])?;
        let mut answer: Value = serde_json::from_str(&answer).unwrap();
        let mut series: Vec<Value> =
            serde_json::from_value(answer["data"]["result"].take()).unwrap();
        series.retain(|series| series["value"][1] != "NaN");
        Ok(series)
    }

    /// Waits until a query gives a series, and returns all that it gives.
    async fn series(&self, query: &str) -> Vec<Value> {
        let found = async || (query, self.query(query).map(|series| !series.is_empty()));
        eventually((query, Ok(true)), found).await;
        self.query(query).unwrap()
    }
}

/// A quota with a member above its share, and one that is not ready.
async fn use_quotas(plane: &ControlPlane) {
    let client = &plane.client;
    let mut retail = cluster_quota("retail", json!({"requests.cpu": "100"}));
    retail["spec"]["shares"] = json!({"by": "unit", "default": {"hard": {"requests.cpu": "95"}}});
    let in_unit = |name, unit| labelled(namespace(name, "retail"), "unit", unit);
    client
        .create([in_unit("cart", "checkout"), in_unit("index", "search")])
        .await;
    client.enforce(&retail).await;
    client.create([pod("cart/large", "93")]).await;
    let floor = json!({"members": {"search": {"floor": {"requests.cpu": "20"}}}});
    let patch = json!({"spec": {"shares": floor}});
    client.patch(&retail, "", patch).await.unwrap();
    let typo = cluster_quota("typo", json!({"limits.nvidia.com/gpu": "1"}));
    client.create([typo]).await;
}

/// Leaves a Deployment with a pod in the surge of its quota.
async fn hold_a_surge(plane: &ControlPlane) {
    let client = &plane.client;
    let mut quota = objects::cluster_quota("rolling", json!({"pods": "1"}));
    quota["spec"]["surge"] = json!({"pods": "1"});
    client
        .create([
            objects::namespace("rolling", "rolling"),
            objects::deployment("rolling/web", 1, "1"),
        ])
        .await;
    for revision in ["old", "new"] {
        let mut pod = objects::labelled(
            pod(&format!("rolling/{revision}"), "1"),
            "pod-template-hash",
            revision,
        );
        let name = format!("web-{revision}");
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true});
        pod["metadata"]["ownerReferences"] = json!([owner]);
        client.create([pod]).await;
    }
    client.enforce(&quota).await;
}

/// Leaves a quota with one grant that is in use and about to end, and one that is draining.
async fn use_grants(plane: &ControlPlane) {
    let client = &plane.client;
    client.create([namespace("granted", "q")]).await;
    client
        .enforce(&cluster_quota("q", json!({"pods": "1"})))
        .await;
    client.create([pod("granted/own", "1")]).await;
    let grants = ["ending", "deleted"].map(|name| grant(name, json!({"hard": {"pods": "1"}})));
    client.create(grants.clone()).await;
    for grant in &grants {
        wait_for_phase(client, grant, "Active").await;
    }
    for name in ["granted/a", "granted/b"] {
        // The replica that does not lead may see the grants a moment later.
        eventually(true, async || {
            client.try_create(&pod(name, "1")).await.is_ok()
        })
        .await;
    }
    client.delete(&grants[1]).await.unwrap();
}

/// As Grafana fills them in when the dashboard opens.
fn with_variables(query: &str, dashboard: &Value) -> String {
    let variables = &dashboard["templating"]["list"];
    let resource = variables[2]["current"]["value"].as_str().unwrap();
    query
        .replace("$quota", variables[1]["allValue"].as_str().unwrap())
        .replace("$resource", resource)
        .replace("$__rate_interval", "5m")
        .replace("$__range", "6h")
}

async fn check_dashboard(prometheus: &Prometheus) {
    let text = std::fs::read_to_string(repository().join("charts/kquota/files/dashboard.json"));
    let dashboard: Value = serde_json::from_str(&text.unwrap()).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    let mut asked = 0;
    for target in targets {
        let query = with_variables(target["expr"].as_str().unwrap(), &dashboard);
        let series = prometheus.series(&query).await;
        // A ClusterQuota's is empty, and Prometheus keeps no empty label.
        let legend = target["legendFormat"].as_str().unwrap();
        let legend = legend.replace("{{quota_namespace}}", "");
        for rest in legend.split("{{").skip(1) {
            let (label, _) = rest.split_once("}}").unwrap();
            assert!(series[0]["metric"][label].is_string(), "{label}: {query}");
        }
        asked += 1;
    }
    assert_eq!(asked, dashboard.to_string().matches("\"expr\"").count());

    for variable in &dashboard["templating"]["list"].as_array().unwrap()[1..] {
        let call = variable["query"].as_str().unwrap();
        let (selector, label) = call["label_values(".len()..].rsplit_once(", ").unwrap();
        let series = prometheus
            .series(&with_variables(selector, &dashboard))
            .await;
        assert!(series[0]["metric"][label.trim_end_matches(')')].is_string());
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/test-shipped runs it"]
async fn every_query_finds_what_the_replicas_report() {
    let plane = ControlPlane::start(InTree::On).await;
    plane.install().await;
    let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let url = format!("--advertise-url=https://{address}");
    let flags = vec![url, "--namespace-metrics".into(), "--warn-workloads".into()];
    let mut fleet = Fleet::behind(address, KQUOTA, flags).await;
    fleet.metrics = Metrics::WithToken;
    for _ in 0..2 {
        fleet.add(&plane.kquota_kubeconfig().await).await;
    }
    plane
        .account("prometheus", &["kquota-metrics-reader"])
        .await;
    let token = plane.token_of("default", "prometheus").await;
    let prometheus = Prometheus::start(plane.folder(), &fleet, &token);
    prometheus.series("sum(kquota_ready) == 2").await;

    use_quotas(&plane).await;
    hold_a_surge(&plane).await;
    use_grants(&plane).await;
    // An increase needs a sample from before it.
    for counter in [
        r#"kquota_quota_violations_total{quota="retail"}"#,
        r#"kquota_member_violations_total{member="checkout"}"#,
    ] {
        prometheus.series(&format!("count({counter}) == 2")).await;
    }
    let refused = plane.client.try_create(&pod("cart/more", "9")).await;
    assert_refused(refused, "exceeded quota: retail");
    // A misspelt name would give an alert that never fires.
    for alert in alerts() {
        let expression = alert["expr"].as_str().unwrap();
        let words = expression.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        for metric in words.filter(|word| word.starts_with("kquota_")) {
            prometheus.series(metric).await;
        }
    }
    let raised = async || {
        let mut names = Vec::new();
        for series in prometheus.query("count by (alertname) (ALERTS)").unwrap() {
            names.push(series["metric"]["alertname"].as_str().unwrap().to_owned());
        }
        names.sort();
        names.join(" ")
    };
    let want =
        "KquotaFloorNotKept KquotaGrantEnding KquotaNearlyFull KquotaQuotaNotReady KquotaRefusing";
    eventually(want.to_owned(), raised).await;

    check_dashboard(&prometheus).await;

    // Each sample is a minute's share of an hour, and both replicas report the 93 cores.
    let of_cart =
        r#"namespace:kquota_resource_hours:1m{team="checkout", workload_namespace="cart"}"#;
    let minute = prometheus.series(of_cart).await;
    assert_eq!(minute.len(), 1);
    assert_eq!(minute[0]["value"][1], "1.55");
    let page = std::fs::read_to_string(repository().join("docs/monitoring.md")).unwrap();
    let reports: Vec<_> = page.split("```promql\n").skip(1).collect();
    assert!(!reports.is_empty());
    for report in reports {
        prometheus.series(report.split_once("```").unwrap().0).await;
    }
}
