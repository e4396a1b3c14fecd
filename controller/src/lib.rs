//! Accounting: watches feed a cache of converted objects and running totals, and workers report
//! them in status.

mod cache;
mod controller;
mod handle;
mod in_tree;
mod interception;
mod latest;
mod leadership;
mod lease;
mod ledger_trial;
mod metrics;
mod queue;
mod seeding;
mod settings;
mod shared_cache;
mod status;
mod views;
mod watchers;

pub use cache::{Cache, Caller, Observation, Reason, Tracked, Unobserved};
pub use controller::Controller;
pub use handle::Handle;
pub use interception::{Interception, Interest, Missing};
pub use kquota_client::{NamespaceUsage, Status, cluster_quota_crd, last_renewal};
pub use kquota_evaluators::stored::{ConvertError, Meta, evaluate, quota};
pub use kquota_evaluators::weight;
pub use latest::{Observer, QuotaStatus as Report, QuotaStatus};
pub use ledger_trial::LedgerTrial;
pub use metrics::{quota_gauges, quota_labels};
pub use settings::Settings;
pub use shared_cache::{Listener, Notice};
#[cfg(any(test, feature = "simulation"))]
#[doc(hidden)]
pub use {cache::ListPlan, watchers::Replay};

/// The names under which [`kquota_client`] was first released.
pub mod api {
    pub use kquota_client::{ApiServer as Api, Backoff, Collection, Error, Patch, Served, Update};
}
