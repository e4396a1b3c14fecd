//! Suggested quotas, turned to `Deny` unchanged, on a seeded cluster of 40 namespaces with real
//! controllers.

use std::collections::BTreeSet;

use kquota_testkit::objects::{deployment, labelled, object, pod, resource_quota, workload};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, Kubelets, eventually};
use serde_json::{Value, json};

use crate::full_quota::CONTROLLERS;
use crate::nodes::{GPU, add_nodes, node};
use crate::suggest::{autoscaler, cron_job, in_department, viewer};
use crate::{KQUOTA, findings, kquota, kquota_json};

const SEED: u64 = 34;
const DEPARTMENTS: [&str; 4] = ["ads", "data", "retail", "Shared_Services"];
const KINDS: [&str; 3] = ["deployments", "statefulsets", "daemonsets"];

/// What the cluster is made of, and what `suggest` must name.
#[derive(Default)]
struct Seeded {
    objects: Vec<Value>,
    /// Each workload with its autoscaler's maximum.
    autoscaled: Vec<(Value, u32)>,
    remarks: BTreeSet<String>,
    /// The ResourceQuotas that are full, as `namespace/name`.
    full: BTreeSet<String>,
}

impl Seeded {
    fn new(random: &mut fastrand::Rng) -> Self {
        let mut seeded = Self::default();
        for index in 0..40 {
            let name = format!("ns-{index}");
            seeded.add_namespace(&name, index);
            seeded.add_workloads(&name, index, random);
        }
        seeded
    }

    fn add_namespace(&mut self, name: &str, index: usize) {
        let namespace = in_department(name, DEPARTMENTS[index % 4]);
        self.objects.push(match index {
            38 => {
                self.remarks
                    .insert(format!("# Namespace {name} lacks the label team"));
                namespace
            }
            39 => {
                self.remarks
                    .insert(format!("# Namespace {name} lacks the label department"));
                object("v1", "Namespace", name, Value::Null)
            }
            _ => labelled(namespace, "team", &format!("team-{}", index % 3)),
        });
    }

    fn add_workloads(&mut self, name: &str, index: usize, random: &mut fastrand::Rng) {
        let replicas = random.u32(1..4);
        let millicores = 50 * random.u32(1..30);
        let mut web = deployment(&format!("{name}/web"), replicas, &format!("{millicores}m"));
        *requests(&mut web) = json!({"cpu": format!("{millicores}m"), "memory": format!("{}Mi", 96 * random.u32(1..30))});
        let strategies = [
            json!({}),
            json!({"type": "Recreate"}),
            json!({"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}),
        ];
        web["spec"]["strategy"] = random.choice(strategies).unwrap();
        let path = format!("{name}/other");
        let mut other = match index % 10 {
            0 => {
                self.autoscaled.push((web.clone(), replicas + 3));
                autoscaler(&web, replicas + 3)
            }
            1 => workload("StatefulSet", &path, 2, "750m"),
            2 => workload("DaemonSet", &path, 0, "100m"),
            3 => cron_job(&path, "3"),
            4 => {
                *requests(&mut web) = json!({});
                self.remarks.insert(format!("# Deployment/web in namespace {name} has a container without requests.cpu and requests.memory"));
                pod(&path, "100m")
            }
            5 => {
                web["spec"]["strategy"] = json!({});
                self.full.insert(path.clone());
                resource_quota(
                    &path,
                    json!({"requests.cpu": format!("{}m", millicores * replicas)}),
                )
            }
            6 | 7 => resource_quota(
                &path,
                json!({"cpu": "10", "limits.ephemeral-storage": "1Gi"}),
            ),
            _ => deployment(&path, 1, "2"),
        };
        if other["kind"] == "ResourceQuota" {
            self.remarks
                .insert(format!("# ResourceQuota {path} would still bind first"));
        }
        if index % 10 == 8 {
            other["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] =
                json!({GPU: 1});
        }
        self.objects.extend([other, web]);
    }
}

fn requests(workload: &mut Value) -> &mut Value {
    &mut workload["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]
}

/// The workloads that lack a ready pod of their present template, or still have an old one.
async fn unfinished(client: &Client) -> Vec<String> {
    let mut names = Vec::new();
    for kind in KINDS {
        for stored in client.items(&format!("/apis/apps/v1/{kind}")).await {
            let status = &stored["status"];
            let (wanted, counts) = match kind {
                "daemonsets" => (
                    &json!(2),
                    [
                        "currentNumberScheduled",
                        "updatedNumberScheduled",
                        "numberReady",
                    ],
                ),
                _ => (
                    &stored["spec"]["replicas"],
                    ["replicas", "updatedReplicas", "readyReplicas"],
                ),
            };
            let is_seen = status["observedGeneration"] == stored["metadata"]["generation"];
            if !is_seen || counts.iter().any(|count| status[count] != *wanted) {
                names.push(format!(
                    "{kind} {} {}",
                    stored["metadata"]["namespace"], stored["metadata"]["name"]
                ));
            }
        }
    }
    names
}

/// Takes all the CPU and memory that any member can still get.
async fn fill(client: &Client, quota: &Value) {
    let selector = quota["spec"]["namespaceSelector"]["matchLabels"]["department"]
        .as_str()
        .unwrap();
    let namespaces = client
        .items(&format!(
            "/api/v1/namespaces?labelSelector=department={selector}"
        ))
        .await;
    let mut filled = BTreeSet::new();
    for namespace in namespaces.iter().rev() {
        let name = namespace["metadata"]["name"].as_str().unwrap();
        let member = namespace["metadata"]["labels"]["team"]
            .as_str()
            .unwrap_or("(none)");
        let has_own_quota = !client
            .items(&format!("/api/v1/namespaces/{name}/resourcequotas"))
            .await
            .is_empty();
        if has_own_quota || !filled.insert(member) {
            continue;
        }
        let available = async || {
            let stored = client.read(quota).await;
            let mut members = stored["status"]["members"].as_array().unwrap().iter();
            let own = &members.find(|it| it["name"] == member).unwrap()["available"];
            json!({"cpu": own["requests.cpu"], "memory": own["requests.memory"]})
        };
        // The status may not have the last scale-up yet.
        eventually(true, async || {
            let mut filler = pod(&format!("{name}/filler"), "0");
            filler["spec"]["containers"][0]["resources"]["requests"] = available().await;
            client.try_create(&filler).await.is_ok()
        })
        .await;
        eventually(json!({"cpu": "0", "memory": "0"}), available).await;
    }
    let stored = client.read(quota).await;
    for name in ["requests.cpu", "requests.memory"] {
        assert_eq!(
            stored["status"]["used"][name], stored["status"]["hard"][name],
            "{stored}"
        );
    }
}

fn check_as_deny(plane: &ControlPlane, manifests: &str) -> (i32, Value) {
    let path = plane.folder().join("deny.yaml");
    std::fs::write(&path, manifests).unwrap();
    kquota_json(
        &plane.kubeconfig,
        &[
            "check",
            "--live",
            "--fail-on=stuck,slow,autoscaled",
            path.to_str().unwrap(),
        ],
    )
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn suggested_quotas_pass_the_check_as_deny_and_let_every_workload_scale_and_restart() {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers(CONTROLLERS);
    let client = &plane.client;
    let (_scheduler, _kubelets) = (plane.scheduler(), Kubelets::start(client));
    add_nodes(
        client,
        &["n0", "n1"].map(|name| node(name, json!({}), json!([]))),
    )
    .await;
    let seeded = Seeded::new(&mut fastrand::Rng::with_seed(SEED));
    client.create(seeded.objects).await;
    eventually(Vec::new(), async || unfinished(client).await).await;

    // The cluster has nothing of kquota yet. No spare is the hardest case.
    let arguments = [
        "suggest",
        "--by=department",
        "--shares-by=team",
        "--spare=0",
    ];
    let (code, suggested) = kquota(&viewer(&plane).await, &arguments);
    assert_eq!(code, 0, "{suggested}");
    for remark in &seeded.remarks {
        assert!(suggested.contains(remark), "{remark}\n{suggested}");
    }
    let too_small = suggested
        .lines()
        .filter(|line| line.contains("it is too small"));
    let too_small =
        BTreeSet::from_iter(too_small.map(|line| line.split(' ').nth(2).unwrap().to_owned()));
    assert_eq!(too_small, seeded.full);

    let deny = suggested.replace("enforcement: Audit", "enforcement: Deny");
    let (code, report) = check_as_deny(&plane, &deny);
    assert_eq!(code, 0, "{}", report["findings"]);
    let without_defaults = Vec::from_iter(
        deny.split("---\n")
            .filter(|it| !it.contains("kind: LimitRange")),
    );
    let (code, report) = check_as_deny(&plane, &without_defaults.join("---\n"));
    assert!(code == 1 && !findings(&report, "PodsRefused").is_empty());

    let fleet = Fleet::start_with(KQUOTA, &plane, 2, &["--wake-workloads"]).await;
    plane.apply(&deny);
    let quotas = client
        .items("/apis/kquota.dev/v1alpha1/clusterquotas")
        .await;
    assert_eq!(quotas.len(), DEPARTMENTS.len());
    for quota in &quotas {
        client.wait_until_ready(quota).await;
    }
    for path in &seeded.full {
        client
            .delete(&resource_quota(path, Value::Null))
            .await
            .unwrap();
    }

    let tenant = plane.tenant("tenant").await;
    for (workload, most) in &seeded.autoscaled {
        tenant
            .patch(workload, "", json!({"spec": {"replicas": most}}))
            .await
            .unwrap();
    }
    eventually(Vec::new(), async || unfinished(client).await).await;
    for quota in &quotas {
        fill(client, quota).await;
    }

    // Every quota is now full, so only the surge lets a rollout through.
    let violations_before = violations(&fleet, &quotas).await;
    let before = pods_of_workloads(client).await;
    for index in 0..40 {
        plane.kubectl(&format!(
            "rollout restart {} -n ns-{index}",
            KINDS.join(",")
        ));
    }
    eventually(Vec::new(), async || unfinished(client).await).await;
    eventually((before.len(), 0), async || {
        let now = pods_of_workloads(client).await;
        (now.len(), now.intersection(&before).count())
    })
    .await;
    assert_eq!(refusals_by_suggested_quotas(client).await, [""; 0]);
    assert_eq!(violations(&fleet, &quotas).await, violations_before);
}

/// As the controllers report them. A controller that comes near a ResourceQuota's limit may have to try
/// again, which is why `suggest` names those.
async fn refusals_by_suggested_quotas(client: &Client) -> Vec<String> {
    let failures = "/api/v1/events?fieldSelector=reason=FailedCreate";
    let events = client.items(failures).await;
    let messages = events.iter().map(|event| event["message"].to_string());
    messages
        .filter(|it| it.contains("kquota.dev") && !it.contains("exceeded quota: other,"))
        .collect()
}

/// The requests that did not fit, by quota and replica. Unlike Events, these are counted at once.
async fn violations(fleet: &Fleet, quotas: &[Value]) -> Vec<f64> {
    let mut counts = Vec::new();
    for quota in quotas {
        let name = &quota["metadata"]["name"];
        let series = format!(
            r#"kquota_quota_violations_total{{kind="ClusterQuota",quota_namespace="",quota={name},enforcement="Deny"}}"#
        );
        for replica in &fleet.replicas {
            counts.push(replica.metric(&series).await.unwrap());
        }
    }
    counts
}

async fn pods_of_workloads(client: &Client) -> BTreeSet<String> {
    let pods = client.items("/api/v1/pods?labelSelector=app").await;
    pods.iter()
        .map(|pod| pod["metadata"]["uid"].to_string())
        .collect()
}
