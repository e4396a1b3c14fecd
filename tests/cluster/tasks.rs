//! A replica in this process, whose calls to a real API server pass a filter that throttles or fails
//! them.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::response::IntoResponse;
use clap::Parser;
use http::StatusCode;
use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{ControlPlane, InTree, eventually, free_port};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::filter::{Filter, serve_filtered};

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    flags: kquota::ServeFlags,
}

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
async fn serve(plane: &ControlPlane, port: u16, filter: Filter) -> anyhow::Result<()> {
    let (kubeconfig, _filter) =
        serve_filtered(plane, &plane.kquota_kubeconfig().await, filter).await;
    let command = Command::parse_from([
        "serve",
        &format!("--kubeconfig={}", kubeconfig.display()),
        &format!("--listen=127.0.0.1:{port}"),
        &format!("--advertise-url=https://127.0.0.1:{port}"),
        "--ops-listen=127.0.0.1:0",
    ]);
    command.flags.serve(std::future::pending()).await
}

/// Each case makes one task log a line, and the log panics. All runs on one thread, so that the
/// subscriber is that of every task.
#[tokio::test]
#[ignore = "long: .ci/run runs it"]
async fn a_panic_in_a_watch_a_ledger_call_or_a_connection_ends_the_replica() {
    let plane = plane_with_a_quota().await;
    let port = free_port();
    // While only one subscriber exists, tracing asks the thread that first reaches a log line whether
    // anyone wants it, and keeps the answer. That thread may be another test's.
    let _second = tracing_subscriber::registry().set_default();
    for (logged_by, failing_call) in [
        (
            "kquota_controller::cache::sync_state=warn",
            Some("GET /api/v1/pods?"),
        ),
        (
            "kquota_webhook::admission::ledger::driver=warn",
            Some("GET /apis/kquota.dev/v1alpha1/namespaces/kquota-system/quotaledgers/"),
        ),
        ("kquota::serve::connection=debug", None),
    ] {
        let panic_on_log = || -> std::io::Sink { panic!("injected") };
        let log = tracing_subscriber::fmt()
            .with_env_filter(logged_by)
            .with_writer(panic_on_log);
        let _subscriber = log.finish().set_default();
        let filter: Filter = Arc::new(move |request| {
            let fails = failing_call.is_some_and(|call| request.starts_with(call));
            fails.then(|| StatusCode::FORBIDDEN.into_response())
        });
        let provoke = async {
            for _ in 0..60 {
                let pod = pod(&format!("a/p{}", fastrand::u32(..)), "1");
                if failing_call.is_some() {
                    drop(plane.client.try_create(&pod).await);
                } else if let Ok(mut stream) =
                    tokio::net::TcpStream::connect(("127.0.0.1", port)).await
                {
                    drop(stream.write_all(b"not TLS\r\n").await);
                }
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        };
        tokio::select! {
            ended = serve(&plane, port, filter) => assert!(ended.unwrap_err().to_string().contains("died")),
            () = provoke => panic!("the replica survived a panic in {logged_by}"),
        }
        // The listener closes once the aborted tasks have been dropped.
        eventually(true, async || {
            std::net::TcpListener::bind(("127.0.0.1", port)).is_ok()
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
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
#[ignore = "long: .ci/run runs it"]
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
