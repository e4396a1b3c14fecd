//! From an AdmissionReview to its answer.

mod admission;
pub(crate) mod answer;
mod asked;
pub(crate) mod body;
pub(crate) mod decision;
mod events;
mod explain;
mod foresight;
mod metrics;
pub(crate) mod review;
mod routes;
mod sender;

pub use admission::Admission;
pub(crate) use answer::PROBE_ARRIVED;
pub(crate) use metrics::LATENCY_BUCKETS;
pub(crate) use routes::{FAIL_OPEN, LONGEST_WAIT, PATH};
