//! From an AdmissionReview to its answer.

mod admission;
pub(crate) mod answer;
mod asked;
pub(crate) mod body;
pub(crate) mod decision;
mod events;
mod explain;
mod in_tree_quota;
mod metrics;
mod resource_quotas;
pub(crate) mod review;
mod routes;

pub use admission::Admission;
pub(crate) use answer::PROBE_ARRIVED;
pub(crate) use in_tree_quota::InTreeQuota;
pub(crate) use metrics::LATENCY_BUCKETS;
pub(crate) use routes::{FAIL_OPEN, PATH};
