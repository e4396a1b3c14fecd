//! What `kquota check` predicts, against what a cluster then does.

use std::time::Duration;

use futures::future::join_all;
use kquota_evaluators::Quantity;
use kquota_testkit::objects::{deployment, namespace, object, resource_quota};
use kquota_testkit::{ControlPlane, InTree, amounts, eventually};
use serde_json::{Value, json};

use crate::kubelet::rolls_out;
use crate::{file, kquota, kquota_json, read_with_kubectl};

pub(crate) const CONTROLLERS: &str = "deployment,replicaset,statefulset,job,resourcequota,serviceaccount,root-ca-cert-publisher,clusterrole-aggregation";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn rollout_verdicts_match_the_deployment_controller() {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers(CONTROLLERS);
    let plane = &plane;
    let client = &plane.client;
    let rolling = |surge: u8, unavailable: u8| json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
    let cases = [
        (1, json!({}), "100m", "100m", "stuck"),
        (3, json!({}), "100m", "300m", "stuck"),
        (4, json!({}), "100m", "400m", "slow"),
        (4, json!({}), "100m", "500m", "fits"),
        (4, rolling(1, 0), "100m", "400m", "stuck"),
        (4, rolling(4, 0), "100m", "800m", "fits"),
        (4, rolling(2, 0), "100m", "500m", "slow"),
        (4, rolling(0, 1), "100m", "400m", "fits"),
        (4, json!({"type": "Recreate"}), "100m", "400m", "fits"),
        (4, rolling(1, 0), "200m", "800m", "stuck"),
        (4, rolling(1, 0), "200m", "900m", "fits"),
        (4, rolling(1, 0), "50m", "400m", "stuck"),
    ];
    let run = async |(index, (replicas, strategy, new_cpu, hard, want)): (
        usize,
        (u32, Value, &str, &str, &str),
    )| {
        let space = format!("n{index}");
        let case = format!("{replicas} x {new_cpu} in {hard} with {strategy}");
        let version = |cpu: &str, image: &str| {
            let mut web = deployment(&format!("{space}/web"), replicas, cpu);
            (
                web["spec"]["strategy"],
                web["spec"]["template"]["spec"]["containers"][0]["image"],
            ) = (strategy.clone(), json!(image));
            web
        };
        let old = version("100m", "app:1");
        let new = version(new_cpu, "app:2");
        let quota = resource_quota(&format!("{space}/q"), json!({"cpu": hard}));
        let previous = file(
            plane,
            &format!("{index}-old.json"),
            std::slice::from_ref(&old),
        );
        let next = file(
            plane,
            &format!("{index}-new.json"),
            &[quota.clone(), new.clone()],
        );
        let (code, report) = kquota_json(
            &plane.kubeconfig,
            &["check", "--previous", &previous, &next],
        );
        assert_eq!(
            (code, &report["objects"][0]["rollout"]),
            (i32::from(want == "stuck"), &json!(want)),
            "{case}"
        );

        client.create([namespace(&space, "")]).await;
        client.enforce(&quota).await;
        client.create([old.clone()]).await;
        assert!(
            rolls_out(client, &old, &quota, Duration::from_secs(60)).await,
            "{case}"
        );
        client
            .patch(
                &new,
                "",
                json!({"spec": {"template": new["spec"]["template"]}}),
            )
            .await
            .unwrap();
        let finished = rolls_out(
            client,
            &new,
            &quota,
            Duration::from_secs(if want == "stuck" { 12 } else { 90 }),
        )
        .await;
        let refused = client
            .text(&format!("/api/v1/namespaces/{space}/events"))
            .await
            .unwrap()
            .contains("exceeded quota");
        assert_eq!(finished, want != "stuck", "{case}");
        // A pod that takes an old one's place can arrive before in-tree quota has seen that go,
        // which clears at once.
        let races = want == "fits" && strategy != rolling(4, 0);
        assert!(
            refused == (want != "fits") || races,
            "{case}: refused: {refused}"
        );
    };
    join_all(cases.into_iter().enumerate().map(run)).await;
}

/// Installs a release under the quota that `-o quota` gives it, and under each with one resource a
/// unit smaller.
async fn sized_quota_is_exact(plane: &ControlPlane, path: &str) {
    let client = &plane.client;
    std::fs::write(
        plane.folder().join("sized.yaml"),
        kquota(&plane.kubeconfig, &["check", path, "-o", "quota"]).1,
    )
    .unwrap();
    let mut sized = read_with_kubectl(&plane.folder().join("sized.yaml"));
    let hard = amounts(&sized.remove(0)["spec"]["hard"]);
    assert!(hard.get(&"requests.cpu".into()).is_some(), "{hard}");
    let mut objects = read_with_kubectl(path.as_ref());
    objects.retain(|object| {
        ["Deployment", "Service"]
            .iter()
            .any(|kind| object["kind"] == *kind)
    });
    let install = async |(index, smaller): (usize, Option<&kquota_evaluators::ResourceName>)| {
        let unit = |name: &str| {
            if name.ends_with("cpu") {
                "1m".parse().unwrap()
            } else {
                Quantity::ONE
            }
        };
        let limits = hard.map(|name, amount| {
            if smaller == Some(name) {
                amount - unit(name.as_str())
            } else {
                amount
            }
        });
        let space = format!("sized{index}");
        let mut refused = false;
        let quota = resource_quota(&format!("{space}/q"), json!(limits));
        client.create([namespace(&space, "")]).await;
        client.enforce(&quota).await;
        for mut object in sized.iter().chain(&objects).cloned() {
            object["metadata"]["namespace"] = json!(space);
            refused |= client
                .try_create(&object)
                .await
                .is_err_and(|refused| refused.message.contains("exceeded quota"));
        }
        let events = format!("/api/v1/namespaces/{space}/events");
        match smaller {
            Some(_) => {
                eventually(true, async || {
                    refused
                        || client
                            .text(&events)
                            .await
                            .unwrap()
                            .contains("exceeded quota")
                })
                .await;
            }
            None => {
                eventually((false, limits), async || {
                    (refused, client.used(&quota).await)
                })
                .await;
            }
        }
    };
    for case in [None].into_iter().chain(hard.names().map(Some)).enumerate() {
        install(case).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sized_quota_admits_the_release_and_one_unit_less_does_not() {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers(CONTROLLERS);
    let service = object(
        "v1",
        "Service",
        "default/web",
        json!({"ports": [{"port": 80}]}),
    );
    let path = file(
        &plane,
        "release.json",
        &[
            deployment("default/web", 3, "250m"),
            deployment("default/api", 2, "70m"),
            service,
        ],
    );
    sized_quota_is_exact(&plane, &path).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs other projects' manifests, in the folder that KQUOTA_REAL_MANIFESTS names"]
async fn real_online_boutique_has_both_shortfalls_named_and_is_sized_exactly() {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers(CONTROLLERS);
    let release = format!(
        "{}/online-boutique.yaml",
        std::env::var("KQUOTA_REAL_MANIFESTS").unwrap()
    );
    let quota = file(
        &plane,
        "quota.json",
        &[resource_quota(
            "default/q",
            json!({"requests.cpu": "1", "services": "5"}),
        )],
    );
    let (code, report) = kquota_json(&plane.kubeconfig, &["check", &quota, &release]);
    let short: Vec<_> = report["quotas"][0]["short"]
        .as_array()
        .unwrap()
        .iter()
        .map(|short| json!([short["resource"], short["needed"]]))
        .collect();
    assert_eq!(
        (code, json!(short)),
        (1, json!([["requests.cpu", "1570m"], ["services", "12"]]))
    );
    sized_quota_is_exact(&plane, &release).await;
}
