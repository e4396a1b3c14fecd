//! From an AdmissionReview to its answer.

mod admission;
pub(crate) mod answer;
mod asked;
mod body;
pub(crate) mod decision;
mod events;
mod explain;
mod metrics;
mod resource_quotas;
pub(crate) mod review;
mod routes;

pub use admission::Admission;
pub(crate) use answer::PROBE_ARRIVED;
pub(crate) use routes::{FAIL_OPEN, PATH};
