//! Reads request bodies within a limit on each, and a limit on all of them together.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures::StreamExt;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use tokio::sync::Semaphore;

const MIB: usize = 1 << 20;
/// Two objects of etcd's 1.5 MiB in which JSON escapes every byte sixfold, with room to spare.
const MAX_BODY: usize = 20 * MIB;
/// A body arrives in blocks of one size, which the allocator can use again. Buffers that double as
/// they grow leave it with several times the budget in holes.
const BLOCK: usize = 64 << 10;
/// The webhooks' timeout, so that no body is given up on while a busy API server is still sending
/// it.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Why a request is not a review that can be answered. With `failurePolicy: Fail` the API server
/// then refuses it.
pub(crate) type Rejection = (StatusCode, String);

pub(crate) struct Bodies {
    blocks: Semaphore,
}

impl Bodies {
    /// All the bodies being read may take so many MiB, beyond the first block of each. So large
    /// bodies cannot crowd out ordinary ones.
    pub(crate) fn within(mebibytes: usize) -> Self {
        Self {
            blocks: Semaphore::new(mebibytes * MIB / BLOCK),
        }
    }

    /// The result is outside the budget, so it must be dropped before the next `await`.
    pub(crate) async fn read(&self, headers: &HeaderMap, body: Body) -> Result<Vec<u8>, Rejection> {
        let media = headers
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok()?.split(';').next());
        if !media.is_some_and(|media| media.trim().eq_ignore_ascii_case("application/json")) {
            return Err((
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the content type must be application/json".into(),
            ));
        }
        let slow = |_| {
            (
                StatusCode::REQUEST_TIMEOUT,
                format!("the body did not arrive within {TIMEOUT:?}"),
            )
        };
        tokio::time::timeout(TIMEOUT, self.collect(body))
            .await
            .map_err(slow)?
    }

    /// Takes budget as bytes arrive, so that a length which is promised and never sent holds none.
    async fn collect(&self, body: Body) -> Result<Vec<u8>, Rejection> {
        let too_large = || {
            (
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is larger than {} MiB", MAX_BODY / MIB),
            )
        };
        let promised = usize::try_from(body.size_hint().lower())
            .ok()
            .filter(|length| *length <= MAX_BODY);
        let mut block = Vec::with_capacity(promised.ok_or_else(too_large)?.min(BLOCK));
        let mut blocks = Vec::new();
        let mut permits = Vec::new();
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let mut chunk = chunk.map_err(|error| {
                (
                    StatusCode::BAD_REQUEST,
                    format!("cannot read the body: {error}"),
                )
            })?;
            if blocks.len() * BLOCK + block.len() + chunk.len() > MAX_BODY {
                return Err(too_large());
            }
            while block.len() + chunk.len() > BLOCK {
                let overloaded = |_| {
                    (
                        StatusCode::TOO_MANY_REQUESTS,
                        "too many large bodies are being read".into(),
                    )
                };
                permits.push(self.blocks.try_acquire().map_err(overloaded)?);
                block.extend_from_slice(&chunk.split_to(BLOCK - block.len()));
                blocks.push(std::mem::replace(&mut block, Vec::with_capacity(BLOCK)));
            }
            block.extend_from_slice(&chunk);
        }
        if blocks.is_empty() {
            return Ok(block);
        }
        blocks.push(block);
        Ok(blocks.concat())
    }
}

#[cfg(test)]
mod tests {
    use futures::{poll, stream};

    use super::*;

    const BUDGET: usize = 64 * MIB;

    fn chunks(
        bytes: &[u8],
        size: usize,
    ) -> impl futures::Stream<Item = std::io::Result<Vec<u8>>> + use<> {
        stream::iter(
            bytes
                .chunks(size)
                .map(|chunk| Ok(chunk.to_vec()))
                .collect::<Vec<_>>(),
        )
    }

    #[tokio::test]
    async fn a_body_is_read_whole_up_to_the_limit_however_it_is_cut() {
        let bodies = Bodies::within(BUDGET / MIB);
        let bytes = (0..=250).collect::<Vec<u8>>().repeat(MAX_BODY / 250);
        for (length, size) in [
            (0, 1),
            (BLOCK, 999),
            (BLOCK + 1, BLOCK),
            (5 * BLOCK, 3 * BLOCK - 1),
            (MAX_BODY, MIB),
        ] {
            let read = bodies
                .collect(Body::from_stream(chunks(&bytes[..length], size)))
                .await;
            assert!(
                read.unwrap() == bytes[..length],
                "{length} bytes in chunks of {size}"
            );
        }
        let unannounced = Body::from_stream(chunks(&bytes[..=MAX_BODY], MIB));
        assert_eq!(
            bodies.collect(unannounced).await.unwrap_err().0,
            StatusCode::PAYLOAD_TOO_LARGE
        );
    }

    #[tokio::test]
    async fn large_bodies_share_a_budget_that_ordinary_ones_do_not_need() {
        let bodies = Bodies::within(BUDGET / MIB);
        let quarter = vec![0; BUDGET / 4 + BLOCK];
        let unfinished = || Body::from_stream(chunks(&quarter, MIB).chain(stream::pending()));
        let mut stalled = Box::pin(futures::future::join_all(
            [(); 4].map(|()| bodies.collect(unfinished())),
        ));
        assert!(poll!(&mut stalled).is_pending());
        let status = async |length| {
            bodies
                .collect(vec![0; length].into())
                .await
                .err()
                .map(|(status, _)| status)
        };
        assert_eq!(
            (status(BLOCK).await, status(BLOCK + 1).await),
            (None, Some(StatusCode::TOO_MANY_REQUESTS))
        );
        drop(stalled);
        assert_eq!(status(BLOCK + 1).await, None);
    }
}
