//! Rollouts in a full quota, through its surge.

use std::collections::BTreeMap;

use kquota_testkit::objects::{deployment, labelled, pod, workload};
use kquota_testkit::{ControlPlane, InTree, eventually};
use serde_json::{Value, json};

use crate::full_quota::{CONTROLLERS, FullQuota};
use crate::{assert_refused, condition, kquota};

const ONE_POD: fn() -> Value = || json!({"surge": {"requests.cpu": "1"}});

/// Each sort of workload, with the fewest available pods that its strategy allows. They have 32 pods.
pub(crate) fn of_each_sort() -> (Vec<Value>, BTreeMap<String, usize>) {
    let mut recreated = deployment("q-shop/recreated", 2, "1");
    recreated["spec"]["strategy"] = json!({"type": "Recreate"});
    let all = [
        (deployment("q-shop/one", 1, "1"), 1),
        (deployment("q-shop/three", 3, "1"), 3),
        (deployment("q-shop/twenty", 20, "1"), 15),
        (recreated, 0),
        (workload("StatefulSet", "q-shop/db", 3, "1"), 2),
        (workload("DaemonSet", "q-shop/agent", 0, "1"), 2),
    ];
    let name = |workload: &Value| workload["metadata"]["name"].as_str().unwrap().to_owned();
    let fewest = all
        .iter()
        .map(|(workload, fewest)| (name(workload), *fewest))
        .collect();
    (
        all.into_iter().map(|(workload, _)| workload).collect(),
        fewest,
    )
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_13_each_workload_rolls_out_through_a_surge_of_one_pod_alone_and_all_at_once() {
    let (workloads, allowed) = of_each_sort();
    let full = FullQuota::start(32, ONE_POD(), &workloads).await;
    let each_alone = workloads.chunks(1).map(|one| (one, "app:2"));
    for (rolling, image) in each_alone.chain([(&workloads[..], "app:3")]) {
        for workload in rolling {
            full.change(workload, json!({"image": image})).await;
        }
        full.wait_until_whole(rolling).await;
        for (app, fewest) in full.kubelets.take_fewest_available() {
            assert!(
                fewest >= allowed[&app],
                "{app} had {fewest} pods on the way to {image}"
            );
        }
        assert_eq!(full.rivals_pods().await, 0);
    }
    assert_eq!(
        (full.kubelets.most_running(), full.kubelets.running()),
        (33, 32)
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_surge_lifts_a_cap_in_a_pool_and_a_scope_and_takes_nothing_from_a_floor() {
    let cpus = |count: &str| json!({"requests.cpu": count});
    let fields = json!({
        "surge": cpus("1"),
        "scopes": ["NotTerminating"],
        "nodePool": {"nodeLabels": {"model": "common"}},
        "shares": {"members": {"q-shop": {"hard": cpus("2")}, "q-idle": {"floor": cpus("1")}}},
    });
    let web = [deployment("q-shop/web", 2, "1")];
    let full = FullQuota::start(3, fields, &web).await;

    full.change(&web[0], json!({"image": "broken"})).await;
    eventually(json!("Deployment/web"), async || {
        full.status("surging").await[0]["workload"].clone()
    })
    .await;
    full.tenant.create([pod("q-idle/first", "1")]).await;
    eventually(json!(cpus("4")), async || full.status("used").await).await;
    assert_eq!(
        condition(&full.client, &full.quota, "Exceeded").await,
        "False/WithinSurge"
    );
    assert_eq!(
        condition(&full.client, &full.quota, "FloorsKept").await,
        "True/RoomKept"
    );

    full.change(&web[0], json!({"image": "app:2"})).await;
    full.wait_until_whole(&web).await;
    assert_eq!(
        (full.rivals_pods().await, full.kubelets.most_running()),
        (0, 4)
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_rollout_that_never_becomes_ready_is_named_to_its_own_namespace_alone() {
    let web = [
        deployment("q-shop/web", 2, "1"),
        deployment("q-shop/api", 1, "1"),
    ];
    let full = FullQuota::start(3, ONE_POD(), &web).await;
    full.change(&web[0], json!({"image": "broken"})).await;
    eventually(json!("Deployment/web"), async || {
        full.status("surging").await[0]["workload"].clone()
    })
    .await;
    full.change(&web[1], json!({"image": "app:2"})).await;
    eventually(json!("Deployment/api"), async || {
        full.status("waiting").await[0]["workload"].clone()
    })
    .await;

    let surging = full.status("surging").await;
    assert_eq!(surging[0]["amount"], json!({"requests.cpu": "1"}));
    let view = async |namespace| {
        let path =
            format!("/apis/kquota.dev/v1alpha1/namespaces/{namespace}/appliedclusterquotas/q");
        full.client.get(&path).await
    };
    let waiting = full.status("waiting").await;
    eventually(json!([surging, waiting]), async || {
        let own = view("q-shop").await;
        json!([own["status"]["surging"], own["status"]["waiting"]])
    })
    .await;
    let of_rival = view("q-batch").await;
    assert_eq!(of_rival["spec"]["surge"], ONE_POD()["surge"]);
    assert!(!of_rival.to_string().contains("Deployment/"), "{of_rival}");

    let series = r#"kquota_workload_surging{kind="ClusterQuota",quota_namespace="",quota="q",workload_namespace="q-shop",workload="Deployment/web",resource="requests.cpu"}"#;
    eventually(3.0, async || full.fleet.metric(series).await).await;
    let (_, table) = kquota(&full.plane.kubeconfig, &["status"]);
    for line in [
        "Deployment/web in namespace q-shop has used the surge for requests.cpu=1 since 20",
        "Deployment/api in namespace q-shop has waited for requests.cpu=1 since 20",
    ] {
        assert!(table.contains(line), "{table}");
    }

    // Undoing the rollout hands the surge to the one that waits.
    full.change(&web[0], json!({"image": "app:1"})).await;
    full.wait_until_whole(&web).await;
    eventually(json!([null, null]), async || {
        json!([full.status("surging").await, full.status("waiting").await])
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_tenant_cannot_grow_through_the_surge() {
    let web = [deployment("q-shop/web", 3, "1")];
    let full = FullQuota::start(3, json!({"surge": {"requests.cpu": "10"}}), &web).await;
    let is_refused = async || {
        eventually(json!("Deployment/web"), async || {
            full.status("waiting").await[0]["workload"].clone()
        })
        .await;
        assert_eq!(full.kubelets.most_running(), 3);
    };
    let restore = async || {
        let patch = json!({"spec": web[0]["spec"]});
        full.tenant.patch(&web[0], "", patch).await.unwrap();
        full.wait_until_whole(&web).await;
        eventually(Value::Null, async || full.status("waiting").await).await;
    };

    // A bare pod that has all the marks of a replacement.
    let real = full.pods_of(&web[0]).await.remove(0);
    let mut forged = labelled(pod("q-shop/forged", "1"), "pod-template-hash", "next");
    forged["metadata"]["ownerReferences"] = real["metadata"]["ownerReferences"].clone();
    forged["metadata"]["ownerReferences"][0]["name"] = json!("web-next");
    assert_refused(full.tenant.try_create(&forged).await, "exceeded quota: q");

    full.change(&web[0], json!({"resources": {"requests": {"cpu": "2"}}}))
        .await;
    is_refused().await;
    restore().await;

    let containers = json!([{"name": "app", "image": "app:2"}]);
    let with_more =
        json!({"spec": {"replicas": 6, "template": {"spec": {"containers": containers}}}});
    full.tenant.patch(&web[0], "", with_more).await.unwrap();
    is_refused().await;
    restore().await;

    // Restarts come faster than pods stop.
    for restart in 0..8 {
        full.change(&web[0], json!({"image": format!("restart:{restart}")}))
            .await;
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    }
    full.wait_until_whole(&web).await;
    assert!(
        (4..=6).contains(&full.kubelets.most_running()),
        "{}",
        full.kubelets.most_running()
    );

    // A pod that is relabelled out of its ReplicaSet runs on, so its successor is growth.
    let mut orphan = full.pods_of(&web[0]).await.remove(0);
    orphan["apiVersion"] = json!("v1");
    orphan["kind"] = json!("Pod");
    let relabelled = json!({"metadata": {"labels": {"app": "debugging"}}});
    full.tenant.patch(&orphan, "", relabelled).await.unwrap();
    eventually(json!("Deployment/web"), async || {
        full.status("waiting").await[0]["workload"].clone()
    })
    .await;
    assert_eq!((full.rivals_pods().await, full.kubelets.running()), (0, 3));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn controllers_that_run_as_an_administrator_roll_out_through_the_surge() {
    let plane = ControlPlane::start(InTree::On).await;
    let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig.display());
    let as_administrator = [&kubeconfig, "--use-service-account-credentials=false"];
    let plane = plane.with_tuned_controllers(CONTROLLERS, &as_administrator);
    let web = [deployment("q-shop/web", 2, "1")];
    let full = FullQuota::on(plane, 2, ONE_POD(), &web).await;

    full.change(&web[0], json!({"image": "app:2"})).await;
    full.wait_until_whole(&web).await;
    assert_eq!(full.rivals_pods().await, 0);
    assert_eq!(full.kubelets.most_running(), 3);
}
