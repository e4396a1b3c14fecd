//! What a cluster makes of a workload before quota sees it.
//!
//! A [`Workload`] has a [`Template`], which gets the cluster's [`Defaults`] on its way to becoming
//! a pod. A [`Rollout`] replaces its pods within the room that a quota leaves. There is no I/O
//! here, and nothing of files or reports.

mod defaults;
mod fingerprint;
mod resizing;
mod rollout;
mod strategy;
mod template;
mod workload;

pub use defaults::{Defaults, Limits, Rejection};
pub use fingerprint::Fingerprint;
pub use resizing::Resizing;
pub use rollout::{Rollout, RolloutOutcome};
pub use template::{Template, inject};
pub use workload::{Controller, Fields, History, JobRun, Workload};
