//! Accounting: watches feed a cache of converted objects and running totals, and workers report
//! them in status.

mod cache;
mod controller;
mod gauges;
mod grants;
mod handle;
mod in_tree;
mod interception;
mod interest;
mod latest;
mod leadership;
mod lease;
mod ledger_health;
mod lists;
mod metrics;
mod problem;
mod queue;
mod resource_quotas;
mod settings;
mod shared_cache;
mod status;
mod views;
mod waking;
mod watchers;
mod workload_kind;

pub use cache::{Cache, CachedPod, Caller, SyncProblem, SyncState, TrackedQuota, Unsynced};
pub use controller::Controller;
pub use gauges::{quota_gauges, quota_labels};
pub use handle::Handle;
pub use interception::{Interception, Missing};
pub use interest::{Interest, WatchedFields, WatchedLabels};
pub use latest::{Observer, QuotaStatus};
pub use leadership::Role;
pub use ledger_health::LedgerHealth;
pub use resource_quotas::{InTreeQuota, ResourceQuotas};
pub use settings::Settings;
pub use shared_cache::{Listener, Notice};
#[cfg(any(test, feature = "simulation"))]
#[doc(hidden)]
pub use {cache::ListPlan, grants::plan::NewRecord, watchers::Replay};
