//! What a cluster makes of a workload, and how much of that gets past quota.
//!
//! A [`Workload`] has a [`Template`], which gets the cluster's [`Defaults`] on its way to becoming
//! its [`Pods`]. [`Controllers`] make those within the [`Quotas`], and keep what they have
//! [`Made`]. A [`Share`] says how its rollout goes in the room that one quota leaves. There is no
//! I/O here, and nothing of files or reports.

mod canary;
mod controllers;
mod defaults;
mod fingerprint;
mod old_pods;
mod resizing;
mod revision;
mod rollout;
mod share;
mod strategy;
mod template;
mod workload;

pub use canary::Canary;
pub use controllers::{
    Candidate, Controllers, Made, NumberedClaims, PodClaims, Pods, Quotas, Scaling, finished,
};
pub use defaults::{Defaults, Rejection, Setting};
pub use fingerprint::Fingerprint;
pub use resizing::Resizing;
pub use revision::{LatestRevision, StoredRevision};
pub use rollout::RolloutOutcome;
pub use share::{NO_SURGE, Obstacle, Share};
pub use template::{Sidecars, Template};
pub use workload::{Controller, Fields, History, JobRun, Workload};
