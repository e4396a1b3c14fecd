//! Reads for warnings. Any tenant can cause them, so they are bounded in number and in size.

use kquota_client::{ApiServer, Collection, Served};
use kquota_evaluators::stored::ConvertError;
use kquota_evaluators::{FieldError, GroupResource};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

const CALLS_AT_ONCE: usize = 8;
const PAGE_OBJECTS: u32 = 100;
const PAGE_BYTES: usize = 4 << 20;
/// The largest object that is decoded whole. Its types can take a hundred times as much as its text.
const OBJECT_BYTES: usize = 256 << 10;

/// Why nothing can be said of a request.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unknown {
    #[error(transparent)]
    Call(#[from] kquota_client::Error),
    /// It has no details, since those can quote the object.
    #[error("an object cannot be decoded")]
    Undecoded,
    #[error("the quotas or the namespace are not known yet")]
    Behind,
    #[error("each of its pods has too many claims")]
    TooManyClaims,
    #[error("an object is too large")]
    TooLarge,
    #[error("too many requests are being looked at")]
    Busy,
    #[error("the time is up")]
    Late,
}

impl From<serde_json::Error> for Unknown {
    fn from(_: serde_json::Error) -> Self {
        Self::Undecoded
    }
}

impl From<FieldError> for Unknown {
    fn from(_: FieldError) -> Self {
        Self::Undecoded
    }
}

impl From<ConvertError> for Unknown {
    fn from(_: ConvertError) -> Self {
        Self::Undecoded
    }
}

/// All of an object that a tenant has written.
pub(super) fn decode_whole(object: &RawValue) -> Result<Value, Unknown> {
    if object.get().len() > OBJECT_BYTES {
        return Err(Unknown::TooLarge);
    }
    Ok(serde_json::from_str(object.get())?)
}

pub(super) struct Reader {
    pub api: ApiServer,
    calls: Semaphore,
}

impl Reader {
    pub(super) fn new(api: ApiServer) -> Self {
        Self {
            api,
            calls: Semaphore::new(CALLS_AT_ONCE),
        }
    }

    /// Hands over each object of a consistent list, and keeps none.
    pub(super) async fn each(
        &self,
        from: Collection,
        mut take: impl FnMut(&RawValue) -> Result<(), Unknown>,
    ) -> Result<(), Unknown> {
        let _permit = self.calls.acquire().await.or(Err(Unknown::Busy))?;
        let mut taken = Ok(());
        let until_failure = |object: &RawValue| {
            if taken.is_ok() {
                taken = take(object);
            }
        };
        let from = from.in_pages_of(PAGE_OBJECTS, PAGE_BYTES);
        self.api.list(&from, until_failure).await?;
        taken
    }

    /// `None` if the cluster has no such kind.
    pub(super) async fn discover(&self, kind: &GroupResource) -> Result<Option<Served>, Unknown> {
        let _permit = self.calls.acquire().await.or(Err(Unknown::Busy))?;
        Ok(self.api.discover(kind).await?)
    }

    /// `None` if there is no object of that name.
    pub(super) async fn get(
        &self,
        from: &Collection,
        name: &str,
    ) -> Result<Option<Value>, Unknown> {
        let _permit = self.calls.acquire().await.or(Err(Unknown::Busy))?;
        Ok(self.api.get_within(OBJECT_BYTES, from, name).await?)
    }
}
