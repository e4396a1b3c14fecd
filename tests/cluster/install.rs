//! `manifests/`.

use std::net::SocketAddr;
use std::path::Path;

use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{ControlPlane, Fleet, InTree, Variant, eventually};
use serde_json::{Value, json};

use crate::load::Load;
use crate::{CONFIGURATIONS, KQUOTA, assert_refused, wait_for_used};

/// Applies `manifests/`, and runs replicas with only the ServiceAccount's token, behind the
/// Service's own address.
pub(crate) async fn installed(
    binary: &str,
    replicas: usize,
    flags: &[&str],
) -> (ControlPlane, Fleet) {
    installed_on(Variant::default(), binary, replicas, flags).await
}

pub(crate) async fn installed_on(
    variant: Variant,
    binary: &str,
    replicas: usize,
    flags: &[&str],
) -> (ControlPlane, Fleet) {
    let plane = ControlPlane::start_as(variant, InTree::On)
        .await
        .with_controllers("clusterrole-aggregation,namespace");
    let applied = plane.kubectl("apply --server-side -k manifests");
    assert!(!applied.contains("Warning"), "{applied}");
    // Any tenant could preempt other teams' pods with a class of kquota's.
    let classes = plane.kubectl("get priorityclasses -o name");
    assert_eq!(classes.matches("/system-").count(), classes.lines().count());
    // No replica is up, and no quota exists.
    plane.client.create([pod("default/early", "1")]).await;
    let fleet = deployed(&plane, binary.as_ref(), replicas, flags).await;
    (plane, fleet)
}

/// Runs replicas as the installed Deployment would.
pub(crate) async fn deployed(
    plane: &ControlPlane,
    binary: &Path,
    replicas: usize,
    flags: &[&str],
) -> Fleet {
    let service = plane
        .client
        .get("/api/v1/namespaces/kquota-system/services/kquota")
        .await;
    let address: SocketAddr = format!(
        "{}:{}",
        service["spec"]["clusterIP"].as_str().unwrap(),
        service["spec"]["ports"][0]["port"]
    )
    .parse()
    .unwrap();
    assert!(address.ip().is_loopback());
    let deployment = plane
        .client
        .get("/apis/apps/v1/namespaces/kquota-system/deployments/kquota")
        .await;
    let arguments: Vec<String> = serde_json::from_value(
        deployment["spec"]["template"]["spec"]["containers"][0]["args"].clone(),
    )
    .unwrap();
    let arguments = arguments
        .into_iter()
        .skip(1)
        .chain(flags.iter().map(|flag| (*flag).to_owned()));
    let mut fleet = Fleet::behind(address, binary, arguments.collect()).await;
    let kubeconfig = plane.kquota_kubeconfig().await;
    for _ in 0..replicas {
        fleet.add(&kubeconfig).await;
    }
    fleet
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn the_manifests_enforce_renew_their_certificate_under_load_and_uninstall() {
    let (plane, fleet) = installed(KQUOTA, 2, &["--cert-lifetime=21s"]).await;
    let client = &plane.client;
    let quota = cluster_quota("team", json!({"pods": "50000", "requests.cpu": "1000"}));
    client.create([namespace("a", "team")]).await;
    client.enforce(&quota).await;
    assert_refused(
        client.try_create(&pod("a/large", "1001")).await,
        "exceeded quota: team",
    );

    // By the third certificate the first has expired. The API server connects anew for each CA
    // bundle.
    let load = Load::start(std::slice::from_ref(client), &["a"], 3, Some(20));
    for replica in &fleet.replicas {
        eventually(true, async || {
            replica
                .process
                .log()
                .matches("serving a new certificate")
                .count()
                >= 3
        })
        .await;
    }
    assert_eq!(load.stop().await.failures(), Default::default());
    client
        .send("DELETE", "/api/v1/namespaces/a/pods", &Value::Null)
        .await
        .unwrap();
    wait_for_used(client, &quota, "pods=0,requests.cpu=0").await;
    assert_eq!(
        client
            .items("/api/v1/namespaces/default/events?fieldSelector=reason=Refused")
            .await
            .len(),
        1
    );
    client.delete(&quota).await.unwrap();
    eventually(0, async || client.items(crate::LEDGERS).await.len()).await;
    for replica in &fleet.replicas {
        let log = replica.process.log();
        assert!(
            !log.contains("forbidden")
                && log
                    .lines()
                    .all(|line| serde_json::from_str::<Value>(line).is_ok()),
            "{log}"
        );
    }

    client
        .enforce(&cluster_quota("team", json!({"pods": "0"})))
        .await;
    plane.kubectl("delete -k manifests");
    assert_eq!(client.items(CONFIGURATIONS).await, [Value::Null; 0]);
    drop(fleet);
    client.create([pod("a/afterwards", "1")]).await;
}
