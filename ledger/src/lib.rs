//! The reservation protocol that keeps a quota from being overrun by any number of replicas.
//!
//! A [`Desk`] is one replica's side of it: [`Event`]s and the time go in, [`Action`]s come out.
//! Replicas meet only in the [`Ledger`] of each quota, which they change by compare-and-swap.
//! `docs/guarantee.md` has the argument. A comment that starts with the name of one of its rules,
//! such as "Grow:", marks the code that keeps that rule.

mod allotment;
mod in_tree;
mod manager;
mod member_amounts;
mod message;
mod outcome;
mod overdue;
mod pass;
mod protocol;
mod queues;
mod record;
mod rules;
mod sender;
mod spec;
mod view;
mod waiter;

pub use in_tree::InTreeCharge;
pub use manager::Desk;
pub use message::{Action, Charge, Event, Failure, Request, Ticket};
pub use outcome::{Cause, Delay, Holders, Outcome, Withheld};
pub use overdue::{Holder, Workload};
pub use record::{Hold, Ledger, StoredLedger, Want};
pub use sender::Sender;
pub use spec::LedgerSpec;
pub use view::{CachedQuota, CachedShares, View};

// The names under which these were first released.
pub use {CachedQuota as Policy, Charge as Claim, StoredLedger as Stored};

/// For kquota's own tests. It is no part of the stable interface.
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub mod simulation {
    pub use crate::rules::{Rule, without};
}
