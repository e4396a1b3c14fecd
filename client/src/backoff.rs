//! The pauses between tries of something that keeps failing.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::Error;

const FIRST: Duration = Duration::from_millis(100);
/// Covered namespaces are closed until a replica is back, so it must not wait long after an outage
/// has ended.
const LONGEST: Duration = Duration::from_secs(4);

/// Pauses that double, each up to twice as long again so that replicas do not all retry together.
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(FIRST)
            .with_max_delay(LONGEST);
        Self(pauses.with_jitter().without_max_times().build())
    }
}

impl Backoff {
    /// The next pause, which is no shorter than the API server asked for in `error`.
    pub fn pause(&mut self, error: Option<&Error>) -> Duration {
        let own = self.0.next().unwrap_or(LONGEST);
        own.max(error.and_then(Error::retry_after).unwrap_or_default())
    }
}
