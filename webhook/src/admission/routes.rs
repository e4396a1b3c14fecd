//! `POST /validate` and `/validate/fail-open`: bounds what a request may cost before any of it is
//! believed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Extension, Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use http::header::{CONNECTION, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, StatusCode};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kquota_evaluators::{FailurePolicy, Uid};
use serde::Deserialize;

use super::answer::Answer;
use super::body::{Bodies, Rejection};
use super::handler::{Admission, Call};
use super::review::Review;

pub(crate) const PATH: &str = "/validate";
/// Follows the path for webhooks that fail open. A replica that knows no quota yet still knows to
/// admit those calls.
pub(crate) const FAIL_OPEN: &str = "/fail-open";
/// The longest that a request waits for room, within the shipped webhooks' timeout of 10 s.
pub const LONGEST_WAIT: Duration = Duration::from_millis(8_900);
/// Two objects of etcd's 1.5 MiB in which JSON escapes every byte sixfold, with room to spare.
const BODIES_MIB: usize = 20;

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
    /// The webhook's routes.
    pub fn router(self: &Arc<Self>) -> Router {
        let service = Service {
            admission: self.clone(),
            bodies: Bodies::within(BODIES_MIB),
        };
        Router::new()
            .route(PATH, post(validate).layer(Extension(FailurePolicy::Fail)))
            .route(
                &format!("{PATH}{FAIL_OPEN}"),
                post(validate).layer(Extension(FailurePolicy::Ignore)),
            )
            .with_state(Arc::new(service))
    }
}

async fn validate(
    State(service): State<Arc<Service>>,
    Extension(on_failure): Extension<FailurePolicy>,
    Query(parameters): Query<Parameters>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let began = Instant::now();
    let call = Call {
        deadline: began + patience(&parameters),
        on_failure,
    };
    let (result, response) = match answer(&service, &headers, body, call).await {
        Ok(answered) => answered,
        Err((code @ StatusCode::TOO_MANY_REQUESTS, message)) => (
            Some("delayed"),
            (code, [(RETRY_AFTER, "1")], message).into_response(),
        ),
        Err(rejection) => (Some("invalid"), rejection.into_response()),
    };
    if let Some(result) = result {
        service
            .admission
            .metrics
            .count_decision(result, began.elapsed());
    }
    response
}

/// A second less than the API server's timeout, but enough for one write even if that is a second.
fn patience(parameters: &Parameters) -> Duration {
    let timeout = parameters
        .timeout
        .as_ref()
        .and_then(|text| text.parse::<SignedDuration>().ok());
    let spare = timeout.map(|timeout| {
        timeout
            .unsigned_abs()
            .saturating_sub(Duration::from_millis(1_100))
    });
    spare.map_or(LONGEST_WAIT, |spare| {
        spare.clamp(Duration::from_millis(500), LONGEST_WAIT)
    })
}

async fn answer(
    service: &Service,
    headers: &HeaderMap,
    body: Body,
    call: Call,
) -> Result<(Option<&'static str>, Response), Rejection> {
    let (uid, write) = {
        let bytes = service.bodies.read(headers, body).await?;
        let review = Review::parse(&bytes).map_err(|message| (StatusCode::BAD_REQUEST, message))?;
        if review.is_probe(&service.admission.handle.settings().namespace) {
            return Ok(respond(Answer::ProbeArrived, &review.uid));
        }
        let (version, terms) = {
            let cache = service.admission.handle.read();
            (
                cache.context().version,
                cache.field_terms(&review.resource()),
            )
        };
        (
            review.uid.clone(),
            review.write(version, &terms, Timestamp::now()),
        )
    };
    let answer = match write {
        Ok(Some(write)) => service.admission.decide(write, call).await,
        Err(message) if !call.fails_open() => Answer::Invalid(message),
        Ok(None) | Err(_) => Answer::allowed(),
    };
    Ok(respond(answer, &uid))
}

fn respond(answer: Answer, uid: &Uid) -> (Option<&'static str>, Response) {
    let result = answer.result();
    let is_behind = matches!(&answer, Answer::Delayed(delayed) if delayed.replica_is_behind);
    let mut response = Json(answer.into_review(uid)).into_response();
    if is_behind {
        response
            .headers_mut()
            .insert(CONNECTION, HeaderValue::from_static("close"));
    }
    (result, response)
}
