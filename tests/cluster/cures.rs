//! Each cure that is printed for a rollout is followed to the letter, on real controllers.

use kquota_evaluators::Quantity;
use kquota_testkit::objects::{cluster_quota, namespace, object, pod, resource_quota};
use kquota_testkit::{Client, amounts, eventually, webhook};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use crate::warned::{Warned, apply, dry_run, has_its_pods, with_new_image, workload};
use crate::{file, findings, kquota_json};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cure {
    /// `raise ...`, from `check`.
    Raise,
    /// `raise ...`, from the warning.
    RaiseAsWarned,
    /// `set spec.surge ...`, on which both must agree.
    Surge,
    /// `or set ...`, on which both must agree.
    Set,
}

struct Case {
    /// Of its namespace.
    name: &'static str,
    quota: Value,
    /// Where the limits to raise stand in the quota.
    limits: &'static str,
    workload: Value,
    cure: Cure,
}

impl Case {
    /// A Deployment of three pods of 100m fills its ResourceQuota.
    fn new(name: &'static str, cure: Cure) -> Self {
        Self {
            name,
            quota: resource_quota(&format!("{name}/team"), json!({"requests.cpu": "300m"})),
            limits: "/spec/hard",
            workload: workload("Deployment", &format!("{name}/web"), 3, "100m"),
            cure,
        }
    }

    fn limiting(mut self, hard: Value) -> Self {
        self.quota["spec"]["hard"] = hard;
        self
    }

    /// Its rollout is slow, and not stuck.
    fn allowing_one_unavailable(mut self) -> Self {
        self.workload["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1}});
        self
    }

    fn under_a_cap(mut self) -> Self {
        self.quota = cluster_quota(self.name, json!({"requests.cpu": "9"}));
        self.quota["spec"]["shares"] = json!({"default": {"hard": {"requests.cpu": "300m"}}});
        self.limits = "/spec/shares/default/hard";
        self
    }

    /// The cluster has three nodes.
    fn of_a_daemon_set(mut self) -> Self {
        self.workload = workload("DaemonSet", &format!("{}/web", self.name), 3, "100m");
        let surging = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
        self.workload["spec"]["updateStrategy"] = surging;
        self
    }

    async fn follow(mut self, cluster: &Warned) {
        let client = &cluster.plane.client;
        client.create([namespace(self.name, self.name)]).await;
        apply(client, &self.workload).await;
        self.wait_for_pods(client).await;
        client.enforce(&self.quota).await;

        let mut next = with_new_image(&self.workload);
        let checked = self.advice_of_check(cluster, &next);
        let warned = dry_run(client, &next).await.concat();
        match self.cure {
            Cure::Raise => self.raise(client, &checked).await,
            Cure::RaiseAsWarned => self.raise(client, &warned).await,
            Cure::Surge => {
                assert_eq!(surge(&checked), surge(&warned));
                let patch = json!({"spec": {"surge": surge(&checked)}});
                client.patch(&self.quota, "", patch).await.unwrap();
                client.wait_until_ready(&self.quota).await;
            }
            Cure::Set => {
                assert_eq!(settings(&checked), settings(&warned));
                let field = match next["kind"].as_str() {
                    Some("DaemonSet") => "updateStrategy",
                    _ => "strategy",
                };
                next["spec"][field] = json!({"rollingUpdate": settings(&checked)});
            }
        }
        assert_eq!(self.advice_of_check(cluster, &next), "", "{}", self.name);

        let refused_before = refused_pods(client).await;
        apply(client, &next).await;
        self.wait_for_pods(client).await;
        assert_eq!(refused_pods(client).await, refused_before, "{}", self.name);
    }

    async fn wait_for_pods(&self, client: &Client) {
        eventually(true, async || {
            has_its_pods(&client.read(&self.workload).await)
        })
        .await;
    }

    fn advice_of_check(&self, cluster: &Warned, next: &Value) -> String {
        let path = file(&cluster.plane, self.name, std::slice::from_ref(next));
        let arguments = ["check", "--live", &path];
        let (_, report) = block_in_place(|| kquota_json(&cluster.plane.kubeconfig, &arguments));
        let of_rollout =
            ["Short", "RolloutStuck", "RolloutSlow"].map(|reason| findings(&report, reason));
        of_rollout.concat().into_iter().next().unwrap_or_default()
    }

    /// Each case is short of one resource, and the advice ends with the amount for that.
    async fn raise(&mut self, client: &Client, advice: &str) {
        let raise = advice
            .split(", or set ")
            .next()
            .unwrap()
            .split(" (largest")
            .next()
            .unwrap();
        let amount = raise.rsplit([' ', '=']).next().unwrap();
        let limits = self
            .quota
            .pointer_mut(self.limits)
            .unwrap()
            .as_object_mut()
            .unwrap();
        let (resource, limit) = limits.iter_mut().next().unwrap();
        assert!(advice.contains(resource), "{}: {advice}", self.name);
        *limit = json!(amount);

        client
            .patch(&self.quota, "", json!({"spec": self.quota["spec"]}))
            .await
            .unwrap();
        if self.quota["kind"] == "ClusterQuota" {
            return client.wait_until_ready(&self.quota).await;
        }
        let in_force = async || amounts(&client.read(&self.quota).await["status"]["hard"]);
        eventually(amounts(&self.quota["spec"]["hard"]), in_force).await;
    }
}

/// By the API server's own count.
async fn refused_pods(client: &Client) -> u64 {
    let labels = [
        r#"resource="pods""#,
        r#"verb="POST""#,
        r#"code="403""#,
        r#"dry_run="""#,
    ];
    client.metric("apiserver_request_total", &labels).await as u64
}

/// A controller asks for a new pod as soon as it has told an old one to go, and a quota refuses
/// that until it has seen the old one gone. No limit that we could advise prevents that, short of
/// room for every pod twice. So each new pod waits here until the old one has left the quota.
async fn wait_for_stopping_pods(client: Client, namespace: String) {
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    let sets = format!("/apis/apps/v1/namespaces/{namespace}/replicasets");
    let too_large = pod(&format!("{namespace}/probe"), "99");
    loop {
        let sets = client.items(&sets).await;
        let stored = client.items(&pods).await;
        let has_too_many = |set: &Value| {
            let is_own = |pod: &&Value| {
                pod["metadata"]["ownerReferences"][0]["uid"] == set["metadata"]["uid"]
            };
            stored.iter().filter(is_own).count() as u64 > set["spec"]["replicas"].as_u64().unwrap()
        };
        // A refusal shows the usage as admission sees it, which can lag behind the quota's status.
        let answer = client
            .send("POST", &format!("{pods}?dryRun=All"), &too_large)
            .await;
        let used = answer.err().and_then(|refused| {
            let (_, rest) = refused.message.split_once("used: requests.cpu=")?;
            let used: Quantity = rest.split(',').next()?.parse().ok()?;
            // Room that is kept for the new pod counts as used in the refusal of another.
            let kept = rest.strip_suffix(" is kept for pods that are being replaced");
            let kept = kept.and_then(|text| text.rsplit('=').next()?.parse().ok());
            Some(used - kept.unwrap_or_default())
        });
        let of_stored = "100m"
            .parse::<Quantity>()
            .unwrap()
            .times(stored.len() as u64);
        if !sets.iter().any(has_too_many) && used.is_none_or(|used| used <= of_stored) {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
}

/// The amount in the first cure, which must be a surge.
fn surge(advice: &str) -> Value {
    let (_, cures) = advice.split_once("; set ").unwrap();
    let (first, _) = cures.split_once(", or ").unwrap();
    assert!(first.contains("spec.surge"), "{advice}");
    let (resource, amount) = first.rsplit(' ').next().unwrap().split_once('=').unwrap();
    json!({resource: amount})
}

/// The fields in `or set a: 1 and b: 2`.
fn settings(advice: &str) -> Value {
    let (_, settings) = advice.split_once(", or set ").unwrap();
    let fields = settings
        .split(" and ")
        .map(|field| field.split_once(": ").unwrap());
    fields
        .map(|(name, value)| (name, value.parse::<u32>().unwrap()))
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_rollout_finishes_once_its_cure_is_followed() {
    let cluster = Warned::start().await;
    let nodes = ["a", "b", "c"].map(|name| object("v1", "Node", name, Value::Null));
    cluster.plane.client.create(nodes).await;
    cluster
        .plane
        .kubectl("taint nodes --all node.kubernetes.io/not-ready-");
    let client = cluster.plane.client.clone();
    let wait = move |namespace| wait_for_stopping_pods(client.clone(), namespace);
    let _holder = webhook::hold(&cluster.plane, "web", wait).await;
    let cases = [
        Case::new("stuck", Cure::Raise),
        Case::new("warned", Cure::RaiseAsWarned),
        Case::new("slow", Cure::Raise).allowing_one_unavailable(),
        Case::new("revision", Cure::Raise).limiting(json!({"count/replicasets.apps": "1"})),
        Case::new("cap", Cure::Raise).under_a_cap(),
        Case::new("warned-cap", Cure::RaiseAsWarned).under_a_cap(),
        Case::new("daemon", Cure::Raise).of_a_daemon_set(),
        Case::new("surge", Cure::Surge).under_a_cap(),
        Case::new("surge-daemon", Cure::Surge)
            .under_a_cap()
            .of_a_daemon_set(),
        Case::new("set", Cure::Set),
        Case::new("set-cap", Cure::Set).under_a_cap(),
        Case::new("set-daemon", Cure::Set).of_a_daemon_set(),
    ];
    for case in cases {
        case.follow(&cluster).await;
    }
}
