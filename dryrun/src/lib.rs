//! `kquota check`: what a cluster's quotas would make of a set of manifests.
//!
//! It is a pipeline, and each stage knows only those before it. `input` reads manifests, `simulate`
//! expands them and applies them to a model of the cluster, `analysis` works out what to say of
//! that, and `report` renders it. [`check`] runs them in turn.

mod analysis;
mod check;
mod finding;
mod input;
pub mod live;
mod options;
mod report;
mod simulate;
mod survey;
mod yaml;

pub use check::check;
pub use finding::{Finding, Severity};
pub use input::{
    Baseline, ChangedQuotas, Deployer, Input, InvalidObject, LiveObject, ReadOptions, Rules,
    Snapshot, Source, TrialPod, Wanted,
};
pub use options::{AllowUncounted, FailOn, Level, Options};
pub use report::{Format, Report, annotation, printable, table};
pub use survey::{StoredClusterQuota, Survey, SurveyedNamespace, SurveyedQuota, ZERO_REQUESTS};
pub use yaml::to_yaml;
