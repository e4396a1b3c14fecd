//! Rules say, as data, what operators make of custom resources and what injectors add to pods.
//! docs/rules.md has their format.

mod catalogue;
mod expression;
mod form;
mod marks;
mod outcome;
mod rule;
mod sidecars;
mod spelling;

pub use catalogue::Rules;
pub(super) use outcome::{Outcome, QuotaOutcome, Reference, StandIn, Uncounted};
pub(super) use rule::Rule;
pub(crate) use sidecars::Injection;
