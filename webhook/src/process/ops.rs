//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::health::Health;

pub(super) struct Ops {
    pub health: Arc<Health>,
    pub registry: Registry,
    ready: Gauge,
}

impl Ops {
    pub(super) fn new(health: Arc<Health>, mut registry: Registry) -> Self {
        let ready = Gauge::default();
        registry.register(
            "ready",
            "Whether this replica can decide; /readyz says why not",
            ready.clone(),
        );
        Self {
            health,
            registry,
            ready,
        }
    }

    pub(super) fn router(self) -> Router {
        Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .with_state(Arc::new(self))
    }
}

async fn ready(State(ops): State<Arc<Ops>>) -> (StatusCode, String) {
    match ops
        .health
        .missing()
        .iter()
        .map(|reason| format!("not ready: {reason}\n"))
        .collect::<String>()
    {
        reasons if reasons.is_empty() => (StatusCode::OK, "ok\n".into()),
        reasons => (StatusCode::SERVICE_UNAVAILABLE, reasons),
    }
}

async fn metrics(State(ops): State<Arc<Ops>>) -> Response {
    ops.ready.set(ops.health.missing().is_empty().into());
    let mut text = String::new();
    match prometheus_client::encoding::text::encode(&mut text, &ops.registry) {
        Ok(()) => (
            [(
                CONTENT_TYPE,
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
            )],
            text,
        )
            .into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
