//! Node pools through a pod's life and a node's, with the shipped rights.

use kquota_testkit::objects::{namespace, object};
use kquota_testkit::{Client, ControlPlane, Fleet, eventually};
use serde_json::{Value, json};

use crate::install::installed;
use crate::nodes::{
    GPUS, add_nodes, gpu_pod, gpu_spec, h100_quota, node, pinned_to, preferring, tolerating,
    two_of_each_model,
};
use crate::shares::squad;
use crate::tenants::{read_view, tenant};
use crate::{KQUOTA, assert_refused, file, kquota, kquota_json, wait_for_ready};

const FULL: &str = "exceeded quota: h100, requested: requests.nvidia.com/gpu=1, \
    used: requests.nvidia.com/gpu=2, limited: requests.nvidia.com/gpu=2";
const ADVICE: &str = "the pod could land both in this node pool and outside it: nodeSelector \
    {model: \"h100\"} would pin it there, and one with another value of model would rule the pool out";

/// Two nodes of each model, and two H100s for the namespace `shop`.
async fn with_pool() -> (ControlPlane, Fleet, Value) {
    let (plane, fleet) = installed(KQUOTA, 1, &[]).await;
    add_nodes(&plane.client, &two_of_each_model()).await;
    plane.client.create([squad("shop", "h100", "sales")]).await;
    let quota = h100_quota(2);
    plane.client.enforce(&quota).await;
    (plane, fleet, quota)
}

/// Waits for so many nodes, so many GPUs on them, and so many that may land there.
async fn wait_for_pool(client: &Client, quota: &Value, [nodes, bound, may_land]: [u32; 3]) {
    let gpus = |count: u32| json!({GPUS: count.to_string()});
    let want = json!({"nodeCount": nodes, "bound": gpus(bound), "mayLand": gpus(may_land)});
    eventually(want, async || {
        client.read(quota).await["status"]["nodePool"].clone()
    })
    .await;
}

/// Adds a toleration of the pool's taint to a stored pod.
pub(crate) async fn tolerate(client: &Client, pod: &Value) -> Result<(), kquota_testkit::Refused> {
    let mut tolerations = client.read(pod).await["spec"]["tolerations"].take();
    let added = tolerating()["tolerations"][0].take();
    tolerations.as_array_mut().unwrap().push(added);
    client
        .patch(pod, "", json!({"spec": {"tolerations": tolerations}}))
        .await
}

fn daemon_set(name: &str) -> Value {
    daemon_set_with(name, tolerating())
}

fn daemon_set_with(name: &str, fields: Value) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": gpu_spec(fields)});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    object("apps/v1", "DaemonSet", &format!("shop/{name}"), spec)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_pool_refuses_every_way_in_says_how_to_stay_out_and_check_agrees() {
    let (plane, _fleet, quota) = with_pool().await;
    let client = &plane.client;
    let mut gated = tolerating();
    gated["schedulingGates"] = json!([{"name": "example.com/queue"}]);
    let gated = gpu_pod("shop/gated", gated);
    let untolerating = gpu_pod("shop/untolerating", json!({}));
    let first = gpu_pod("shop/first", json!({"nodeName": "h100-0"}));
    client
        .create([first, gated.clone(), untolerating.clone()])
        .await;
    wait_for_pool(client, &quota, [2, 1, 1]).await;

    let with_advice = format!("{FULL}; {ADVICE}");
    assert_refused(tolerate(client, &untolerating).await, &with_advice);
    let check_update = |path, fields| {
        let input = file(&plane, "update.json", &[gpu_pod(path, fields)]);
        let (_, mut report) = kquota_json(&plane.kubeconfig, &["check", "--live", &input]);
        report["objects"][0]["message"].take()
    };
    assert_eq!(
        check_update("shop/untolerating", tolerating()),
        format!("pods \"untolerating\" is forbidden: {with_advice}")
    );
    assert_eq!(check_update("shop/gated", pinned_to("h100")), Value::Null);
    let cases = [
        (pinned_to("h100"), Some(FULL)),
        (tolerating(), Some(&with_advice)),
        (json!({"nodeName": "h100-1"}), Some(FULL)),
        (json!({"nodeName": "not-here-yet"}), Some(FULL)),
        (json!({"nodeName": "a100-0"}), None),
        (pinned_to("a100"), None),
        (json!({}), None),
    ];
    for (index, (fields, why)) in cases.into_iter().enumerate() {
        let pod = gpu_pod(&format!("shop/p{index}"), fields);
        let want = why.map(|why| format!("pods \"p{index}\" is forbidden: {why}"));
        let input = file(&plane, "pod.json", std::slice::from_ref(&pod));
        let (_, report) = kquota_json(&plane.kubeconfig, &["check", "--live", &input]);
        assert_eq!(report["objects"][0]["message"], json!(want), "{pod}");
        let refused = client.try_create(&pod).await.err();
        assert_eq!(refused.map(|it| it.by_kquota().1.to_owned()), want, "{pod}");
    }

    let (_, table) = kquota(&plane.kubeconfig, &["status", "h100"]);
    let rows = Vec::from_iter(
        table
            .lines()
            .map(|line| Vec::from_iter(line.split_whitespace()).join(" ")),
    );
    assert!(
        rows[1].starts_with("RESOURCE USED BOUND MAY LAND RESERVED HARD"),
        "{table}"
    );
    assert!(
        rows[2].starts_with("requests.nvidia.com/gpu 2 1 1 "),
        "{table}"
    );
    assert_eq!(rows[3], "for the node pool model=h100, which has 2 nodes");
    let workloads = Vec::from_iter(rows.iter().filter(|row| row.starts_with("Pod ")));
    assert_eq!(workloads, ["Pod shop/first 1", "Pod shop/gated 1"]);

    // A queue narrows a gated pod, and so makes room for the toleration.
    let narrowed = json!({"spec": {"nodeSelector": {"model": "a100"}, "schedulingGates": null}});
    client.patch(&gated, "", narrowed).await.unwrap();
    wait_for_pool(client, &quota, [2, 1, 0]).await;
    assert_eq!(check_update("shop/untolerating", tolerating()), Value::Null);
    tolerate(client, &untolerating).await.unwrap();
    wait_for_pool(client, &quota, [2, 1, 1]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_daemon_set_is_charged_for_the_pools_nodes_alone_and_is_never_unpinned() {
    let (plane, _fleet, quota) = with_pool().await;
    let client = &plane.client;
    let _controllers = plane.controller_manager("daemonset");
    let strict = json!({"spec": {"nodePool": {"unpinned": "Deny"}, "hard": {GPUS: 3}}});
    client.patch(&quota, "", strict).await.unwrap();
    wait_for_ready(client, &quota, "True/Counted").await;
    assert_refused(
        client.try_create(&gpu_pod("shop/p", tolerating())).await,
        &format!("failed quota: h100: must specify nodeSelector for: {GPUS}; {ADVICE}"),
    );

    let admitted = |name| {
        let input = file(&plane, "agent.json", &[daemon_set(name)]);
        let (code, report) = kquota_json(&plane.kubeconfig, &["check", "--live", &input]);
        (code, report["objects"][0]["pods"].clone())
    };
    let stored = async || client.items("/api/v1/namespaces/shop/pods").await.len();
    assert_eq!(admitted("first"), (0, json!({"wanted": 4, "admitted": 4})));
    client.create([daemon_set("first")]).await;
    eventually(4, stored).await;
    wait_for_pool(client, &quota, [2, 0, 2]).await;
    assert_eq!(admitted("first"), (0, json!({"wanted": 4, "admitted": 4})));

    assert_eq!(admitted("second"), (1, json!({"wanted": 4, "admitted": 3})));
    client.create([daemon_set("second")]).await;
    let _scheduler = plane.scheduler();
    wait_for_pool(client, &quota, [2, 3, 0]).await;
    eventually(7, stored).await;
    assert_eq!(admitted("second"), (1, json!({"wanted": 4, "admitted": 3})));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_live_check_puts_a_changed_daemon_set_on_the_nodes_that_its_controller_will() {
    let (plane, _fleet, quota) = with_pool().await;
    let client = &plane.client;
    let _controllers = plane.controller_manager("daemonset");
    let _scheduler = plane.scheduler();
    let reserved = json!([{"key": "reserved", "effect": "NoSchedule"}]);
    add_nodes(client, &[node("reserved", json!({}), reserved)]).await;
    let lowered = json!({"spec": {"hard": {GPUS: 1}}});
    client.patch(&quota, "", lowered).await.unwrap();
    wait_for_ready(client, &quota, "True/Counted").await;
    let stored = async || client.items("/api/v1/namespaces/shop/pods").await.len();
    let first = daemon_set_with("agent", json!({}));
    client.create([first.clone()]).await;
    eventually(2, stored).await;

    let cases = [
        (json!({"hostname": "changed"}), 2, 2),
        (json!({"tolerations": [{"key": "reserved"}]}), 3, 3),
        (json!({"tolerations": [{"operator": "Exists"}]}), 5, 4),
    ];
    for (fields, wanted, admitted) in cases {
        let changed = daemon_set_with("agent", fields);
        let input = file(&plane, "agent.json", std::slice::from_ref(&changed));
        let (_, report) = kquota_json(&plane.kubeconfig, &["check", "--live", &input]);
        let want = json!({"wanted": wanted, "admitted": admitted});
        assert_eq!(report["objects"][0]["pods"], want, "{changed}");

        let spec = json!({"spec": changed["spec"]});
        client.patch(&first, "", spec).await.unwrap();
        eventually((json!(wanted), admitted), async || {
            let mut status = client.read(&first).await["status"].take();
            (status["desiredNumberScheduled"].take(), stored().await)
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_relabelled_node_brings_its_pods_and_a_deleted_one_raises_no_charge_even_after_a_restart()
{
    let (plane, mut fleet, quota) = with_pool().await;
    let client = &plane.client;
    let _scheduler = plane.scheduler();
    let pods = [
        ("outside", preferring("a100")),
        ("inside", pinned_to("h100")),
    ];
    client
        .create(pods.map(|(name, fields)| gpu_pod(&format!("shop/{name}"), fields)))
        .await;
    wait_for_pool(client, &quota, [2, 1, 0]).await;

    let nodes = two_of_each_model();
    for (model, want) in [("h100", [4, 2, 0]), ("a100", [2, 1, 0])] {
        for node in &nodes[2..] {
            let labels = json!({"metadata": {"labels": {"model": model}}});
            client.patch(node, "", labels).await.unwrap();
        }
        wait_for_pool(client, &quota, want).await;
    }
    for node in nodes.iter().rev() {
        client.delete(node).await.unwrap();
    }
    wait_for_pool(client, &quota, [0, 1, 0]).await;

    // A replica that never saw those nodes.
    let mut earlier = fleet.take();
    earlier.process.terminate();
    earlier.process.exit_status().await;
    fleet.add(&plane.kquota_kubeconfig().await).await;
    let early = gpu_pod("shop/early", pinned_to("h100"));
    eventually(true, async || client.try_create(&early).await.is_ok()).await;
    wait_for_pool(client, &quota, [0, 1, 1]).await;
    add_nodes(client, &[node("new", json!({"model": "h100"}), json!([]))]).await;
    wait_for_pool(client, &quota, [1, 2, 0]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn nodes_are_watched_only_for_a_pool_and_without_them_only_that_pool_refuses() {
    let (plane, fleet, quota) = with_pool().await;
    let client = &plane.client;
    let node_watches = async || {
        let metrics = client.text("/metrics").await.unwrap();
        let mut series = metrics
            .lines()
            .filter(|line| line.starts_with("apiserver_longrunning_requests"));
        let watches = series
            .find(|line| line.contains(r#"resource="nodes""#))
            .unwrap();
        watches.rsplit(' ').next().unwrap().parse::<u32>().unwrap()
    };
    let synced = r#"kquota_watch_state{kind="nodes",state="Synced"}"#;
    assert_eq!(fleet.replicas[0].metric(synced).await, Some(1.0));
    // One is the API server's own.
    eventually(2, node_watches).await;
    client.delete(&quota).await.unwrap();
    eventually(1, node_watches).await;
    assert_eq!(fleet.replicas[0].metric(synced).await, None);

    client.enforce(&quota).await;
    let without_nodes =
        r#"[{"op":"replace","path":"/rules/2/resources","value":["namespaces","resourcequotas"]}]"#;
    plane.kubectl(&format!(
        "patch clusterrole kquota --type=json -p {without_nodes}"
    ));
    wait_for_ready(client, &quota, "False/Forbidden").await;
    assert!(client.used(&quota).await.is_empty());
    let pinned = gpu_pod("shop/pinned", pinned_to("h100"));
    assert_refused(
        client.try_create(&pinned).await,
        &format!("status unknown for quota: h100, resources: {GPUS}: nodes is forbidden"),
    );
    client
        .create([gpu_pod("shop/elsewhere", pinned_to("a100"))])
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_pool_combines_with_shares_and_scopes_and_a_tenant_sees_and_checks_it() {
    let (plane, _fleet, quota) = with_pool().await;
    let client = &plane.client;
    let _scheduler = plane.scheduler();
    client.create([namespace("lab", "h100")]).await;
    let shares = json!({"by": "squad", "members": {"sales": {"floor": {GPUS: 1}}}});
    let spec = json!({"shares": shares, "scopes": ["NotTerminating"]});
    client
        .patch(&quota, "", json!({"spec": spec}))
        .await
        .unwrap();
    wait_for_ready(client, &quota, "True/Counted").await;

    let mut with_deadline = pinned_to("h100");
    with_deadline["activeDeadlineSeconds"] = json!(600);
    let pods = [
        ("lab/long", pinned_to("h100")),
        ("lab/short", with_deadline),
        ("shop/elsewhere", preferring("a100")),
    ];
    client
        .create(pods.map(|(path, fields)| gpu_pod(path, fields)))
        .await;
    wait_for_pool(client, &quota, [2, 1, 0]).await;
    let refused = client
        .try_create(&gpu_pod("lab/more", tolerating()))
        .await
        .unwrap_err();
    let ending = format!("; {GPUS}=1 is kept for other members' floors; {ADVICE}");
    assert!(refused.message.ends_with(&ending), "{refused:?}");

    let pool = json!({"nodeCount": 2, "bound": {GPUS: "1"}, "mayLand": {GPUS: "0"}});
    eventually((pool, json!({GPUS: "1"})), async || {
        let status = &read_view(client, "shop/h100").await["status"];
        (status["nodePool"].clone(), status["available"].clone())
    })
    .await;
    let viewer = tenant(&plane, "view").await;
    eventually(json!({GPUS: "1"}), async || {
        let (_, text) = kquota(&viewer, &["status", "-o", "json"]);
        let view: Value = serde_json::from_str(&text).unwrap_or_default();
        view["quotas"][0]["nodePool"]["bound"].clone()
    })
    .await;
    let verdict = |models: [&str; 2]| {
        let pods = [0, 1].map(|index| gpu_pod(&format!("shop/p{index}"), pinned_to(models[index])));
        kquota(
            &viewer,
            &["check", "--live", &file(&plane, "pods.json", &pods)],
        )
        .0
    };
    assert_eq!(
        [verdict(["h100", "a100"]), verdict(["h100", "h100"])],
        [0, 1]
    );
}
