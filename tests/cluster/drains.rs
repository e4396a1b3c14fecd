//! Drains and lost nodes in a full quota that has no surge.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kquota_testkit::eventually;
use kquota_testkit::objects::{deployment, object, pod, workload};
use serde_json::{Value, json};

use crate::assert_refused;
use crate::full_quota::FullQuota;

/// Eleven pods, of which each workload has some on `n0` at first.
fn workloads() -> Vec<Value> {
    let mut all = vec![
        deployment("q-shop/web", 4, "1"),
        deployment("q-shop/one", 1, "1"),
        workload("ReplicaSet", "q-shop/bare", 1, "1"),
        workload("StatefulSet", "q-shop/db", 2, "1"),
        workload("DaemonSet", "q-shop/agent", 0, "1"),
    ];
    let on_n0 =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n0"]}]});
    let preference = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": on_n0}]});
    for workload in &mut all {
        let is_daemon_set = workload["kind"] == "DaemonSet";
        let spec = &mut workload["spec"]["template"]["spec"];
        spec["terminationGracePeriodSeconds"] = json!(3);
        if is_daemon_set {
            spec["tolerations"] = json!([{"operator": "Exists"}]);
        } else {
            spec["affinity"] = json!({"nodeAffinity": preference});
        }
    }
    all
}

impl FullQuota {
    async fn pods_on(&self, node: &str) -> Vec<Value> {
        let path = format!(
            "/api/v1/namespaces/q-shop/pods?labelSelector=app!=agent&fieldSelector=spec.nodeName={node}"
        );
        self.client.items(&path).await
    }

    async fn leader(&self) -> usize {
        loop {
            for (index, replica) in self.fleet.replicas.iter().enumerate() {
                if replica.metric("kquota_leader").await == Some(1.0) {
                    return index;
                }
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn promise_13_every_pod_of_a_drained_node_is_replaced_and_the_rival_gains_nothing() {
    let workloads = workloads();
    let mut full = FullQuota::start(11, json!({}), &workloads).await;
    let spec = json!({"maxUnavailable": 2, "selector": {"matchLabels": {"app": "web"}}});
    full.client
        .create([object(
            "policy/v1",
            "PodDisruptionBudget",
            "q-shop/web",
            spec,
        )])
        .await;
    assert!(full.pods_on("n0").await.len() >= 5);

    // The leader was on that node too, and is stopped as a drain stops it.
    let leader = full.leader().await;
    full.fleet.replicas.swap(0, leader);
    let stopping = full.fleet.take();
    let mut drain = full.plane.kubectl_command();
    drain.args(["drain", "n0", "--ignore-daemonsets", "--timeout=70s"]);
    let drain = tokio::task::spawn_blocking(move || drain.output().unwrap());
    stopping.process.terminate();
    full.fleet.add(&full.plane.kquota_kubeconfig().await).await;
    let drained = drain.await.unwrap();
    assert!(drained.status.success(), "{drained:?}");

    full.wait_until_whole(&workloads).await;
    assert_eq!(
        (full.rivals_pods().await, full.kubelets.most_running()),
        (0, 11)
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_13_the_pods_of_a_lost_node_keep_their_room_also_when_the_leader_was_on_it() {
    let workloads = workloads();
    let mut full = FullQuota::start(11, json!({}), &workloads).await;
    let lost = full.pods_on("n0").await;
    let is_of_db = |pod: &&Value| pod["metadata"]["labels"]["app"] == "db";
    let of_db = lost.iter().filter(is_of_db).count();
    assert!(lost.len() >= 5 && of_db > 0);

    full.kubelets.lose("n0");
    let leader = full.leader().await;
    full.fleet.replicas.swap(0, leader);
    drop(full.fleet.take());
    full.plane.kubectl("taint node n0 lost:NoExecute");
    // The pods outlive their grace, and are no longer charged. The StatefulSet does not replace its own.
    let of_stateful_set = json!({"requests.cpu": of_db.to_string()});
    eventually(of_stateful_set.clone(), async || full.status("kept").await).await;

    // Replicas that start now have seen none of that.
    full.fleet.add(&full.plane.kquota_kubeconfig().await).await;
    for _ in 0..2 {
        full.replace_replica(0).await;
    }
    assert_eq!(full.rivals_pods().await, 0);
    let refused = full.tenant.try_create(&pod("q-batch/late", "1")).await;
    let reason = format!(
        "exceeded quota: q, requested: requests.cpu=1, used: requests.cpu=11, limited: requests.cpu=11; \
         requests.cpu={of_db} is kept for pods that are being replaced"
    );
    assert_refused(refused, &reason);
    let view = "/apis/kquota.dev/v1alpha1/namespaces/q-batch/appliedclusterquotas/q";
    eventually(
        json!([of_stateful_set, {"requests.cpu": "0"}]),
        async || {
            let status = &full.client.get(view).await["status"];
            json!([status["kept"], status["available"]])
        },
    )
    .await;
    let series = r#"kquota_quota_kept{kind="ClusterQuota",quota_namespace="",quota="q",resource="requests.cpu"}"#;
    assert_eq!(full.fleet.metric(series).await, 3.0 * of_db as f64);

    full.plane.kubectl("delete pods -n q-shop -l app!=agent --field-selector spec.nodeName=n0 --force --grace-period=0");
    full.wait_until_whole(&workloads).await;
    assert_eq!((full.rivals_pods().await, full.kubelets.running()), (0, 11));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn baselines_are_published_while_no_replica_leads() {
    let db = [workload("StatefulSet", "q-shop/db", 1, "1")];
    let mut full = FullQuota::start(1, json!({}), &db).await;
    let leader = full.leader().await;
    full.fleet.replicas.swap(0, leader);
    drop(full.fleet.take());

    full.kubelets.lose(
        full.pods_of(&db[0]).await[0]["spec"]["nodeName"]
            .as_str()
            .unwrap(),
    );
    full.plane.kubectl("delete pod -n q-shop db-0 --wait=false");
    eventually(json!({"requests.cpu": "1"}), async || {
        // Another holder renews the Lease, so that no replica takes it.
        let spec = json!({"holderIdentity": "another", "renewTime": MicroTime(Timestamp::now())});
        let lease = object(
            "coordination.k8s.io/v1",
            "Lease",
            "kquota-system/kquota",
            json!({}),
        );
        full.client
            .patch(&lease, "", json!({"spec": spec}))
            .await
            .unwrap();
        full.status("baselines").await[0]["amount"].take()
    })
    .await;
    assert_eq!(full.fleet.metric("kquota_leader").await, 0.0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_preempted_pod_keeps_its_room_and_a_scale_down_or_a_deletion_frees_it() {
    let mut pinned = workload("StatefulSet", "q-shop/db", 1, "1");
    pinned["spec"]["template"]["spec"]["nodeSelector"] = json!({"only": "db"});
    let web = deployment("q-shop/web", 3, "1");
    let full = FullQuota::start(
        4,
        json!({"shares": {"members": {"q-shop": {"floor": {"requests.cpu": "4"}}}}}),
        std::slice::from_ref(&web),
    )
    .await;
    let mut small = crate::nodes::node(
        "small",
        json!({"only": "db"}),
        json!([{"key": "db", "effect": "NoSchedule"}]),
    );
    small["status"]["capacity"]["cpu"] = json!(1);
    crate::nodes::add_nodes(&full.client, &[small]).await;
    pinned["spec"]["template"]["spec"]["tolerations"] = json!([{"key": "db"}]);
    full.tenant.create([pinned.clone()]).await;
    full.wait_until_whole(std::slice::from_ref(&pinned)).await;
    full.client
        .patch(&full.quota, "", json!({"spec": {"shares": null}}))
        .await
        .unwrap();
    full.client.wait_until_ready(&full.quota).await;

    let victim = full.pods_of(&pinned).await[0]["metadata"]["uid"].clone();
    let mut urgent = pod("kube-system/urgent", "1");
    for field in ["nodeSelector", "tolerations"] {
        urgent["spec"][field] = pinned["spec"]["template"]["spec"][field].clone();
    }
    urgent["spec"]["priorityClassName"] = json!("system-node-critical");
    full.client.create([urgent]).await;
    let is_replaced = async || {
        full.pods_of(&pinned)
            .await
            .iter()
            .any(|pod| pod["metadata"]["uid"] != victim)
    };
    eventually(true, is_replaced).await;
    assert_eq!(full.rivals_pods().await, 0);

    full.scale(&web, 2).await;
    eventually(1, async || full.rivals_pods().await).await;
    full.tenant.delete(&web).await.unwrap();
    eventually(3, async || full.rivals_pods().await).await;
    assert_eq!(full.kubelets.most_running(), 4);
}
