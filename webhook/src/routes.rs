//! `POST /validate`: bounds what a request may cost before any of it is believed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::Admission;
use crate::body::{Bodies, Rejection};
use crate::review::{Answer, Remarks, Review};

pub const PATH: &str = "/validate";
/// The longest that a request waits for room. The answer follows within 3 s.
const LONGEST_WAIT: Duration = Duration::from_millis(2_900);

struct Service {
    admission: Arc<Admission>,
    bodies: Bodies,
}

#[derive(Deserialize)]
struct Parameters {
    /// How long the API server waits, such as `10s`.
    timeout: Option<String>,
}

impl Admission {
    /// The webhook's one route.
    pub fn router(self: &Arc<Self>) -> Router {
        let service = Service { admission: self.clone(), bodies: Bodies::new() };
        Router::new().route(PATH, post(validate)).with_state(Arc::new(service))
    }
}

async fn validate(
    State(service): State<Arc<Service>>,
    Query(parameters): Query<Parameters>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let began = Instant::now();
    let (result, response) = match answer(&service, &headers, body, began + patience(&parameters)).await {
        Ok(answered) => answered,
        Err((code @ StatusCode::TOO_MANY_REQUESTS, message)) => {
            ("delayed", (code, [(RETRY_AFTER, "1")], message).into_response())
        }
        Err(rejection) => ("invalid", rejection.into_response()),
    };
    service.admission.metrics.count_decision(result, began.elapsed());
    response
}

/// A second less than the API server's timeout, but enough for one write even if that is a second.
fn patience(parameters: &Parameters) -> Duration {
    let timeout = parameters.timeout.as_ref().and_then(|text| text.parse::<SignedDuration>().ok());
    let spare = timeout.map(|timeout| timeout.unsigned_abs().saturating_sub(Duration::from_millis(1_100)));
    spare.map_or(LONGEST_WAIT, |spare| spare.clamp(Duration::from_millis(500), LONGEST_WAIT))
}

async fn answer(
    service: &Service,
    headers: &HeaderMap,
    body: Body,
    deadline: Instant,
) -> Result<(&'static str, Response), Rejection> {
    let media = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if !media.is_some_and(|media| media.trim().eq_ignore_ascii_case("application/json")) {
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "the content type must be application/json".into()));
    }
    let (uid, write) = {
        let bytes = service.bodies.read(body).await?;
        let review = Review::parse(&bytes).map_err(|message| (StatusCode::BAD_REQUEST, message))?;
        (review.uid.clone(), review.write(Timestamp::now()))
    };
    let answer = match write {
        Ok(Some(write)) => service.admission.decide(write, deadline).await,
        Ok(None) => Answer::Allowed(Remarks::default()),
        Err(message) => Answer::Invalid(message),
    };
    Ok((answer.result(), Json(answer.into_review(&uid)).into_response()))
}
