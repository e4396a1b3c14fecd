//! A replica in this process, whose calls to a real API server pass a filter that throttles them or
//! panics.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::response::IntoResponse;
use http::StatusCode;
use kquota_controller::Settings;
use kquota_controller::api::Api;
use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{ControlPlane, InTree, eventually, free_port};
use kquota_webhook::{Certificate, MetricsAccess, OpsSettings, WebhookSettings};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::filter::{Filter, filtered};

async fn plane_with_a_quota() -> ControlPlane {
    let plane = ControlPlane::start(InTree::On).await;
    plane.install().await;
    plane
        .client
        .create([
            namespace("a", "team"),
            cluster_quota("team", json!({"pods": "9"})),
        ])
        .await;
    plane
}

/// Runs until the replica ends by itself.
async fn serve(
    plane: &ControlPlane,
    port: u16,
    filter: Filter,
) -> Result<(), kquota_webhook::Error> {
    let router = filtered(&plane.kquota_kubeconfig().await, filter);
    let api = Api::new(kube::Client::new(router, "default"));
    let mut settings = Settings::new("kquota-system".into(), format!("replica-{port}"));
    settings.webhook = true;
    let listen = SocketAddr::from(([127, 0, 0, 1], port));
    let mut webhook = WebhookSettings::new(
        listen,
        Certificate::Own {
            lifetime: Duration::from_hours(1),
        },
    );
    webhook.advertise_url = Some(format!("https://{listen}").parse().unwrap());
    let ops = OpsSettings {
        listen: ([127, 0, 0, 1], 0).into(),
        metrics: MetricsAccess::Authorized,
    };
    kquota_webhook::serve(api, settings, ops, Some(webhook), std::future::pending()).await
}

/// Repeats `provoke` until the replica has ended with an error.
async fn assert_ends(plane: &ControlPlane, port: u16, filter: Filter, provoke: impl AsyncFn()) {
    let provoking = async {
        for _ in 0..60 {
            provoke().await;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    tokio::select! {
        ended = serve(plane, port, filter) => assert!(ended.unwrap_err().to_string().contains("died")),
        () = provoking => panic!("the replica is still running"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_in_a_feed_or_in_a_ledger_call_ends_the_replica() {
    let plane = plane_with_a_quota().await;
    let port = free_port();
    for call in [
        "GET /api/v1/pods?",
        "GET /apis/kquota.dev/v1alpha1/namespaces/kquota-system/quotaledgers/",
    ] {
        let filter: Filter =
            Arc::new(move |request| request.starts_with(call).then(|| panic!("injected")));
        let create = async || {
            drop(
                plane
                    .client
                    .try_create(&pod(&format!("a/p{}", fastrand::u32(..)), "1"))
                    .await,
            );
        };
        assert_ends(&plane, port, filter, create).await;
        // The listener closes once the aborted tasks have been dropped.
        eventually(true, async || {
            std::net::TcpListener::bind(("127.0.0.1", port)).is_ok()
        })
        .await;
    }
}

/// On one thread, so that the subscriber is that of every task.
#[tokio::test]
async fn a_panic_while_serving_a_connection_ends_the_replica() {
    let plane = plane_with_a_quota().await;
    let panic_on_log = || -> std::io::Sink { panic!("injected") };
    let log = tracing_subscriber::fmt()
        .with_env_filter("kquota_webhook::process::connection=debug")
        .with_writer(panic_on_log);
    // While only one subscriber exists, tracing asks the thread that first reaches a log line whether
    // anyone wants it, and keeps the answer. That thread may be another test's.
    let _second = tracing_subscriber::registry().set_default();
    let _subscriber = log.finish().set_default();
    let port = free_port();
    let fail_a_handshake = async || {
        if let Ok(mut stream) = tokio::net::TcpStream::connect(("127.0.0.1", port)).await {
            drop(stream.write_all(b"not TLS\r\n").await);
        }
    };
    assert_ends(&plane, port, Arc::new(|_| None), fail_a_handshake).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn lists_and_watches_back_off_and_obey_retry_after() {
    let plane = plane_with_a_quota().await;
    let tries = Arc::new(Mutex::new([Vec::new(), Vec::new(), Vec::new()]));
    let noted = tries.clone();
    let filter: Filter = Arc::new(move |request| {
        // As API Priority and Fairness answers: in plain text, with the time only in a header.
        let throttled = (
            StatusCode::TOO_MANY_REQUESTS,
            [("retry-after", "3")],
            "Too many requests",
        )
            .into_response();
        let is_watch = request.contains("watch=true");
        let (series, answer) = match request.split('?').next()? {
            "GET /api/v1/pods" if is_watch => (0, throttled),
            "GET /api/v1/resourcequotas" => (1, throttled),
            "GET /api/v1/namespaces" if is_watch => {
                (2, StatusCode::INTERNAL_SERVER_ERROR.into_response())
            }
            _ => return None,
        };
        noted.lock().unwrap()[series].push(Instant::now());
        Some(answer)
    });
    let enough = async || {
        tries
            .lock()
            .unwrap()
            .iter()
            .zip([3, 3, 7])
            .all(|(tries, wanted)| tries.len() >= wanted)
    };
    tokio::select! {
        ended = serve(&plane, free_port(), filter) => panic!("{ended:?}"),
        () = eventually(true, enough) => {}
    }
    // These are lower bounds, which no slow machine can break.
    let [watch, list, failing] = &*tries.lock().unwrap();
    for throttled in [watch, list] {
        assert!(
            throttled
                .windows(2)
                .all(|pair| pair[1] - pair[0] >= Duration::from_secs(3)),
            "{throttled:?}"
        );
    }
    assert!(
        failing[6] - failing[0] >= Duration::from_secs(6),
        "{failing:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_whose_version_has_expired_is_followed_by_a_list() {
    let plane = plane_with_a_quota().await;
    let calls = Arc::new(Mutex::new(Vec::new()));
    let noted = calls.clone();
    let filter: Filter = Arc::new(move |request| {
        let query = request.strip_prefix("GET /api/v1/resourcequotas?")?;
        let is_watch = query.contains("watch=true");
        let verb = if is_watch { "watch" } else { "list" };
        noted.lock().unwrap().push(verb);
        let expired = json!({"type": "ERROR", "object": {"code": 410, "reason": "Expired"}});
        is_watch.then(|| format!("{expired}\n").into_response())
    });
    tokio::select! {
        ended = serve(&plane, free_port(), filter) => panic!("{ended:?}"),
        () = eventually(true, async || calls.lock().unwrap().len() >= 4) => {}
    }
    assert_eq!(
        calls.lock().unwrap()[..4],
        ["list", "watch", "list", "watch"]
    );
}
