//! How a call to the API server fails.

use std::time::Duration;

/// The API server asks for 32 s at most. A proxy's larger figure must not stop a replica for hours.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// A call that failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{}", .0.message)]
    Status(Box<kube::core::Status>),
    #[error("cannot reach the API server: {}", root_cause(.0))]
    Transport(kube::Error),
    #[error("the API server did not answer in time")]
    Timeout,
    /// It gives the place only: serde's own message can quote the object.
    #[error("unexpected JSON at column {}", .0.column())]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Request(#[from] kube::core::request::Error),
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Status(status),
            other => Self::Transport(other),
        }
    }
}

impl Error {
    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        if let Self::Status(status) = self { Some(status.code) } else { None }
    }

    /// How long the API server asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        let Self::Status(status) = self else { return None };
        let seconds = status.details.as_ref()?.retry_after_seconds;
        (seconds > 0).then(|| Duration::from_secs(seconds.into()).min(LONGEST_RETRY_AFTER))
    }
}

pub(crate) fn absent_if_not_found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.code() == Some(404) => Ok(None),
        result => result.map(Some),
    }
}
