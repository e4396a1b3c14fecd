//! Warns whoever applies a workload whose pods will not fit, or a ClusterQuota with a mistake.
//!
//! It admits every request, and reserves nothing.

mod budget;
mod change;
mod forecast;
mod holdings;
mod in_force;
mod inquiry;
mod new_quota;
mod omissions;
mod reader;
mod routes;
mod settings;
mod subject;
mod surroundings;
mod warner;
mod words;

pub(crate) use routes::WARN;
pub(crate) use subject::{SCALED, WORKLOADS};
pub(crate) use warner::Warner;
