//! Warns whoever applies a workload whose pods will not fit, or a quota or a grant with a mistake.
//!
//! This webhook admits every request, and reserves nothing.

mod change;
mod cluster_inputs;
mod current;
mod forecast;
mod new_grant;
mod new_quota;
mod omissions;
mod policies;
mod reads;
mod review;
mod routes;
mod settings;
mod subject;
mod usage;
mod warner;
mod words;

pub(crate) use routes::WARN;
pub(crate) use subject::{SCALED, WORKLOADS};
pub(crate) use warner::Warner;
