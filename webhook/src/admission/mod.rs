//! From an AdmissionReview to its answer.

pub(crate) mod answer;
pub(crate) mod body;
mod decided;
pub(crate) mod decision;
mod demands;
mod events;
mod explain;
mod handler;
mod in_tree;
pub(crate) mod ledger;
mod metrics;
mod repeats;
pub(crate) mod review;
mod routes;
mod scale;
mod sender;
mod violations;

pub(crate) use answer::PROBE_ARRIVED;
pub use handler::Admission;
pub(crate) use metrics::LATENCY_BUCKETS;
pub use routes::LONGEST_WAIT;
pub(crate) use routes::{FAIL_OPEN, PATH};
