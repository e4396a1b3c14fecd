//! `check --live` and `status` where the cluster will not or cannot tell.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::response::IntoResponse;
use http::StatusCode;
use kquota_testkit::objects::{cluster_quota, deployment, namespace, pod, resource_quota};
use kquota_testkit::{ControlPlane, InTree, eventually};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use crate::filter::{Filter, serve_filtered};
use crate::{KQUOTA, file, kquota, kquota_json};

/// Runs the command line through a filter.
async fn through(plane: &ControlPlane, filter: Filter, arguments: &[&str]) -> (i32, String) {
    let (kubeconfig, _server) = serve_filtered(plane, &plane.kubeconfig, filter).await;
    block_in_place(|| kquota(&kubeconfig, arguments))
}

fn answer(code: StatusCode, to: &'static str) -> Filter {
    Arc::new(move |call| call.contains(to).then(|| code.into_response()))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn live_retries_when_it_is_throttled_and_never_passes_in_silence_when_it_is_refused() {
    let plane = ControlPlane::start(InTree::On).await;
    plane
        .client
        .create([resource_quota("default/q", json!({"pods": "1"}))])
        .await;
    let release = |replicas| {
        file(
            &plane,
            &format!("{replicas}.json"),
            &[deployment("default/web", replicas, "1")],
        )
    };

    let too_large = ["check", "--live", &release(2)];
    for (command, want) in [(&too_large[..], 1), (&["status"], 0)] {
        let is_first = AtomicBool::new(true);
        let once: Filter = Arc::new(move |call| {
            let is_throttled =
                call.contains("/resourcequotas") && is_first.swap(false, Ordering::Relaxed);
            is_throttled
                .then(|| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response())
        });
        let (code, text) = through(&plane, once, command).await;
        assert!(
            code == want && text.contains("ResourceQuota default/q"),
            "{text}"
        );
    }

    let fits = ["check", "--live", &release(1)];
    for code in [
        StatusCode::FORBIDDEN,
        StatusCode::SERVICE_UNAVAILABLE,
        StatusCode::NOT_FOUND,
    ] {
        assert_eq!(
            through(&plane, answer(code, "/"), &fits).await.0,
            2,
            "{code}"
        );
    }
    let budget = file(
        &plane,
        "budget.json",
        &[resource_quota("default/q", json!({"pods": "2"}))],
    );
    let unlisted = answer(StatusCode::FORBIDDEN, "/deployments");
    let (_, text) = through(&plane, unlisted, &["check", "--live", &budget]).await;
    assert!(
        text.contains("FAIL: incomplete, uncounted: the cluster's deployments.apps;"),
        "{text}"
    );

    let stored = resource_quota("default/q", json!({"pods": "1"}));
    let alone = file(&plane, "alone.json", std::slice::from_ref(&stored));
    let beside = file(&plane, "beside.json", &[stored, pod("default/p", "1")]);
    for (arguments, code) in [
        (&[alone.as_str()][..], 1),
        (&[&beside], 0),
        (&[&beside, "--fail-on", "stuck"], 1),
    ] {
        let unlisted = answer(StatusCode::FORBIDDEN, "/deployments");
        let arguments = [&["check", "--live"], arguments].concat();
        let (got, text) = through(&plane, unlisted, &arguments).await;
        let says_so = text.contains("the workloads under the input's quotas: they are not judged");
        assert!(got == code && says_so, "{arguments:?}: {text}");
    }

    // No API server stores such a pod today, but a later one may have fields that mean as little.
    let strange =
        json!({"metadata": {"resourceVersion": "1"}, "items": [pod("default/odd", "lots")]});
    let with_strange_pod: Filter = Arc::new(move |call| {
        call.contains("/pods")
            .then(|| axum::Json(&strange).into_response())
    });
    let (code, text) = through(&plane, with_strange_pod, &fits).await;
    let is_named = text.contains("FAIL: incomplete, uncounted: Pod default/odd;");
    assert!(code == 1 && is_named, "{text}");

    // A group that the cluster lacks is never asked about.
    plane.install().await;
    for (call, last_line) in [
        (
            "/apis/kquota.dev",
            "FAIL: incomplete, uncounted: the cluster's clusterquotas.kquota.dev;",
        ),
        (
            "/limitranges",
            "FAIL: incomplete, uncounted: the cluster's limitranges;",
        ),
        ("/pods", "FAIL: incomplete, uncounted: the cluster's pods;"),
        ("/runtimeclasses", "PASS: 1 of 1 objects"),
    ] {
        let (_, text) = through(&plane, answer(StatusCode::FORBIDDEN, call), &fits).await;
        assert!(
            text.lines().last().unwrap().starts_with(last_line),
            "{call}: {text}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_quota_that_the_server_cannot_read_is_not_passed_over() {
    let (plane, _fleet) = crate::install::installed(KQUOTA, 1, &[]).await;
    let client = &plane.client;
    client.create([namespace("a", "team")]).await;
    let check = |object: Value| {
        let path = file(&plane, "release.json", &[object]);
        kquota_json(&plane.kubeconfig, &["check", "--live", &path])
    };

    let anything = r#"[{"op":"replace","path":"/spec/versions/0/schema/openAPIV3Schema","value":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}]"#;
    plane.kubectl(&format!(
        "patch crd clusterquotas.kquota.dev --type=json -p {anything}"
    ));
    let bad = cluster_quota("bad", json!({"pods": "many"}));
    eventually(true, async || client.try_create(&bad).await.is_ok()).await;
    let (_, report) = check(deployment("a/web", 1, "1"));
    assert_eq!(report["uncounted"][0]["what"], "ClusterQuota bad");
    for command in [&["status"][..], &["status", "bad"]] {
        let (_, view) = kquota_json(&plane.kubeconfig, command);
        let warning = view["warnings"][0].as_str().unwrap();
        assert!(
            warning.starts_with("ClusterQuota bad is not enforced (InvalidSpec): "),
            "{warning}"
        );
    }
}
