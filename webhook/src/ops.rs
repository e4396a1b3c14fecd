//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use kquota_controller::Handle;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// One thing that a replica needs before it can decide.
#[derive(Clone)]
pub struct Readiness(Arc<Mutex<Option<String>>>);

impl Readiness {
    /// Gives the reason why it is missing, or `None` once it is there.
    pub fn set(&self, missing: Option<String>) {
        let mut known = self.0.lock();
        if let Some(reason) = missing.as_ref().filter(|_| *known != missing) {
            tracing::warn!(reason, "not ready");
        }
        *known = missing;
    }
}

pub struct Ops {
    handle: Handle,
    pub registry: Registry,
    needs: Vec<Readiness>,
    /// Only the lists at start-up count. A quota on a new kind must not make every replica unready at once.
    listed: AtomicBool,
    ready: Gauge,
}

impl Ops {
    pub fn new(handle: Handle, mut registry: Registry) -> Self {
        let ready = Gauge::default();
        registry.register("ready", "Whether this replica can decide; /readyz says why not", ready.clone());
        Self { handle, registry, needs: Vec::new(), listed: AtomicBool::new(false), ready }
    }

    pub fn need(&mut self, missing: Option<&str>) -> Readiness {
        let readiness = Readiness(Arc::new(Mutex::new(missing.map(Into::into))));
        self.needs.push(readiness.clone());
        readiness
    }

    pub fn router(self) -> Router {
        Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .with_state(Arc::new(self))
    }

    fn missing(&self) -> impl Iterator<Item = String> {
        self.cache_missing().into_iter().chain(self.needs.iter().filter_map(|need| need.0.lock().clone()))
    }

    fn cache_missing(&self) -> Option<String> {
        let cache = self.handle.read();
        cache.unready().or_else(|| {
            let listing = (!self.listed.load(Ordering::Relaxed)).then(|| cache.still_listing()).flatten();
            self.listed.store(listing.is_none(), Ordering::Relaxed);
            listing.map(|kind| format!("{kind}: the first list has not finished"))
        })
    }
}

async fn ready(State(ops): State<Arc<Ops>>) -> (StatusCode, String) {
    match ops.missing().map(|reason| format!("not ready: {reason}\n")).collect::<String>() {
        reasons if reasons.is_empty() => (StatusCode::OK, "ok\n".into()),
        reasons => (StatusCode::SERVICE_UNAVAILABLE, reasons),
    }
}

async fn metrics(State(ops): State<Arc<Ops>>) -> Response {
    ops.ready.set(ops.missing().next().is_none().into());
    let mut text = String::new();
    match prometheus_client::encoding::text::encode(&mut text, &ops.registry) {
        Ok(()) => {
            ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
