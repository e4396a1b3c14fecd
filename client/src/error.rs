//! How a call to the API server fails.

use std::time::Duration;

/// The API server asks for 32 s at most. A proxy's larger figure must not stop a replica for hours.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// A call that failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API server answered with an error.
    #[error("{}", .0.message)]
    Status(Box<kube::core::Status>),
    /// No answer came, or it broke off.
    #[error("cannot reach the API server: {}", root_cause(.0))]
    Transport(kube::Error),
    /// The call ran past its time limit. A write may still be applied.
    #[error("the API server did not answer in time")]
    Timeout,
    /// The answer was longer than the caller would read.
    #[error("the API server's answer is too large")]
    TooLarge,
    /// The cluster is in an earlier state than was known, so nothing was sent.
    #[error("resource versions have gone back")]
    VersionsWentBack,
    /// The reply cannot be decoded. Only the place is given, since serde's message can quote it.
    #[error("unexpected JSON at column {}", .0.column())]
    Json(#[from] serde_json::Error),
    /// The request could not be built, so nothing was sent.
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
            kube::Error::SerdeError(error) => Self::Json(error),
            kube::Error::BuildRequest(error) => Self::Request(error),
            other => Self::Transport(other),
        }
    }
}

impl Error {
    /// Whether another write came first.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether a `test` in a JSON Patch failed. An object that is invalid gets the same code, with causes.
    pub fn is_failed_test(&self) -> bool {
        let Self::Status(status) = self else {
            return false;
        };
        let details = status.details.as_ref();
        status.code == 422 && details.is_none_or(|details| details.causes.is_empty())
    }

    /// Whether the API server was away, or a proxy answered in its place.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(self, Self::Transport(_)) || matches!(self.code(), Some(502..=504))
    }

    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        if let Self::Status(status) = self {
            Some(status.code)
        } else {
            None
        }
    }

    /// How long the API server asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        let Self::Status(status) = self else {
            return None;
        };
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
