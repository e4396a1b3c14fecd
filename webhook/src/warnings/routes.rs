//! `POST /validate/warn`: admits every request, with what there is to say of it in time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use http::{HeaderMap, StatusCode};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::timeout_at;

use super::Warner;
use super::reads::Unknown;
use super::subject::Subject;
use crate::admission::answer::{Answer, Notes};
use crate::admission::body::{Bodies, Rejection};
use crate::admission::review::Review;
use crate::admission::{LATENCY_BUCKETS, PATH};

/// Follows the path for the webhooks that only warn.
pub(crate) const WARN: &str = "/warn";
/// The API server waits for 2 s, and counts a later answer as a failure.
const PATIENCE: Duration = Duration::from_millis(1_500);
const MAX_AT_ONCE: usize = 64;
/// The memory for large bodies. It is apart from that of `/validate`, so that workloads cannot
/// crowd out pods.
const BODIES_MIB: usize = 4;

const WARNED: &str = "warned";
const SILENT: &str = "silent";
const UNKNOWN: &str = "unknown";

struct Service {
    warner: Arc<Warner>,
    bodies: Bodies,
    at_once: Semaphore,
    reviews: Family<[(&'static str, &'static str); 1], Counter>,
    latency: Histogram,
}

impl Warner {
    pub(crate) fn router(self: &Arc<Self>, registry: &mut Registry) -> Router {
        let service = Service {
            warner: self.clone(),
            bodies: Bodies::within(BODIES_MIB),
            at_once: Semaphore::new(MAX_AT_ONCE),
            reviews: Family::default(),
            latency: Histogram::new(LATENCY_BUCKETS),
        };
        // A series that starts at zero shows its first rise.
        for result in [WARNED, SILENT, UNKNOWN] {
            drop(service.reviews.get_or_create(&[("result", result)]));
        }
        registry.register(
            "warning_reviews",
            "Workloads and ClusterQuotas that were looked at for a warning",
            service.reviews.clone(),
        );
        registry.register(
            "warning_duration_seconds",
            "Time to look at one",
            service.latency.clone(),
        );
        Router::new()
            .route(&format!("{PATH}{WARN}"), post(warn))
            .with_state(Arc::new(service))
    }
}

async fn warn(
    State(service): State<Arc<Service>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Rejection> {
    let began = Instant::now();
    let (uid, subject) = {
        let bytes = service.bodies.read(&headers, body).await?;
        let review = Review::parse(&bytes).map_err(|message| (StatusCode::BAD_REQUEST, message))?;
        let version = service.warner.admission.handle.read().context().version;
        (
            review.uid.clone(),
            Subject::of(&review, version, &service.warner.field_terms()),
        )
    };
    let found = service.warnings(subject, began + PATIENCE).await;
    let result = match &found {
        Ok(warnings) if warnings.is_empty() => SILENT,
        Ok(_) => WARNED,
        Err(reason) => {
            tracing::debug!(%reason, "cannot tell whether a warning is due");
            UNKNOWN
        }
    };
    service.reviews.get_or_create(&[("result", result)]).inc();
    service.latency.observe(began.elapsed().as_secs_f64());

    let notes = Notes {
        warnings: found.unwrap_or_default(),
        audit: Vec::new(),
    };
    Ok(Json(Answer::Allowed(notes).into_review(&uid)))
}

impl Service {
    async fn warnings(
        &self,
        subject: Result<Option<Subject>, Unknown>,
        deadline: Instant,
    ) -> Result<Vec<String>, Unknown> {
        let Some(subject) = subject? else {
            return Ok(Vec::new());
        };
        let _permit = self.at_once.try_acquire().or(Err(Unknown::Busy))?;
        let warnings = timeout_at(deadline.into(), self.warner.warnings(subject)).await;
        warnings.or(Err(Unknown::Late))?
    }
}
