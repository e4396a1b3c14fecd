//! The third stage: from what happened in the model cluster to what a person can act on.

mod blind_spots;
mod estimates;
mod history;
mod hooks;
mod later_pods;
mod lint;
mod needs;
mod notes;
mod objects;
mod quotas;
mod results;
mod rollouts;
mod run;
mod sizing;
mod summary;
mod trouble;
mod unread;

pub(crate) use results::QuotaResult;
pub(crate) use run::Run;
pub(crate) use sizing::proposed_quotas;
pub(crate) use summary::Analysis;
