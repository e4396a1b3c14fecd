//! Reads for warnings. Any tenant can cause them, so they are bounded in number and in size.

use kquota_client::{ApiServer, Collection, ReadLimits};
use kquota_evaluators::FieldError;
use kquota_evaluators::stored::ConvertError;
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) const LIMITS: ReadLimits = ReadLimits {
    at_once: 8,
    page_objects: 100,
    page_bytes: 4 << 20,
    // A decoded object can take a hundred times as much memory as its text.
    object_bytes: 256 << 10,
};

/// Why nothing can be said of a request.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unknown {
    #[error(transparent)]
    Call(#[from] kquota_client::Error),
    /// The error has no details, since those could quote the object.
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
    if object.get().len() > LIMITS.object_bytes {
        return Err(Unknown::TooLarge);
    }
    Ok(serde_json::from_str(object.get())?)
}

/// Hands each object of a consistent list to `take`, until that fails.
pub(super) async fn each(
    api: &ApiServer,
    from: Collection,
    mut take: impl FnMut(&RawValue) -> Result<(), Unknown>,
) -> Result<(), Unknown> {
    let mut taken = Ok(());
    let until_failure = |object: &RawValue| {
        if taken.is_ok() {
            taken = take(object);
        }
    };
    api.list(&from, until_failure).await?;
    taken
}
