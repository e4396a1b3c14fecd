//! `kquota check`: what a cluster's quotas would make of a set of manifests.
//!
//! Manifests are read ([`Input`]), given the cluster's defaults, expanded into pods, and applied to a model of the
//! quotas. One [`Report`] comes out, and each [`Format`] renders it.

mod analysis;
mod check;
mod finding;
mod input;
mod model;
mod options;
mod report;
mod yaml;

pub use check::check;
pub use finding::{Finding, Severity};
pub use input::{Baseline, Input, LiveObject, Snapshot, Wanted};
pub use options::{FailOn, Level, Options};
pub use report::Report;
pub use report::render::{Format, annotation, printable, table};
pub use yaml::to_yaml;
