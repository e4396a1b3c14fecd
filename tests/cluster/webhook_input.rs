//! Requests that no API server would send.

use std::time::Duration;

use futures::future::join_all;
use kquota_testkit::objects::{cluster_quota, namespace, object, pod};
use kquota_testkit::{Replica, eventually};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::caller::{Caller, exchange, head, review_of};
use crate::served;

const UID: &str = "review-1";

/// The review of a good pod, with one value set.
fn with(pointer: &str, value: Value) -> String {
    let mut review = review_of(&pod("a/p", "1"));
    review["request"]["uid"] = UID.into();
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    review.pointer_mut(parent).unwrap()[key] = value;
    review.to_string()
}

fn deeply_nested() -> String {
    "[".repeat(200_000) + &"]".repeat(200_000)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn bad_input_gets_a_clear_answer_and_is_never_allowed() {
    let (_plane, replica, client) = served().await;
    client.create([namespace("a", "team")]).await;
    client
        .enforce(&cluster_quota("team", json!({"pods": "0"})))
        .await;
    let caller = Caller::new(&client, replica.port).await;
    assert_eq!(
        caller.connect().await.unwrap().get_ref().1.alpn_protocol(),
        Some(&b"http/1.1"[..])
    );
    assert_other_bodies_are_http_errors(&caller).await;
    assert_bad_reviews_are_denied(&caller).await;
    assert_unfinished_requests_do_no_harm(&caller, &replica).await;
}

async fn assert_other_bodies_are_http_errors(caller: &Caller) {
    for (body, want) in [
        ("{".to_owned(), "not an AdmissionReview"),
        (deeply_nested(), "not an AdmissionReview"),
        (with("/request", Value::Null), "not an AdmissionReview"),
        (
            with("/kind", json!("Pod")),
            "not an AdmissionReview of admission.k8s.io/v1",
        ),
        (with("/request/operation", json!("MAKE")), "unknown variant"),
    ] {
        let (code, text) = caller.post(&body).await;
        assert!(
            code == 400 && text.contains(want),
            "{body:.80}: {code} {text}"
        );
    }
    assert_eq!(
        caller
            .send((head("text/plain", 2) + "{}").as_bytes())
            .await
            .0,
        415
    );
    let too_large = head("application/json", 21 << 20);
    let words = "the body is larger than 20 MiB";
    assert_eq!(caller.send(too_large.as_bytes()).await, (413, words.into()));
    assert_eq!(caller.answer_before_closing(&too_large).await, words);
}

async fn assert_bad_reviews_are_denied(caller: &Caller) {
    let deep = deeply_nested();
    for (body, code, want) in [
        (
            with("/request/object", Value::Null),
            400,
            "the request has no object",
        ),
        (
            with("/request/object", json!({})),
            400,
            "missing field `metadata`",
        ),
        (
            with("/request/object/kind", json!("Widget")),
            400,
            "cannot read object as pods",
        ),
        (
            with(
                "/request/object/spec/containers/0/resources/requests/cpu",
                json!("2GB"),
            ),
            400,
            "is not a quantity",
        ),
        (
            with("/request/object/spec", json!("@")).replace("\"@\"", &deep),
            400,
            "cannot read object as pods",
        ),
        (
            with("/request/operation", json!("UPDATE")),
            400,
            "the request has no oldObject",
        ),
        (
            with("/request/namespace", Value::Null),
            400,
            "the request has no namespace",
        ),
        (
            with("/request/namespace", json!("absent/../x")),
            403,
            "does not exist",
        ),
        (
            with("/request/object/spec/future", json!("@")).replace("\"@\"", &deep),
            403,
            "exceeded quota: team",
        ),
        (
            with("/request/future", json!("x".repeat(7 << 20))),
            403,
            "exceeded quota: team",
        ),
    ] {
        let response =
            serde_json::from_str::<Value>(&caller.post(&body).await.1).unwrap()["response"].take();
        assert_eq!(
            (
                &response["allowed"],
                &response["status"]["code"],
                &response["uid"]
            ),
            (&json!(false), &json!(code), &json!(UID)),
            "{want}"
        );
        assert!(
            response["status"]["message"]
                .as_str()
                .unwrap()
                .contains(want),
            "{response}"
        );
    }
}

async fn assert_unfinished_requests_do_no_harm(caller: &Caller, replica: &Replica) {
    // Stalled in the body, in the headers, and before the handshake. Others are answered meanwhile.
    let half = head("application/json", 9) + "{";
    let silent = async {
        TcpStream::connect(("127.0.0.1", replica.port))
            .await
            .unwrap()
            .read(&mut [0])
            .await
            .unwrap()
    };
    let refused = pod("a/p", "1");
    let (body, headers, silent, other) = tokio::join!(
        caller.send(half.as_bytes()),
        caller.send(b"POST /vali"),
        silent,
        caller.review(&refused)
    );
    assert_eq!(
        (body.0, headers.0, silent, &other["status"]["code"]),
        (408, 0, 0, &json!(403))
    );

    // 300 MiB of bodies that never end.
    let unfinished = head("application/json", 20 << 20) + &" ".repeat(15 << 20);
    let codes = join_all((0..20).map(|_| caller.send(unfinished.as_bytes()))).await;
    assert!(
        codes.iter().all(|(code, _)| [0, 408, 429].contains(code)),
        "{codes:?}"
    );
    assert!(
        replica.process.peak_memory() < 200 << 10,
        "{} KiB",
        replica.process.peak_memory()
    );
    assert_eq!(caller.review(&refused).await["status"]["code"], 403);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_replica_that_is_behind_closes_the_connection_that_it_answers_and_no_idle_one() {
    let (_plane, replica, client) = served().await;
    // The cluster has no widgets, so the replica is behind for them, and only for them.
    let quota = cluster_quota("team", json!({"count/widgets.example.com": "1"}));
    client.create([namespace("a", "team"), quota]).await;
    let widget = object("example.com/v1", "Widget", "a/w", json!({}));
    let mut review = review_of(&widget);
    review["request"]["resource"] =
        json!({"group": "example.com", "version": "v1", "resource": "widgets"});
    let review = review.to_string();
    let request = head("application/json", review.len()) + &review;
    let caller = Caller::new(&client, replica.port).await;
    let is_behind = |body: String| body.contains("are not counted yet");
    eventually(true, async || is_behind(caller.post(&review).await.1)).await;

    let idle = caller.connect().await.unwrap();
    assert!(is_behind(caller.answer_before_closing(&request).await));
    // A replica looks at its idle connections once a second.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let (_, body) = exchange(idle, request.as_bytes()).await.unwrap();
    assert!(is_behind(body));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_malformed_stored_quota_or_ledger_stops_no_watch() {
    let (plane, _replica, client) = served().await;
    // As after an upgrade from a CRD that validated less.
    let anything = r#"[{"op":"replace","path":"/spec/versions/0/schema/openAPIV3Schema","value":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}]"#;
    plane.kubectl(&format!(
        "patch crd clusterquotas.kquota.dev quotaledgers.kquota.dev --type=json -p {anything}"
    ));
    let bad = cluster_quota("bad", json!({"pods": "many"}));
    let ledger = object(
        "kquota.dev/v1alpha1",
        "QuotaLedger",
        "kquota-system/bad",
        json!({"holds": 7}),
    );
    for object in [&bad, &ledger] {
        kquota_testkit::eventually(true, async || client.try_create(object).await.is_ok()).await;
    }
    kquota_testkit::eventually("False/InvalidSpec".to_owned(), async || {
        crate::condition(&client, &bad, "Ready").await
    })
    .await;

    let good = cluster_quota("good", json!({"cpu": "1"}));
    client
        .create([namespace("a", "good"), pod("a/absurd", "1e60")])
        .await;
    client.enforce(&good).await;
    crate::assert_refused(
        client.try_create(&pod("a/p", "1")).await,
        "exceeded quota: good",
    );
    client.delete(&pod("a/absurd", "")).await.unwrap();
    crate::wait_for_used(&client, &good, "cpu=0").await;
    client.create([pod("a/p", "1")]).await;
}
