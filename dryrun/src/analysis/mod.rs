//! The third stage: from what happened in the model cluster to what a person can act on.

mod gaps;
mod needs;
mod objects;
mod quotas;
mod results;
mod rollouts;
mod run;
mod share;
mod sizing;
mod summary;
mod trouble;

pub use results::QuotaResult;
pub use run::Run;
pub use sizing::proposed_quotas;
pub use summary::Analysis;
