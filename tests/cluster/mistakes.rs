//! Limits that would limit nothing get the same words at `kubectl apply` and from `check --live`.

use kquota_testkit::objects::{cluster_quota, labelled, namespace, object, pod};
use kquota_testkit::{ControlPlane, eventually};
use serde_json::{Value, json};

use crate::install::installed;
use crate::warned::{NONE, dry_run, for_class, is_warning, priority_class};
use crate::{KQUOTA, file, findings, kquota_json, wait_for_used};

fn retail(hard: Value) -> Value {
    cluster_quota("retail", hard)
}

fn with_floor(member: &str, cpu: &str) -> Value {
    let mut quota = retail(json!({"requests.cpu": cpu}));
    let members = json!({member: {"floor": {"requests.cpu": "4"}}});
    quota["spec"]["shares"] = json!({"by": "unit", "members": members});
    quota
}

fn check(plane: &ControlPlane, quota: &Value) -> (i32, Value) {
    let input = file(plane, "quota.json", std::slice::from_ref(quota));
    kquota_json(&plane.kubeconfig, &["check", "--live", &input])
}

fn cases() -> [(Value, &'static str); 8] {
    let mut lonely = retail(json!({"pods": "9"}));
    lonely["spec"]["namespaceSelector"] = json!({"matchLabels": {"team": "retial"}});
    [
        (
            retail(json!({"requests.nvidia.com/mig-*": "1"})),
            "nothing counts requests.nvidia.com/mig-*, so it limits nothing; a name takes no \
             wildcard, so list each resource",
        ),
        (
            retail(json!({"nvidia.com/gpu": "1"})),
            "nothing counts nvidia.com/gpu, so it limits nothing; did you mean \
             requests.nvidia.com/gpu?",
        ),
        (
            retail(json!({"count/deployments": "1"})),
            "nothing counts count/deployments, so it limits nothing; did you mean \
             count/deployments.apps?",
        ),
        (
            retail(json!({"count/nodes": "1"})),
            "nothing counts count/nodes, so it limits nothing",
        ),
        (
            retail(json!({"glod.storageclass.storage.k8s.io/requests.storage": "1"})),
            "none of the cluster's storageclasses is named glod; did you mean gold?",
        ),
        (
            for_class(retail(json!({"pods": "9"})), "bacth"),
            "none of the cluster's priorityclasses is named bacth; did you mean batch?",
        ),
        (
            lonely,
            "spec.namespaceSelector matches no namespace, so it limits nothing yet",
        ),
        (
            with_floor("chekout", "9"),
            "member chekout has none of the quota's namespaces, by their label unit; did you mean \
             checkout?",
        ),
    ]
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_limit_that_limits_nothing_is_named_at_apply_and_by_check() {
    let (plane, _fleet) = installed(KQUOTA, 1, &[]).await;
    let client = &plane.client;
    let mut gold = object("storage.k8s.io/v1", "StorageClass", "gold", Value::Null);
    gold["provisioner"] = json!("example.com/disk");
    let in_unit = |name, unit| labelled(namespace(name, "retail"), "unit", unit);
    client.create([gold, priority_class("batch")]).await;
    client
        .create([in_unit("cart", "checkout"), in_unit("index", "search")])
        .await;
    eventually(true, async || is_warning(client).await).await;

    for (quota, words) in cases() {
        let want = vec![format!("ClusterQuota retail: {words}")];
        eventually(want.clone(), async || dry_run(client, &quota).await).await;
        let (code, report) = check(&plane, &quota);
        let found = ["UnknownResource", "NoNamespace"].map(|reason| findings(&report, reason));
        assert_eq!((code, found.concat()), (0, want), "{report}");
    }

    // Search uses 5, so the 4 that are kept for checkout need 9.
    let sound = with_floor("checkout", "9");
    assert_eq!(dry_run(client, &sound).await, NONE);
    assert_eq!(check(&plane, &sound).1["findings"], json!([]));
    client.enforce(&sound).await;
    client.create([pod("index/p", "5")]).await;
    wait_for_used(client, &sound, "requests.cpu=5").await;
    let lowered = with_floor("checkout", "8");
    let want = "ClusterQuota retail: requests.cpu is 8 in spec.hard, too little for the floors, of \
                which members have yet to use 4; raise it to 9";
    assert_eq!(dry_run(client, &lowered).await, [want]);
    // A budget that is too small fails the run, as any other shortfall does.
    let (code, report) = check(&plane, &lowered);
    let short = findings(&report, "Short").concat();
    let cure = "raise spec.hard from 8 to 9, of which 4 is kept for other members' floors";
    assert!(code == 1 && short.contains(cure), "{report}");
}
