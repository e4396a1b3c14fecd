//! What a cluster makes of a workload, and how much of that gets past quota.
//!
//! A [`Workload`] has a pod [`Template`]. The cluster's [`Defaults`] turn the template into the
//! [`Pods`] that reach quota. [`Controllers`] create those pods within the [`Quotas`], and record
//! them as the workload's [`OwnedObjects`]. A [`WorkloadUsage`] is what one workload takes of one
//! quota, and a [`Diagnosis`] says whether its rollout gets through. There is no I/O here.

mod canary;
mod controllers;
mod defaults;
mod diagnosis;
mod field_defaults;
mod fingerprint;
mod live;
mod old_pods;
mod outlook;
mod resizing;
mod rollout;
mod strategy;
mod template;
mod usage;
mod workload;

pub use canary::Canary;
pub use controllers::{
    Candidate, Controllers, NumberedClaims, OwnedObjects, PodClaims, Pods, Quotas, Scaling,
    finished,
};
pub use defaults::{Defaults, Rejection, Setting};
pub use diagnosis::{Diagnosis, Obstacle, SurgeCure};
pub use field_defaults::with_defaults;
pub use fingerprint::Fingerprint;
pub use live::{LatestRevision, StoredRevision, StoredWorkload};
pub use outlook::Outlook;
pub use resizing::Resizing;
pub use rollout::RolloutOutcome;
pub use template::{Sidecars, Template};
pub use usage::WorkloadUsage;
pub use workload::{Controller, Fields, History, JobRun, Workload};
