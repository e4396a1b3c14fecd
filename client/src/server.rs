//! Reads from the API server. Objects come as JSON text, of which each caller decodes only what it
//! needs.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use kquota_evaluators::Version;
use kube::api::{GetParams, ListParams};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::continuity::Continuity;
use crate::error::absent_if_not_found;
use crate::transport::Transport;
use crate::{Collection, Error, page};

pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// A client whose calls each have a time limit.
#[derive(Clone)]
pub struct ApiServer {
    pub(crate) transport: Arc<Transport>,
    pub(crate) continuity: Arc<Continuity>,
    limits: ReadLimits,
    reads: Arc<Semaphore>,
}

/// Bounds the reads of a client. A read that passes a size fails with [`Error::TooLarge`].
#[derive(Clone, Copy)]
pub struct ReadLimits {
    /// How many reads may be under way. Further reads wait.
    pub at_once: usize,
    /// How many objects one page of a list has.
    pub page_objects: u32,
    /// The size of one page.
    pub page_bytes: usize,
    /// The size of an object that is read by name.
    pub object_bytes: usize,
}

const UNLIMITED: ReadLimits = ReadLimits {
    at_once: Semaphore::MAX_PERMITS,
    page_objects: 250,
    page_bytes: usize::MAX,
    object_bytes: usize::MAX,
};

impl ApiServer {
    /// Makes a client. No connection is opened before the first call.
    pub fn connect(mut config: kube::Config) -> Result<Self, kube::Error> {
        // Never over: a ledger write is never sent twice. Every other caller has its own retry.
        config.default_retry = false;
        Ok(Self {
            transport: Transport::new(config)?.into(),
            continuity: Arc::default(),
            limits: UNLIMITED,
            reads: Semaphore::new(UNLIMITED.at_once).into(),
        })
    }

    /// A client that repeats a call which the API server puts off, as kubectl does. Do not use it
    /// for writes, which must never be sent twice.
    #[must_use]
    pub fn patient(&self) -> Self {
        Self {
            transport: self.transport.patient().into(),
            ..self.starting_over()
        }
    }

    /// A client for a caller that has dropped all that it knew of the cluster.
    #[must_use]
    pub fn starting_over(&self) -> Self {
        Self {
            continuity: Arc::default(),
            ..self.clone()
        }
    }

    /// A client for the reads that any tenant can cause.
    #[must_use]
    pub fn limited(&self, limits: ReadLimits) -> Self {
        Self {
            limits,
            reads: Semaphore::new(limits.at_once).into(),
            ..self.clone()
        }
    }

    /// Reads an object consistently. `None` if there is none of that name.
    pub async fn get<T: DeserializeOwned>(
        &self,
        from: &Collection,
        name: &str,
    ) -> Result<Option<T>, Error> {
        let _turn = self.turn_to_read().await;
        let request = from.request.get(name, &GetParams::default())?;
        let read = async |body| match Limited::new(body, self.limits.object_bytes).collect().await {
            Ok(reply) => Ok(serde_json::from_slice(&reply.to_bytes())?),
            Err(error) if error.is::<LengthLimitError>() => Err(Error::TooLarge),
            Err(error) => Err(kube::Error::Service(error).into()),
        };
        absent_if_not_found(self.transport.call(request, CALL_TIMEOUT, read).await)
    }

    /// Reads a consistent list, one object at a time, and returns its version.
    pub async fn list(
        &self,
        from: &Collection,
        mut take: impl FnMut(&RawValue),
    ) -> Result<Version, Error> {
        let _turn = self.turn_to_read().await;
        let mut params = ListParams {
            field_selector: from.fields(),
            label_selector: from.labels.clone(),
            ..ListParams::default().limit(self.limits.page_objects)
        };
        loop {
            let request = if from.metadata_only {
                from.request.list_metadata(&params)
            } else {
                from.request.list(&params)
            };
            let take = &mut take;
            let read = move |body| page::read(body, self.limits.page_bytes, take);
            let page = self.transport.call(request?, PAGE_TIMEOUT, read).await?;
            params.continue_token = page.r#continue.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(page.resource_version);
            }
        }
    }

    /// Every object of a list that decodes as `T`.
    pub async fn list_all<T: DeserializeOwned>(&self, from: &Collection) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        let take = |raw: &RawValue| all.extend(serde_json::from_str::<T>(raw.get()).ok());
        self.list(from, take).await?;
        Ok(all)
    }

    /// The version that a consistent list would have now.
    pub async fn current_version(&self, of: &Collection) -> Result<Version, Error> {
        let request = of.request.list_metadata(&ListParams::default().limit(1))?;
        let read = |body| page::read(body, usize::MAX, |_| ());
        let page = self.transport.call(request, CALL_TIMEOUT, read).await?;
        Ok(page.resource_version)
    }

    /// The semaphore is never closed, so there is always a permit.
    pub(crate) async fn turn_to_read(&self) -> Option<SemaphorePermit<'_>> {
        self.reads.acquire().await.ok()
    }

    pub(crate) async fn json<T: DeserializeOwned>(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<T, Error> {
        let read = async |body: kube::client::Body| {
            Ok(serde_json::from_slice(&body.collect_bytes().await?)?)
        };
        self.transport.call(request, CALL_TIMEOUT, read).await
    }
}
