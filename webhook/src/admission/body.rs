//! Reads request bodies within a limit on each, and a limit on all of them together.

use std::ops::Deref;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures::StreamExt;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

const MIB: usize = 1 << 20;
/// A body up to this size needs none of the shared memory, so large bodies cannot crowd out
/// ordinary ones.
const ORDINARY: usize = 64 << 10;
/// The webhooks' timeout, so that no body is given up on while a busy API server is still sending
/// it.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Why a request is not a review that can be answered. With `failurePolicy: Fail` the API server
/// then refuses it.
pub(crate) type Rejection = (StatusCode, String);

pub(crate) struct Bodies {
    /// The most bytes of one body, and of all large ones together.
    limit: usize,
    memory: Semaphore,
}

/// A body, which keeps its part of the shared memory while it is being decoded.
pub(crate) struct Received<'a> {
    bytes: Vec<u8>,
    _memory: Option<SemaphorePermit<'a>>,
}

impl Deref for Received<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Bodies {
    pub(crate) fn within(mebibytes: usize) -> Self {
        Self {
            limit: mebibytes * MIB,
            memory: Semaphore::new(mebibytes * MIB),
        }
    }

    pub(crate) async fn read(
        &self,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<Received<'_>, Rejection> {
        let media = headers
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok()?.split(';').next());
        if !media.is_some_and(|media| media.trim().eq_ignore_ascii_case("application/json")) {
            return Err((
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the content type must be application/json".into(),
            ));
        }
        self.receive(body).await
    }

    async fn receive(&self, body: Body) -> Result<Received<'_>, Rejection> {
        let deadline = Instant::now() + TIMEOUT;
        // The API server always gives the length.
        let announced = body.size_hint().exact();
        let length = announced.map_or(Ok(self.limit), usize::try_from);
        let length = length.unwrap_or(usize::MAX);
        if length > self.limit {
            return Err(self.too_large());
        }
        let memory = self.wait_for_memory(length, deadline).await?;
        let Ok(bytes) = timeout_at(deadline, self.collect(body, length)).await else {
            let message = format!("the body did not arrive within {TIMEOUT:?}");
            return Err((StatusCode::REQUEST_TIMEOUT, message));
        };
        Ok(Received {
            bytes: bytes?,
            _memory: memory,
        })
    }

    /// Large bodies take turns, and what has not been read waits in the kernel and at its sender.
    async fn wait_for_memory(
        &self,
        length: usize,
        deadline: Instant,
    ) -> Result<Option<SemaphorePermit<'_>>, Rejection> {
        if length <= ORDINARY {
            return Ok(None);
        }
        let bytes = u32::try_from(length).map_err(|_| self.too_large())?;
        let Ok(Ok(permit)) = timeout_at(deadline, self.memory.acquire_many(bytes)).await else {
            let message = "too many large bodies are being read".into();
            return Err((StatusCode::TOO_MANY_REQUESTS, message));
        };
        Ok(Some(permit))
    }

    /// The buffer is allocated once. One that grew would leave several times its size in holes.
    async fn collect(&self, body: Body, length: usize) -> Result<Vec<u8>, Rejection> {
        let mut bytes = Vec::with_capacity(length);
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| {
                let message = format!("cannot read the body: {error}");
                (StatusCode::BAD_REQUEST, message)
            })?;
            if bytes.len() + chunk.len() > length {
                return Err(self.too_large());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    fn too_large(&self) -> Rejection {
        let message = format!("the body is larger than {} MiB", self.limit / MIB);
        (StatusCode::PAYLOAD_TOO_LARGE, message)
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::{poll, stream};

    use super::*;

    fn unannounced(bytes: &[u8]) -> Body {
        let chunks = bytes.chunks(999).map(|chunk| chunk.to_vec());
        Body::from_stream(stream::iter(Vec::from_iter(chunks)).map(std::io::Result::Ok))
    }

    #[tokio::test]
    async fn a_body_is_read_whole_up_to_the_limit_whether_or_not_its_length_is_given() {
        let bodies = Bodies::within(1);
        let bytes = (0..=250).collect::<Vec<u8>>().repeat(MIB / 250);
        for length in [0, ORDINARY, ORDINARY + 1, MIB, MIB + 1] {
            let sent = &bytes[..length];
            for body in [Body::from(sent.to_vec()), unannounced(sent)] {
                let received = bodies.receive(body).await;
                let got = received
                    .map(|body| *body == *sent)
                    .map_err(|(code, _)| code);
                let want = (length <= MIB).then_some(true);
                assert_eq!(got, want.ok_or(StatusCode::PAYLOAD_TOO_LARGE), "{length}");
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn large_bodies_wait_for_a_budget_that_ordinary_ones_do_not_need() {
        let bodies = Bodies::within(1);
        let receive = async |length| {
            let received = bodies.receive(vec![0; length].into()).await;
            received.map_err(|(code, _)| code)
        };
        let largest = receive(MIB).await.unwrap();
        assert!(receive(ORDINARY).await.is_ok());
        let never_served = receive(ORDINARY + 1).await;
        assert_eq!(never_served.err(), Some(StatusCode::TOO_MANY_REQUESTS));

        let mut waiting = pin!(receive(ORDINARY + 1));
        assert!(poll!(&mut waiting).is_pending());
        drop(largest);
        assert!(waiting.await.is_ok());
    }
}
