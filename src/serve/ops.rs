//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use kquota_client::PathAccess;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::health::Health;
use super::scrapers::{self, Scrapers};

/// Who may read `/metrics`, which has every team's figures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MetricsAccess {
    /// A client that comes over TLS, with a token whose user may `get` that path.
    Authorized,
    /// Any client.
    Anyone,
}

/// How a request has come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transport {
    Plain,
    Tls,
}

pub(super) struct Ops {
    health: Arc<Health>,
    registry: Registry,
    /// `None` if anyone may read the metrics.
    scrapers: Option<Scrapers>,
    ready: Gauge,
}

impl Ops {
    pub(super) fn new(
        health: Arc<Health>,
        mut registry: Registry,
        scrapers: Option<Scrapers>,
    ) -> Self {
        let ready = Gauge::default();
        registry.register(
            "ready",
            "Whether this replica can decide; /readyz says why not",
            ready.clone(),
        );
        Self {
            health,
            registry,
            scrapers,
            ready,
        }
    }

    pub(super) fn router(self) -> Router {
        Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
            .route(scrapers::PATH, get(metrics))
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

async fn authorize(
    scrapers: &Scrapers,
    transport: Transport,
    headers: &HeaderMap,
) -> Result<(), (StatusCode, &'static str)> {
    let unauthorized = (
        StatusCode::UNAUTHORIZED,
        "/metrics needs https and a valid bearer token, or kquota serve --insecure-metrics\n",
    );
    let credentials = headers.get(AUTHORIZATION);
    let token = credentials.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let (Transport::Tls, Some(token)) = (transport, token) else {
        return Err(unauthorized);
    };
    match scrapers.access(token).await {
        Some(PathAccess::Allowed) => Ok(()),
        Some(PathAccess::Unauthenticated) => Err(unauthorized),
        Some(PathAccess::Forbidden) => Err((
            StatusCode::FORBIDDEN,
            "this user may not get /metrics; bind the ClusterRole kquota-metrics-reader to it\n",
        )),
        None => Err((
            StatusCode::SERVICE_UNAVAILABLE,
            "the token cannot be reviewed just now\n",
        )),
    }
}

async fn metrics(
    State(ops): State<Arc<Ops>>,
    Extension(transport): Extension<Transport>,
    headers: HeaderMap,
) -> Response {
    if let Some(scrapers) = &ops.scrapers
        && let Err(refusal) = authorize(scrapers, transport, &headers).await
    {
        return refusal.into_response();
    }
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
