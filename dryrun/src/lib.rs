//! `kquota check`: what a cluster's quotas would make of a set of manifests.
//!
//! Manifests are read ([`Input`]), given the cluster's defaults, expanded into pods, and applied to a model of the
//! quotas. One [`Report`] comes out, and each [`Format`] renders it.

mod analysis;
mod check;
mod input;
mod model;
mod report;
mod yaml;

pub use check::{Baseline, Options, check};
pub use input::Input;
pub use input::live::{LiveObject, Snapshot, Wanted};
pub use report::render::{Format, annotation, printable, table};
pub use report::{FailOn, Finding, Level, Report, Severity};
pub use yaml::to_yaml;
