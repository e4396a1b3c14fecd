//! Sends requests, and gives up on connections that have gone silent.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Method, Request, Response};
use kube::client::Body;
use kube::core::Status;
use kube::core::response::StatusDetails;
use parking_lot::RwLock;
use tokio::time::Instant;

use crate::{Backoff, Error};

/// As often as client-go repeats a request.
const MOST_REPEATS: usize = 10;

pub(crate) struct Transport {
    client: RwLock<Arc<kube::Client>>,
    /// How to make another client.
    config: kube::Config,
    /// Whether a call that the API server puts off is repeated.
    is_patient: bool,
    interruptions: AtomicU64,
}

impl Transport {
    pub(crate) fn new(config: kube::Config) -> Result<Self, kube::Error> {
        Ok(Self {
            client: RwLock::new(Arc::new(config.clone().try_into()?)),
            config,
            is_patient: false,
            interruptions: AtomicU64::new(0),
        })
    }

    /// A transport over these connections, for a caller that has no retry of its own.
    pub(crate) fn patient(&self) -> Self {
        Self {
            client: RwLock::new(self.client()),
            config: self.config.clone(),
            is_patient: true,
            interruptions: AtomicU64::new(0),
        }
    }

    /// How often a call or a watch has found the API server away.
    pub(crate) fn interruptions(&self) -> u64 {
        self.interruptions.load(Ordering::Relaxed)
    }

    pub(crate) fn note_interruption(&self) {
        self.interruptions.fetch_add(1, Ordering::Relaxed);
    }

    /// The client for the next call.
    pub(crate) fn client(&self) -> Arc<kube::Client> {
        self.client.read().clone()
    }

    /// Sends a request, and gives its reply to `read` as it arrives. Each try has `limit` for both.
    pub(crate) async fn call<T, Reading: Future<Output = Result<T, Error>>>(
        &self,
        request: Request<Vec<u8>>,
        limit: Duration,
        read: impl FnOnce(Body) -> Reading,
    ) -> Result<T, Error> {
        let send = |client: Arc<kube::Client>| {
            let request = request.clone();
            async move {
                let began = Instant::now();
                Ok((send(&client, request).await?, client, began))
            }
        };
        let (body, client, began) = self.attempt(request.method(), limit, send).await?;
        let time_left = limit.saturating_sub(began.elapsed());
        let result = self.within(time_left, &client, read(body)).await?;
        result.inspect_err(|error| self.note_if_outage(error))
    }

    /// Runs `call` within `limit`. A patient transport repeats it while the API server puts it off.
    pub(crate) async fn attempt<T, Call: Future<Output = Result<T, Error>>>(
        &self,
        method: &Method,
        limit: Duration,
        call: impl Fn(Arc<kube::Client>) -> Call,
    ) -> Result<T, Error> {
        let mut repeats_left = if self.is_patient { MOST_REPEATS } else { 0 };
        let mut backoff = Backoff::default();
        loop {
            let client = self.client();
            match self.within(limit, &client, call(client.clone())).await? {
                Err(error) if repeats_left > 0 && is_put_off(method, &error) => {
                    repeats_left -= 1;
                    tokio::time::sleep(backoff.pause(Some(&error))).await;
                }
                result => return result.inspect_err(|error| self.note_if_outage(error)),
            }
        }
    }

    fn note_if_outage(&self, error: &Error) {
        if error.is_outage() {
            self.note_interruption();
        }
    }

    /// Runs one step of a call on `client`, within `limit`.
    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        client: &Arc<kube::Client>,
        step: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let result = tokio::time::timeout(limit, step).await;
        if result.is_err() {
            self.note_interruption();
            self.replace(client);
        }
        result.map_err(|_| Error::Timeout)
    }

    /// What silenced one connection has probably silenced the idle ones too, and each would cost a
    /// call its whole time limit. A new client has none.
    fn replace(&self, silent: &Arc<kube::Client>) {
        if !Arc::ptr_eq(&self.client.read(), silent) {
            return;
        }
        match kube::Client::try_from(self.config.clone()) {
            Ok(client) => *self.client.write() = Arc::new(client),
            Err(error) => tracing::warn!(%error, "cannot make new connections to the API server"),
        }
    }
}

/// A webhook's 429 without Retry-After says that waiting is no use, but no webhook sees a read.
fn is_put_off(method: &Method, error: &Error) -> bool {
    let is_read = method == Method::GET;
    error.retry_after().is_some() || (is_read && error.code() == Some(429))
}

/// A response that is no error. kube's own calls drop Retry-After, which a throttled request gets
/// only as a header.
pub(crate) async fn send(client: &kube::Client, request: Request<Vec<u8>>) -> Result<Body, Error> {
    let response = client.send(request.map(Body::from)).await?;
    if response.status().is_client_error() || response.status().is_server_error() {
        return Err(Error::Status(Box::new(status_of(response).await?)));
    }
    Ok(response.into_body())
}

async fn status_of(response: Response<Body>) -> Result<Status, Error> {
    let (head, body) = response.into_parts();
    let bytes = body.collect_bytes().await?;
    let mut status = serde_json::from_slice::<Status>(&bytes)
        .unwrap_or_else(|_| Status::failure(String::from_utf8_lossy(&bytes).trim(), ""))
        .with_code(head.status.as_u16());
    if let Some(seconds) = head
        .headers
        .get(RETRY_AFTER)
        .and_then(|value| value.to_str().ok()?.parse().ok())
    {
        let details: StatusDetails = serde_json::from_value(serde_json::json!({}))?;
        status.details.get_or_insert(details).retry_after_seconds = seconds;
    }
    Ok(status)
}
