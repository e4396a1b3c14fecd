//! Creates that Kubernetes' controllers repeat, as they do when their caches are behind.

use kquota_testkit::objects::{cluster_quota, namespace, object, pod, workload};
use kquota_testkit::{ControlPlane, Fleet, InTree, eventually};
use serde_json::{Value, json};

use crate::KQUOTA;
use crate::full_quota::FullQuota;

/// What kubectl prints for a create under the account of one of those controllers.
fn create_as(plane: &ControlPlane, controller: &str, object: &Value) -> Result<String, String> {
    let arguments = format!("create -f - --as=system:serviceaccount:kube-system:{controller}");
    plane.try_kubectl(&arguments, &object.to_string())
}

/// Controllers go by the reason, which kubectl prints in brackets.
#[track_caller]
fn assert_already_exists(answer: Result<String, String>, object: &str) {
    let text = answer.unwrap_err();
    let by_kquota = format!("denied the request: {object} already exists");
    assert!(
        text.contains("(AlreadyExists)") && text.contains(&by_kquota),
        "{text}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn promise_13_a_repeated_create_does_not_keep_out_the_next_pod_of_a_stateful_set() {
    let partition = |from: u32| json!({"rollingUpdate": {"partition": from}});
    let mut db = [workload("StatefulSet", "q-shop/db", 2, "1")];
    db[0]["spec"]["updateStrategy"] = partition(1);
    let full = FullQuota::start(2, json!({"surge": {"requests.cpu": "1"}}), &db).await;
    full.change(&db[0], json!({"image": "app:2"})).await;
    let mut last = Value::Null;
    eventually(true, async || {
        last = full.pods_of(&db[0]).await.pop().unwrap();
        last["spec"]["containers"][0]["image"] == "app:2"
    })
    .await;

    let mut repeated = pod("q-shop/db-1", "1");
    for field in ["labels", "ownerReferences"] {
        repeated["metadata"][field] = last["metadata"][field].take();
    }
    let answer = create_as(&full.plane, "statefulset-controller", &repeated);

    let rest = json!({"spec": {"updateStrategy": partition(0)}});
    full.tenant.patch(&db[0], "", rest).await.unwrap();
    full.wait_until_whole(&db).await;
    let failures = "/api/v1/events?fieldSelector=reason=FailedCreate";
    assert_eq!(full.client.items(failures).await, [Value::Null; 0]);
    assert_already_exists(answer, r#"pods "db-1""#);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeated_create_of_another_kind_takes_no_room_and_needs_none() {
    let plane = ControlPlane::start(InTree::On).await;
    let _fleet = Fleet::start(KQUOTA, &plane, 2).await;
    plane.client.create([namespace("shop", "q")]).await;
    let quota = cluster_quota("q", json!({"requests.storage": "2Gi"}));
    plane.client.enforce(&quota).await;
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = |path| object("v1", "PersistentVolumeClaim", path, spec.clone());
    let create = || create_as(&plane, "statefulset-controller", &claim("shop/data"));

    create().unwrap();
    assert_already_exists(create(), r#"persistentvolumeclaims "data""#);
    plane.client.create([claim("shop/last")]).await;
    assert_already_exists(create(), r#"persistentvolumeclaims "data""#);
}
