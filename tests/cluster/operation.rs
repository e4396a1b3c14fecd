//! Running a server: readiness, metrics, certificates from files, and being watched.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use kquota_testkit::objects::{cluster_quota, namespace, pod, resource_quota};
use kquota_testkit::{ControlPlane, InTree, Replica, eventually, free_port};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};

use crate::caller::{Caller, trusting};
use crate::{KQUOTA, holds, served, wait_for_used};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_replica_says_why_it_is_not_ready_and_without_a_webhook_only_counts() {
    let plane = ControlPlane::start(InTree::On).await;
    plane.install_without_crds().await;
    let mut replica = Replica::spawn(
        KQUOTA.as_ref(),
        &plane.kquota_kubeconfig().await,
        free_port(),
        &["--no-webhook", "--workers=3"],
    );
    let client = &plane.client;
    let missing = "not ready: clusterquotas.kquota.dev: the cluster does not serve this kind; is its CRD installed?\n";
    eventually(missing.to_owned(), async || replica.ops("/readyz").await).await;
    assert_eq!(
        (
            replica.ops("/healthz").await.as_str(),
            replica.metric("kquota_workers").await
        ),
        ("ok\n", Some(3.0))
    );
    assert_eq!(replica.metric("kquota_ready").await, Some(0.0));
    plane.kubectl("apply -f manifests/crds/");
    replica.ready().await;
    assert_eq!(replica.metric("kquota_ready").await, Some(1.0));

    let quota = cluster_quota("team", json!({"pods": "0"}));
    let untouched = resource_quota("default/q", json!({"pods": "1"}));
    client
        .create([
            untouched.clone(),
            namespace("a", "team"),
            quota.clone(),
            pod("a/p", "1"),
        ])
        .await;
    wait_for_used(client, &quota, "pods=1").await;
    assert_eq!(client.read(&untouched).await["status"], json!({}));
    replica.process.terminate();
    assert!(replica.process.exit_status().await.success());
    client
        .patch(&quota, "", json!({"spec": {"hard": {"pods": "5"}}}))
        .await
        .unwrap();
    assert!(
        crate::kquota(&plane.kubeconfig, &["status"])
            .1
            .contains("its status is not yet of the present spec")
    );
    assert_eq!(
        client
            .get("/apis/coordination.k8s.io/v1/namespaces/kquota-system/leases/kquota")
            .await["spec"]["holderIdentity"],
        Value::Null
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn an_idle_server_writes_only_its_lease_and_a_deleted_quota_leaves_no_series() {
    let (plane, replica, client) = served().await;
    let quota = cluster_quota("team", json!({"pods": "90"}));
    client.create([namespace("a", "team")]).await;
    client.enforce(&quota).await;
    let mut watcher = Command::new(KQUOTA)
        .args(["status", "--watch", "-o", "json", "--kubeconfig"])
        .arg(&plane.kubeconfig)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    client
        .create((0..3).map(|index| pod(&format!("a/p{index}"), "1")))
        .await;
    wait_for_used(&client, &quota, "pods=3").await;
    eventually(0, async || holds(&client).await).await;

    let writes = async || {
        let metrics = client.text("/metrics").await.unwrap();
        let is_write = |line: &&str| {
            line.starts_with("apiserver_request_total")
                && ["POST", "PUT", "PATCH", "APPLY", "DELETE"]
                    .iter()
                    .any(|verb| line.contains(verb))
        };
        metrics
            .lines()
            .filter(is_write)
            .filter(|line| !line.contains("leases"))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    let before = writes().await;
    tokio::time::sleep(Duration::from_secs(6)).await;
    assert!(before.iter().any(|line| line.contains("quotaledgers")));
    assert_eq!(writes().await, before);

    watcher.kill().unwrap();
    let last = BufReader::new(watcher.stdout.take().unwrap())
        .lines()
        .last()
        .unwrap()
        .unwrap();
    watcher.wait().unwrap();
    let last = &serde_json::from_str::<Value>(&last).unwrap()["quotas"][0];
    assert_eq!(
        (&last["used"]["pods"], &last["reserved"]["pods"]),
        (&json!("3"), &json!("0"))
    );

    let labels = r#"{kind="ClusterQuota",quota_namespace="",quota="team",resource="pods"}"#;
    for (series, want) in [
        (format!("kquota_quota_used{labels}"), 3.0),
        (format!("kquota_quota_hard{labels}"), 90.0),
        (format!("kquota_quota_reserved{labels}"), 0.0),
        (
            r#"kquota_admission_decisions_total{result="allowed"}"#.into(),
            3.0,
        ),
        ("kquota_admission_duration_seconds_count".into(), 3.0),
        ("kquota_ledger_conflicts_total".into(), 0.0),
        ("kquota_leader".into(), 1.0),
    ] {
        assert_eq!(replica.metric(&series).await, Some(want), "{series}");
    }
    let metrics = replica.ops("/metrics").await;
    assert!(!metrics.contains("kquota_namespace_used"), "it is opt-in");
    let page =
        std::fs::read_to_string(kquota_testkit::repository().join("docs/monitoring.md")).unwrap();
    for name in metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
    {
        assert!(
            page.contains(&format!("`{name}")),
            "docs/monitoring.md does not list {name}"
        );
    }
    client.delete(&quota).await.unwrap();
    eventually(false, async || {
        replica.ops("/metrics").await.contains("team")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn certificate_files_are_reloaded_and_a_client_ca_keeps_strangers_out() {
    type Issued = rcgen::CertifiedKey<rcgen::KeyPair>;

    let plane = ControlPlane::start(InTree::On).await;
    let issue = |name: &str| {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        std::fs::write(
            plane.folder().join(format!("{name}.key")),
            issued.signing_key.serialize_pem(),
        )
        .unwrap();
        std::fs::write(
            plane.folder().join(format!("{name}.crt")),
            issued.cert.pem(),
        )
        .unwrap();
        issued
    };
    let first = issue("own");
    let known = issue("client");
    let stranger = issue("stranger");
    let flags = [
        ("tls-cert-file", "own.crt"),
        ("tls-key-file", "own.key"),
        ("client-ca", "client.crt"),
    ];
    let flags =
        flags.map(|(flag, name)| format!("--{flag}={}", plane.folder().join(name).display()));
    let replica = Replica::start(KQUOTA, &plane, &flags.each_ref().map(String::as_str)).await;
    let status = async |server: &Issued, client: Option<&Issued>| {
        let config = trusting(server.cert.pem().as_bytes());
        let config = match client {
            Some(own) => config
                .with_client_auth_cert(
                    vec![own.cert.der().clone()],
                    PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap(),
                )
                .unwrap(),
            None => config.with_no_client_auth(),
        };
        Caller::with(config, replica.port).post("{}").await.0
    };
    assert_eq!(
        [
            status(&first, Some(&known)).await,
            status(&first, Some(&stranger)).await,
            status(&first, None).await
        ],
        [400, 0, 0]
    );
    let second = issue("own");
    eventually(400, async || status(&second, Some(&known)).await).await;
    assert_eq!(status(&first, Some(&known)).await, 0);

    // rcgen's certificates last until the year 4096.
    let expiry = replica.metric("kquota_certificate_expiry_timestamp_seconds");
    assert_eq!(expiry.await, Some(67_090_118_400.0));
}
