//! Times as the API server stores them.

use k8s_openapi::jiff::Timestamp;

/// The time as a status stores it, so that the two compare as equal.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
