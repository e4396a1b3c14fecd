//! AppliedClusterQuota, and all else that a tenant meets.

use std::path::{Path, PathBuf};

use kquota_testkit::objects::{deployment, labelled, namespace, object, object_path, pod};
use kquota_testkit::{Client, ControlPlane, eventually, tool};
use serde_json::{Value, json};

use crate::install::installed;
use crate::shares::{enforce, shared, squad};
use crate::{KQUOTA, file, findings, kquota, kquota_json};

pub(crate) fn view(path: &str) -> Value {
    object(
        "kquota.dev/v1alpha1",
        "AppliedClusterQuota",
        path,
        Value::Null,
    )
}

/// Null if there is none.
pub(crate) async fn read_view(client: &Client, path: &str) -> Value {
    let text = client.text(&object_path(&view(path))).await;
    text.map_or(Value::Null, |text| serde_json::from_str(&text).unwrap())
}

async fn wait_for_summary(client: &Client, path: &str, want: Value) {
    eventually(want, async || {
        read_view(client, path).await["status"]["summary"].clone()
    })
    .await;
}

/// The kubeconfig of someone who has one ClusterRole in the namespace `shop`.
pub(crate) async fn tenant(plane: &ControlPlane, role: &str) -> PathBuf {
    plane.kubectl(&format!("-n shop create serviceaccount {role}"));
    plane.kubectl(&format!(
        "-n shop create rolebinding {role} --clusterrole={role} --serviceaccount=shop:{role}"
    ));
    plane.kubeconfig_of("shop", role).await
}

fn kubectl_as(kubeconfig: &Path, arguments: &str) -> String {
    let mut command = tool("kubectl");
    command
        .arg("--kubeconfig")
        .arg(kubeconfig)
        .arg("--cache-dir")
        .arg(kubeconfig.with_extension("cache"));
    let output = command.args(arguments.split(' ')).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_tenant_sees_and_checks_its_own_budget_and_cannot_change_it() {
    let (plane, _fleet) = installed(KQUOTA, 1, &[]).await;
    let client = &plane.client;
    let members = json!({"sales": {"floor": {"cpu": 1}, "hard": {"cpu": 8}}, "secret-squad": {"floor": {"cpu": 6}}});
    let quota = shared("q", json!({"cpu": 10}), json!({"members": members}));
    client
        .create([squad("shop", "q", "sales"), squad("hidden-a", "q", "sales")])
        .await;
    client
        .create([
            squad("hidden-b", "q", "secret-squad"),
            namespace("outside", ""),
        ])
        .await;
    enforce(client, &quota).await;
    client
        .create([
            pod("shop/p", "1"),
            pod("hidden-a/p", "2500m"),
            pod("hidden-b/p", "1"),
        ])
        .await;
    wait_for_summary(client, "shop/q", json!("cpu=500m")).await;
    eventually(json!({"cpu": "4500m"}), async || {
        read_view(client, "shop/q").await["status"]["used"].clone()
    })
    .await;

    // An admin's check reads the quota's own status, which may be written after the view.
    crate::wait_for_used(client, &quota, "cpu=4500m").await;

    let seen = read_view(client, "shop/q").await;
    assert_eq!(seen["status"]["usedHere"], json!({"cpu": "1"}));
    let member = json!({"name": "sales", "floor": {"cpu": "1"}, "hard": {"cpu": "8"}, "used": {"cpu": "3500m"}, "available": {"cpu": "500m"}});
    assert_eq!(seen["status"]["member"], member);
    assert!(
        !seen.to_string().contains("hidden") && !seen.to_string().contains("secret"),
        "{seen}"
    );

    let viewer = tenant(&plane, "view").await;
    eventually(true, async || {
        kubectl_as(&viewer, "get acquota").contains("sales    cpu=500m")
    })
    .await;
    let (_, status) = kquota_json(&viewer, &["status"]);
    assert_eq!(
        (&status["quotas"][0]["members"][0], &status["warnings"]),
        (&member, &json!([]))
    );
    check_agrees_with_the_server(&plane, &viewer).await;
    the_quota_beside_the_release_keeps_the_views_usage(&plane, &viewer, &quota);
    only_a_whole_quota_is_sized(&plane, &viewer, &quota);
    let (_, uncovered) = kquota_json(&plane.kubeconfig, &["status", "--uncovered"]);
    let others = [
        "default",
        "kquota-system",
        "kube-node-lease",
        "kube-public",
        "kube-system",
        "outside",
    ];
    assert_eq!(uncovered["uncovered"], json!(others));

    only_the_owner_of_quotas_relabels(&plane).await;
    views_are_repaired_and_follow_membership(&plane).await;
    client.delete(&quota).await.unwrap();
    wait_for_summary(client, "shop/q", Value::Null).await;
}

async fn check_agrees_with_the_server(plane: &ControlPlane, viewer: &Path) {
    let too_large = file(plane, "large.json", &[deployment("shop/web", 3, "1")]);
    let refused = plane
        .client
        .try_create(&pod("shop/web", "1"))
        .await
        .unwrap_err();
    let (_, words) = refused.message.split_once("is forbidden: ").unwrap();
    for kubeconfig in [viewer, &plane.kubeconfig] {
        let (code, report) = kquota_json(kubeconfig, &["check", "--live", &too_large]);
        let web = &report["objects"][0];
        assert_eq!(
            (code, &web["pods"]),
            (1, &json!({"wanted": 3, "admitted": 0})),
            "{report}"
        );
        assert!(
            web["refusals"][0]["message"]
                .as_str()
                .unwrap()
                .ends_with(words),
            "{web}"
        );
        let cure = "raise spec.hard from 10 to 12500m, of which 5 is kept";
        assert!(findings(&report, "Short")[0].contains(cure), "{report}");
    }
    let fitting = file(plane, "small.json", &[deployment("shop/web", 2, "100m")]);
    let (code, text) = kquota(
        viewer,
        &["check", "--live", "--fail-on=uncounted", &fitting],
    );
    assert_eq!(code, 0, "{text}");
}

fn the_quota_beside_the_release_keeps_the_views_usage(
    plane: &ControlPlane,
    viewer: &Path,
    quota: &Value,
) {
    let mut raised = quota.clone();
    raised["spec"]["hard"]["cpu"] = json!(12);
    let mut with_own_floor = raised.clone();
    with_own_floor["spec"]["shares"]["members"]["sales"]["floor"]["cpu"] = json!(5);
    for (quota, admitted) in [(quota, 0), (&raised, 2), (&with_own_floor, 2)] {
        let input = [deployment("shop/web", 3, "1"), quota.clone()];
        let input = file(plane, "with-quota.json", &input);
        for kubeconfig in [viewer, &plane.kubeconfig] {
            let (code, report) = kquota_json(kubeconfig, &["check", "--live", &input]);
            let pods = &report["objects"][0]["pods"];
            assert_eq!((code, &pods["admitted"]), (1, &json!(admitted)), "{report}");
        }
    }
}

fn only_a_whole_quota_is_sized(plane: &ControlPlane, viewer: &Path, quota: &Value) {
    let sized = |input: &[Value]| {
        let input = file(plane, "sized.json", input);
        kquota(viewer, &["check", "--live", "-o", "quota", &input]).1
    };
    let web = deployment("shop/web", 3, "1");
    let alone = sized(std::slice::from_ref(&web));
    assert!(alone.contains("ClusterQuota q is not printed"), "{alone}");
    assert!(!alone.contains("kind: ClusterQuota"), "{alone}");
    let whole = sized(&[web, quota.clone()]);
    assert!(whole.contains("secret-squad"), "{whole}");
    assert!(whole.contains("cpu: 12500m"), "{whole}");
}

async fn only_the_owner_of_quotas_relabels(plane: &ControlPlane) {
    plane.kubectl("apply -f manifests/optional/protect-labels.yaml");
    plane.kubectl(
        "create clusterrole labeller --verb=get,patch --resource=namespaces,namespaces/status",
    );
    let labeller = Client::new(&tenant(plane, "labeller").await).await;
    let relabel = async |subresource: &str, labels: Value| {
        let path = format!("/api/v1/namespaces/shop{subresource}?dryRun=All");
        let result = labeller
            .send("PATCH", &path, &json!({"metadata": {"labels": labels}}))
            .await;
        result
            .err()
            .map(|refused| refused.message.contains("decides which quota"))
    };
    eventually(Some(true), async || {
        relabel("", json!({"squad": "other"})).await
    })
    .await;
    assert_eq!(relabel("", json!({"team": null})).await, Some(true));
    assert_eq!(
        relabel("/status", json!({"team": "other"})).await,
        Some(true)
    );
    assert_eq!(relabel("", json!({"colour": "green"})).await, None);
}

async fn views_are_repaired_and_follow_membership(plane: &ControlPlane) {
    let client = &plane.client;
    let edit =
        json!({"metadata": {"finalizers": ["example.com/hold"]}, "status": {"summary": "cpu=99"}});
    client.patch(&view("shop/q"), "", edit).await.unwrap();
    wait_for_summary(client, "shop/q", json!("cpu=500m")).await;
    client.delete(&view("shop/q")).await.unwrap();
    eventually(true, async || {
        let metadata = &read_view(client, "shop/q").await["metadata"];
        metadata.is_object() && metadata["deletionTimestamp"].is_null()
    })
    .await;

    let relabel = async |name: &str, key: &str, value: &str| {
        let labels = labelled(json!({}), key, value);
        client
            .patch(&namespace(name, ""), "", labels)
            .await
            .unwrap();
    };
    relabel("outside", "team", "q").await;
    wait_for_summary(client, "outside/q", json!("cpu=500m")).await;
    relabel("outside", "squad", "secret-squad").await;
    wait_for_summary(client, "outside/q", json!("cpu=5500m")).await;
    relabel("outside", "team", "none").await;
    wait_for_summary(client, "outside/q", Value::Null).await;

    let hold = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    client.patch(&view("hidden-a/q"), "", hold).await.unwrap();
    client.delete(&namespace("hidden-a", "")).await.unwrap();
    eventually(true, async || {
        client.text("/api/v1/namespaces/hidden-a").await.is_err()
    })
    .await;
}
