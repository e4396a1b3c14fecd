//! `POST /validate`: bounds what a request may cost before any of it is believed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures::StreamExt;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::Admission;
use crate::review::{Answer, Remarks, Review};

pub const PATH: &str = "/validate";
const MIB: usize = 1 << 20;
/// Two objects of etcd's 1.5 MiB in which JSON escapes every byte sixfold, with room to spare.
const MAX_BODY: usize = 20 * MIB;
/// All the bodies being read may take this much, beyond the first `SMALL_BODY` bytes of each. So large bodies cannot
/// crowd out ordinary ones.
const BODY_BUDGET: usize = 64 * MIB;
const SMALL_BODY: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(3);
/// The longest that a request waits for room. The answer follows within 3 s.
const LONGEST_WAIT: Duration = Duration::from_millis(2_900);

struct Service {
    admission: Arc<Admission>,
    budget: Semaphore,
}

#[derive(Deserialize)]
struct Parameters {
    /// How long the API server waits, such as `10s`.
    timeout: Option<String>,
}

impl Admission {
    /// The webhook's one route.
    pub fn router(self: &Arc<Self>) -> Router {
        let service = Service { admission: self.clone(), budget: Semaphore::new(BODY_BUDGET) };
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

/// Why a request is not a review that can be answered. With `failurePolicy: Fail` the API server then refuses it.
type Rejection = (StatusCode, String);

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
    // The body and its budget are released before any waiting.
    let (uid, write) = {
        let slow = |_| (StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {BODY_TIMEOUT:?}"));
        let (bytes, _budget) =
            tokio::time::timeout(BODY_TIMEOUT, read(body, &service.budget)).await.map_err(slow)??;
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

/// Takes budget as bytes arrive, so that a length which is promised and never sent holds none.
async fn read(body: Body, budget: &Semaphore) -> Result<(Vec<u8>, Vec<SemaphorePermit<'_>>), Rejection> {
    let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {} MiB", MAX_BODY / MIB));
    if body.size_hint().lower() > MAX_BODY as u64 {
        return Err(too_large());
    }
    let (mut bytes, mut permits, mut chunks) = (Vec::new(), Vec::new(), body.into_data_stream());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| (StatusCode::BAD_REQUEST, format!("cannot read the body: {error}")))?;
        let length = bytes.len() + chunk.len();
        if length > MAX_BODY {
            return Err(too_large());
        }
        while length > SMALL_BODY * (permits.len() + 1) {
            let overloaded = |_| (StatusCode::TOO_MANY_REQUESTS, "too many large bodies are being read".into());
            permits.push(budget.try_acquire_many(SMALL_BODY as u32).map_err(overloaded)?);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, permits))
}
