//! What a cluster makes of a workload, and how much of that gets past quota.
//!
//! A [`Workload`] has a [`Template`], which gets the cluster's [`Defaults`] on its way to becoming
//! its [`Pods`]. [`Controllers`] make those within the [`Quotas`], and keep what they have
//! [`Made`]. A [`Share`] says how its rollout goes in the room that one quota leaves. There is no
//! I/O here, and nothing of files or reports.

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

pub use controllers::{
    Candidate, Controllers, Made, NumberedClaims, PodClaims, Pods, Quotas, Scaling, finished,
};
pub use defaults::{Defaults, Rejection, Setting};
pub use fingerprint::Fingerprint;
pub use resizing::Resizing;
pub use revision::{LatestRevision, StoredRevision};
pub use rollout::RolloutOutcome;
pub use share::{Obstacle, Share};
pub use template::{Template, inject};
pub use workload::{Controller, Fields, History, JobRun, Workload};
