//! Who may call the webhook, and who may read the metrics.

use std::time::{Duration, Instant};

use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{Client, ControlPlane, InTree, Metrics, Replica, eventually};
use serde_json::{Value, json};

use crate::caller::{Caller, exchange, head, review_of};
use crate::install::deployed;
use crate::{KQUOTA, events, holds, wait_for_used};

/// A pod on a node, which has not reported its addresses yet.
pub(crate) fn scheduled(path: &str) -> Value {
    let mut pod = pod(path, "1");
    pod["spec"]["nodeName"] = json!("node");
    pod
}

pub(crate) fn on_host_network(mut pod: Value) -> Value {
    pod["spec"]["hostNetwork"] = json!(true);
    pod
}

/// Creates a pod, and plays its kubelet.
pub(crate) async fn run_at(client: &Client, pod: Value, addresses: &[&str]) {
    client.create([pod.clone()]).await;
    report_addresses(client, &pod, addresses).await;
}

async fn report_addresses(client: &Client, pod: &Value, addresses: &[&str]) {
    let all = Vec::from_iter(addresses.iter().map(|address| json!({"ip": address})));
    let status = json!({"status": {"phase": "Running", "podIP": addresses[0], "podIPs": all}});
    client.patch(pod, "/status", status).await.unwrap();
}

pub(crate) async fn is_served(caller: &Caller) -> bool {
    caller.post("{}").await.0 == 400
}

/// Neither a review that would reserve room in the namespace `a`, nor one whose warning would give
/// the usage of every namespace, gets an answer.
pub(crate) async fn assert_closed_to(tenant: &Caller) {
    eventually(false, async || is_served(tenant).await).await;
    let mut everything = cluster_quota("everything", json!({"pods": "0"}));
    everything["spec"]["namespaceSelector"] = json!({});
    let mut census = review_of(&everything);
    census["request"]["resource"] =
        json!({"group": "kquota.dev", "version": "v1alpha1", "resource": "clusterquotas"});
    let reservation = review_of(&pod("a/made-up", "1"));
    for (path, review) in [("/validate", reservation), ("/validate/warn", census)] {
        let review = review.to_string();
        let head = head("application/json", review.len()).replace("/validate", path);
        let (code, answer) = tenant.send((head + &review).as_bytes()).await;
        assert_eq!(code, 0, "{path}: {answer}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn promise_12_the_webhook_is_closed_to_tenants_pods_and_open_to_the_api_server() {
    let plane = ControlPlane::start(InTree::On).await;
    let client = &plane.client;
    client
        .create([namespace("a", "team"), namespace("b", "")])
        .await;
    // One runs before the replica starts, and none is under a quota.
    run_at(client, scheduled("b/early"), &["127.0.0.9"]).await;
    let replica = Replica::start(KQUOTA, &plane, &["--warn-workloads"]).await;
    let node = Caller::new(client, replica.port).await;
    assert!(!is_served(&node.at("127.0.0.9")).await);

    let quota = cluster_quota("team", json!({"pods": "1"}));
    client.enforce(&quota).await;
    run_at(client, scheduled("b/dual"), &["fd00::1", "127.0.0.10"]).await;
    for address in ["127.0.0.9", "127.0.0.10"] {
        assert_closed_to(&node.at(address)).await;
    }
    assert_eq!(holds(client).await, 0);
    client.create([pod("a/real", "1")]).await;
    assert_eq!(events(client, "Refused").await, [""; 0]);
    let refused = replica.metric("kquota_webhook_tenant_connections_total");
    assert!(refused.await >= Some(7.0));

    // A konnectivity agent, and a node, have addresses that a lost pod may still seem to have.
    run_at(client, scheduled("kube-system/agent"), &["127.0.0.9"]).await;
    run_at(
        client,
        on_host_network(scheduled("b/daemon")),
        &["127.0.0.10"],
    )
    .await;
    for address in ["127.0.0.9", "127.0.0.10", "127.0.0.11"] {
        eventually(true, async || is_served(&node.at(address)).await).await;
    }

    // The address of a pod that has finished is free for others.
    let job = scheduled("b/job");
    run_at(client, job.clone(), &["127.0.0.12"]).await;
    assert_closed_to(&node.at("127.0.0.12")).await;
    let finished = json!({"status": {"phase": "Succeeded"}});
    client.patch(&job, "/status", finished).await.unwrap();
    eventually(true, async || is_served(&node.at("127.0.0.12")).await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_12_a_pod_that_calls_before_its_address_is_stored_waits_and_is_then_cut_off() {
    let (_plane, replica, client) = crate::served().await;
    let quota = cluster_quota("team", json!({"pods": "9"}));
    let starting = scheduled("a/starting");
    client
        .create([namespace("a", "team"), starting.clone()])
        .await;
    client.create([quota.clone()]).await;
    wait_for_used(&client, &quota, "pods=1").await;

    let tenant = Caller::new(&client, replica.port).await.at("127.0.0.9");
    let began = Instant::now();
    let early = tenant.connect().await.unwrap();
    assert!(began.elapsed() >= Duration::from_secs(1));

    report_addresses(&client, &starting, &["127.0.0.9"]).await;
    eventually(false, async || is_served(&tenant).await).await;
    let request = head("application/json", 2) + "{}";
    assert!(exchange(early, request.as_bytes()).await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_12_the_metrics_need_tls_and_a_token_with_the_right_and_the_probes_need_neither() {
    let plane = ControlPlane::start(InTree::On).await;
    let client = &plane.client;
    plane.kubectl("apply --server-side -k manifests");
    let mut fleet = deployed(&plane, KQUOTA.as_ref(), 0, &[]).await;
    fleet.metrics = Metrics::WithToken;
    fleet.add(&plane.kquota_kubeconfig().await).await;
    let replica = &fleet.replicas[0];
    client
        .enforce(&cluster_quota("team", json!({"pods": "1"})))
        .await;
    plane.account("scraper", &["kquota-metrics-reader"]).await;
    plane.tenant("tenant").await;
    let scraper = plane.token_of("default", "scraper").await;
    let tenant = plane.token_of("default", "tenant").await;

    let get = |path: &str, token: &str| {
        format!("GET {path} HTTP/1.1\r\nhost: kquota\r\nauthorization: Bearer {token}\r\n\r\n")
    };
    let over_tls = Caller::new(client, replica.ops_port).await;
    for (path, token, want, words) in [
        ("/metrics", scraper.as_str(), 200, r#"quota="team""#),
        ("/metrics", &tenant, 403, "kquota-metrics-reader"),
        ("/metrics", "made-up", 401, "--insecure-metrics"),
        ("/metrics", "", 401, "--insecure-metrics"),
        ("/readyz", "", 200, "ok"),
    ] {
        let (code, body) = over_tls.send(get(path, token).as_bytes()).await;
        assert!(
            code == want && body.contains(words),
            "{want}: {code} {body}"
        );
    }
    for request in [get("/metrics", &scraper), get("/metrics", "")] {
        let answer = replica.ops_reply(&request).await;
        assert!(answer.starts_with("HTTP/1.1 401"), "{answer}");
    }
    assert_eq!(replica.ops("/healthz").await, "ok\n");

    // A tenant's many connections push out only its own.
    let waiting = over_tls.connect().await.unwrap();
    let mut crowd = Vec::new();
    for _ in 0..260 {
        crowd.push(over_tls.at("127.0.0.9").connect().await.unwrap());
    }
    let (head, _) = exchange(waiting, get("/metrics", &scraper).as_bytes())
        .await
        .unwrap();
    assert!(head.starts_with("HTTP/1.1 200"), "{head}");

    // The metrics are needed most while the API server is down.
    plane.api_server().pause();
    let known = over_tls.send(get("/metrics", &scraper).as_bytes()).await;
    let stranger = over_tls.send(get("/metrics", &tenant).as_bytes()).await;
    assert_eq!((known.0, stranger.0), (200, 503));
}
