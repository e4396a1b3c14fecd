//! What `check` predicts of hooks and history, against what Helm then does.

use std::path::PathBuf;
use std::time::Duration;

use kquota_testkit::objects::{deployment, namespace, object, pod_spec, resource_quota};
use kquota_testkit::{Client, ControlPlane, InTree, amounts, eventually, repository};
use serde_json::{Value, json};
use tokio::task::{JoinSet, block_in_place};

use crate::release_gate::CONTROLLERS;
use crate::{file, findings, kquota, kquota_json, read_with_kubectl};

/// A cluster in which every pod becomes ready, and every Job's pod succeeds.
async fn cluster(controller_flags: &[&str]) -> (ControlPlane, JoinSet<()>) {
    let plane = ControlPlane::start(InTree::On).await;
    let controllers = format!("{CONTROLLERS},garbagecollector");
    let plane = plane.with_tuned_controllers(&controllers, controller_flags);
    let mut kubelet = JoinSet::new();
    kubelet.spawn(play_the_kubelet(plane.client.clone()));
    (plane, kubelet)
}

async fn play_the_kubelet(client: Client) {
    loop {
        for pod in client
            .items("/api/v1/pods?fieldSelector=status.phase=Pending")
            .await
        {
            let metadata = &pod["metadata"];
            let namespace = metadata["namespace"].as_str().unwrap();
            let name = metadata["name"].as_str().unwrap();
            // The pod may be gone by now.
            if metadata["labels"]["job-name"].is_string() {
                let pod = object("v1", "Pod", &format!("{namespace}/{name}"), Value::Null);
                let _ = client
                    .patch(&pod, "/status", json!({"status": {"phase": "Succeeded"}}))
                    .await;
            } else {
                let _ = client.mark_ready(namespace, name).await;
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// A chart of one template, with a namespace of its own.
struct Chart<'a> {
    plane: &'a ControlPlane,
    name: &'a str,
    folder: PathBuf,
}

impl<'a> Chart<'a> {
    async fn new(plane: &'a ControlPlane, name: &'a str, template: &str) -> Self {
        let folder = plane.folder().join(name);
        std::fs::create_dir_all(folder.join("templates")).unwrap();
        let chart = format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}");
        std::fs::write(folder.join("Chart.yaml"), chart).unwrap();
        std::fs::write(folder.join("templates/all.yaml"), template).unwrap();
        plane.client.create([namespace(name, "")]).await;
        Self {
            plane,
            name,
            folder,
        }
    }

    fn helm(&self, verb: &str, flags: &str) -> Result<String, String> {
        let Self { name, folder, .. } = self;
        let arguments = format!("{verb} {name} {} -n {name} {flags}", folder.display());
        block_in_place(|| self.plane.try_helm(&arguments))
    }

    /// The path of what it renders.
    fn rendered(&self, values: &str) -> String {
        let path = self.folder.with_extension("yaml");
        std::fs::write(&path, self.helm("template", values).unwrap()).unwrap();
        path.display().to_string()
    }

    fn check(&self, flags: &[&str]) -> (i32, Value) {
        let rendered = self.rendered("--set=version=0");
        let arguments = [&["check", "-n", self.name, &rendered], flags].concat();
        kquota_json(&self.plane.kubeconfig, &arguments)
    }

    /// Installs or upgrades it, and asserts that `check --live` said how that would go.
    async fn deploy_as_predicted(&self, succeeds: bool) -> Value {
        let (code, report) = self.check(&["--live"]);
        assert_eq!(code, i32::from(!succeeds), "{}: {report}", self.name);
        let timeout = if succeeds {
            "--timeout=75s"
        } else {
            "--timeout=4s"
        };
        let result = self.helm("upgrade --install", &format!("--set=version=0 {timeout}"));
        assert_eq!(result.is_ok(), succeeds, "{}: {result:?}", self.name);

        // A timeout must be the quota's doing.
        let events = format!("/api/v1/namespaces/{}/events", self.name);
        if let Err(error) = result {
            let is_refused = async || {
                (self.plane.client.text(&events).await.unwrap() + &error).contains("exceeded quota")
            };
            eventually(true, is_refused).await;
        }
        report
    }

    async fn settles_at(&self, report: &Value) {
        let quota = &report["quotas"][0];
        let stored = resource_quota(
            &format!("{}/{}", self.name, quota["name"].as_str().unwrap()),
            Value::Null,
        );
        eventually(amounts(&quota["used"]), async || {
            self.plane.client.used(&stored).await
        })
        .await;
    }
}

fn hook(name: &str, cpu: &str, annotations: Value) -> Value {
    let mut spec = pod_spec(cpu);
    spec["restartPolicy"] = json!("Never");
    let mut job = object("batch/v1", "Job", name, json!({"template": {"spec": spec}}));
    job["metadata"]["annotations"] = annotations;
    job
}

fn template(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{object}\n"))
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_hook_that_fits_at_install_finds_no_room_when_an_upgrade_runs_it_again() {
    // The quota comes with its pods, so in-tree quota's first count can miss them. The next one
    // must come sooner than the default five minutes.
    let (plane, _kubelet) = cluster(&["--resource-quota-sync-period=2s"]).await;
    let reruns = repository().join("tests/releases/helm-hook-reruns-live.yaml");
    let chart = Chart::new(&plane, "reruns", &std::fs::read_to_string(&reruns).unwrap()).await;
    chart
        .settles_at(&chart.deploy_as_predicted(true).await)
        .await;
    let arguments = ["check", "--live", "-n", "reruns", reruns.to_str().unwrap()];
    let (code, report) = kquota_json(&plane.kubeconfig, &arguments);
    assert_eq!(
        (
            code,
            &report["quotas"][0]["needed"]["steady"]["requests.cpu"]
        ),
        (1, &json!("1300m"))
    );
    chart.deploy_as_predicted(false).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn helm_installs_and_upgrades_exactly_when_check_says_so() {
    let (plane, _kubelet) = cluster(&[]).await;
    let web = deployment("web", 2, "400m");
    let under = async |name, hard: Value, objects: &[Value]| {
        let chart = Chart::new(&plane, name, &template(objects)).await;
        plane
            .client
            .enforce(&resource_quota(&format!("{name}/q"), hard))
            .await;
        chart
    };

    let first = |name| hook(name, "900m", json!({"helm.sh/hook": "pre-install"}));
    let hard = json!({"cpu": "900m", "count/pods": "4", "count/jobs.batch": "2"});
    let chart = under("first", hard, &[web.clone(), first("a"), first("b")]).await;
    chart
        .settles_at(&chart.deploy_as_predicted(true).await)
        .await;
    chart.deploy_as_predicted(true).await;

    let mut twice = hook("twice", "1m", json!({"helm.sh/hook": "pre-install"}));
    twice["spec"]["completions"] = json!(2);
    under("twice", json!({"count/pods": "1"}), &[twice])
        .await
        .deploy_as_predicted(false)
        .await;

    // With nothing but hooks, only its Secret shows that a release is installed.
    let mut late = hook("late", "2", json!({"helm.sh/hook": "pre-upgrade"}));
    late["metadata"]["labels"] = json!({"app.kubernetes.io/instance": "{{ .Release.Name }}"});
    let chart = under("hooks", json!({"cpu": "1"}), &[late]).await;
    chart.deploy_as_predicted(true).await;
    chart.deploy_as_predicted(false).await;

    // Each revision is a Secret, and the third finds no room.
    let chart = under("stored", json!({"secrets": "2"}), &[web]).await;
    let report = chart.deploy_as_predicted(true).await;
    assert!(findings(&report, "HistoryShort")[0].contains("Helm keeps a Secret"));
    chart
        .settles_at(&chart.deploy_as_predicted(true).await)
        .await;
    chart.deploy_as_predicted(false).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn fifteen_upgrades_succeed_at_the_worst_level_and_history_fills_most_of_it() {
    // In-tree quota keeps a controller's failed create charged until it next counts.
    let (plane, _kubelet) = cluster(&["--resource-quota-sync-period=5s"]).await;
    let versioned = |kind: &str| {
        let mut workload = deployment(&kind.to_lowercase(), 1, "100m");
        workload["kind"] = json!(kind);
        workload["spec"]["template"]["spec"]["containers"][0]["image"] =
            json!("app:{{ .Values.version }}");
        workload
    };
    let migrate = hook(
        "migrate",
        "300m",
        json!({"helm.sh/hook": "pre-install,pre-upgrade"}),
    );
    let objects = [versioned("Deployment"), versioned("StatefulSet"), migrate];
    let chart = Chart::new(&plane, "shop", &template(&objects)).await;

    let names = [
        "cpu",
        "pods",
        "count/pods",
        "secrets",
        "count/jobs.batch",
        "count/replicasets.apps",
        "count/controllerrevisions.apps",
    ];
    let quota = resource_quota("shop/q", Value::from_iter(names.map(|name| (name, "0"))));
    let unsized_quota = file(&plane, "quota.json", &[quota]);
    let rendered = chart.rendered("--set=version=0");
    let arguments = [
        "check",
        "-n",
        "shop",
        &unsized_quota,
        &rendered,
        "-o",
        "quota",
        "--level",
        "worst",
    ];
    let sized = plane.folder().join("sized.yaml");
    std::fs::write(&sized, kquota(&plane.kubeconfig, &arguments).1).unwrap();
    let quota = read_with_kubectl(&sized).remove(0);
    plane.client.enforce(&quota).await;

    for version in 0..=15 {
        let values = format!("--set=version={version}");
        let arguments = [
            "check",
            "--live",
            "-n",
            "shop",
            &chart.rendered(&values),
            "--fail-on",
            "slow",
        ];
        let (code, report) = kquota(&plane.kubeconfig, &arguments);
        assert!(
            code == 0 && !report.contains('!'),
            "version {version}: {report}"
        );
        chart
            .helm(
                "upgrade --install",
                &format!("{values} --wait --timeout=75s"),
            )
            .unwrap();
        // Helm does not wait for the last hook's pod to go, and `check` counts what is there.
        let pods = async || {
            let used = plane.client.used(&quota).await;
            used.amount(&"count/pods".into()).to_string()
        };
        eventually("3".to_owned(), pods).await;
    }
    let history = async || {
        let used = plane.client.used(&quota).await;
        [
            "secrets",
            "count/replicasets.apps",
            "count/controllerrevisions.apps",
        ]
        .map(|name| used.amount(&name.into()).to_string())
    };
    eventually(["10", "11", "11"].map(String::from), history).await;
    let events = plane
        .client
        .text("/api/v1/namespaces/shop/events")
        .await
        .unwrap();
    assert!(!events.contains("exceeded quota"), "{events}");
}
