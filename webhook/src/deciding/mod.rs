//! From an AdmissionReview to its answer.

mod admission;
mod body;
mod events;
mod explain;
mod metrics;
mod resource_quotas;
mod review;
mod routes;

pub use admission::Admission;
pub use metrics::Metrics;
pub use routes::{FAIL_OPEN, PATH};
