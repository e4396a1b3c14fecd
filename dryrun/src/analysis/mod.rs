//! The third stage: from what happened in the model cluster to what a person can act on.

mod asking;
mod blind_spots;
mod default_classes;
mod diagnoses;
mod estimates;
mod grants;
mod history;
mod hooks;
mod lack;
mod later_pods;
mod lint;
mod meter_gaps;
mod meters;
mod needs;
mod notes;
mod objects;
mod quotas;
mod reach;
mod results;
mod rollouts;
mod run;
mod sizing;
mod summary;
mod uncovered;
mod under_deny;
mod unread;

pub(crate) use results::{MeterResult, QuotaResult, Uncounted};
pub(crate) use run::Run;
pub(crate) use sizing::proposed_quotas;
pub(crate) use summary::Analysis;
