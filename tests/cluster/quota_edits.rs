//! `check --live` on a change of quotas, and which quotas a person is shown.

use kquota_testkit::objects::{cluster_quota, deployment, namespace, object, pod, resource_quota};
use kquota_testkit::{ControlPlane, InTree, Replica, eventually};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use crate::release_gate::CONTROLLERS;
use crate::warned::{NONE, Warned, apply, has_its_pods, limit_range, pod_of};
use crate::{KQUOTA, file, findings, kquota, kquota_json};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_new_or_changed_quota_is_measured_against_all_that_runs_under_it() {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers(CONTROLLERS);
    let client = &plane.client;
    let mut unsized_workload = deployment("b/bare", 1, "0");
    unsized_workload["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({});
    client
        .create([
            namespace("a", "shop"),
            namespace("b", "shop"),
            namespace("c", "other"),
            deployment("a/web", 3, "1"),
            deployment("b/web", 2, "1"),
            unsized_workload,
            pod("c/big", "9"),
        ])
        .await;
    eventually(7, async || client.items("/api/v1/pods").await.len()).await;
    let check = |objects: &[Value]| {
        let path = file(&plane, "budgets.json", objects);
        kquota_json(&plane.kubeconfig, &["check", "--live", &path])
    };
    let budget = |cpu: &str| cluster_quota("shop", json!({"requests.cpu": cpu}));

    let (code, report) = check(&[budget("4")]);
    assert_eq!(
        (code, &report["quotas"][0]["used"]["requests.cpu"]),
        (1, &json!("5"))
    );
    assert!(
        findings(&report, "Short")[0]
            .ends_with("(largest: Deployment a/web 3, Deployment b/web 2)")
    );

    let (code, report) = check(&[budget("5")]);
    let stuck = findings(&report, "RolloutStuck");
    assert_eq!(
        (code, stuck.len(), &report["uncounted"]),
        (0, 2, &json!([])),
        "{report}"
    );
    assert!(stuck[0].starts_with("Deployment a/web: its next rollout would be stuck"));
    let refused = findings(&report, "PodsRefused").concat();
    assert!(
        refused.starts_with("Deployment b/bare")
            && refused.ends_with("must specify requests.cpu for: app")
    );

    let mut warning = budget("4");
    warning["spec"]["enforcement"] = json!("Warn");
    assert_eq!(check(&[warning]).0, 0);
    assert_eq!(check(&[resource_quota("a/q", json!({"cpu": "2"}))]).0, 1);

    let _replica = Replica::start(KQUOTA, &plane, &[]).await;
    client.enforce(&budget("6")).await;
    client
        .enforce(&cluster_quota("other", json!({"requests.cpu": "1"})))
        .await;
    let mut everywhere = budget("6");
    everywhere["spec"]["namespaceSelector"] = json!({});
    for (case, change, want) in [
        ("as it is", budget("6"), (0, "5")),
        ("lowered", budget("4"), (1, "5")),
        ("widened", everywhere, (1, "14")),
        ("a namespace joins", namespace("c", "shop"), (1, "14")),
        (
            "a namespace keeps its labels",
            object("v1", "Namespace", "a", Value::Null),
            (0, "5"),
        ),
    ] {
        let (code, report) = check(&[change]);
        let used = report["quotas"][1]["used"]["requests.cpu"]
            .as_str()
            .unwrap();
        assert_eq!((code, used), want, "{case}: {report}");
    }

    let path = file(&plane, "release.json", &[pod("a/more", "1")]);
    for command in [&["check", "--live", &path][..], &["status", "-n", "a"]] {
        let (_, table) = kquota(&plane.kubeconfig, command);
        assert!(
            table.contains("ClusterQuota shop") && !table.contains("other"),
            "{table}"
        );
        let (_, report) = kquota_json(&plane.kubeconfig, command);
        assert_eq!(report["quotas"].as_array().unwrap().len(), 2);
    }
    let (_, sized) = kquota(
        &plane.kubeconfig,
        &["check", "--live", &path, "-o", "quota"],
    );
    assert!(
        sized.contains("name: shop") && !sized.contains("other"),
        "{sized}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_budget_is_judged_with_its_workloads_in_every_mode_and_once_it_is_applied() {
    let cluster = Warned::start().await;
    let plane = &cluster.plane;
    let client = &plane.client;
    let bare = |path| {
        let mut bare = deployment(path, 1, "0");
        pod_of(&mut bare)["containers"][0]["resources"] = json!({});
        bare
    };
    let workloads = [
        deployment("a/web", 3, "1"),
        bare("a/bare"),
        bare("b/defaulted"),
    ];
    client
        .create([namespace("a", "shop"), namespace("b", "shop")])
        .await;
    client.create(workloads.clone()).await;
    for workload in &workloads {
        eventually(true, async || has_its_pods(&client.read(workload).await)).await;
    }
    client
        .create([limit_range("b", json!({"defaultRequest": {"cpu": "0"}}))])
        .await;
    let budget = |mode: &str, cpu: &str| {
        let mut budget = cluster_quota("shop", json!({"requests.cpu": cpu}));
        budget["spec"]["enforcement"] = json!(mode);
        budget
    };
    let check = |budget: &Value, flags: &[&str]| {
        let path = file(plane, "budget.json", std::slice::from_ref(budget));
        let arguments = [&["check", "--live", &path], flags].concat();
        block_in_place(|| kquota(&plane.kubeconfig, &arguments))
    };

    let (code, text) = check(&budget("Audit", "250m"), &[]);
    let want = "found: ClusterQuota shop is short of requests.cpu by 2750m\n";
    assert!(
        code == 0 && text.contains("\nPASS: 1 quota checked, ") && text.ends_with(want),
        "{text}"
    );

    let stranded = "ClusterQuota shop: 1 workload cannot replace a pod until every container sets \
        requests.cpu, or a LimitRange does: Deployment a/bare";
    for (mode, warnings) in [("Audit", &[][..]), ("Warn", &[]), ("Deny", &[stranded])] {
        let budget = budget(mode, "3");
        let before = check(&budget, &["--fail-on", "stuck"]);
        assert_eq!(apply(client, &budget).await, warnings, "{mode}");
        client.wait_until_ready(&budget).await;
        for (code, text) in [before, check(&budget, &["--fail-on", "stuck"])] {
            let is_named = |name| text.contains(&format!("error: Deployment {name}: "));
            let named = ["a/bare", "a/web", "b/defaulted"].map(is_named);
            assert_eq!((code, named), (1, [true, true, false]), "{mode}: {text}");
        }
        assert_eq!(check(&budget, &[]).0, 0, "{mode}");
        let (_, sized) = check(&budget, &["-o", "quota", "--level", "rollout"]);
        assert!(sized.contains("requests.cpu: '4'"), "{mode}: {sized}");
    }
    assert_eq!(
        apply(client, &budget("Deny", "4")).await,
        NONE,
        "it has been said"
    );
}
