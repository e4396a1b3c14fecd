//! Runs the ledger's state machine against the API server.

pub(crate) mod cache;
mod driver;
mod health;
mod metrics;
mod orphans;
mod store;
mod watch;

pub(crate) use driver::LedgerDriver;
pub(crate) use health::check_failing_ledgers;
pub(crate) use store::ledgers;
pub(crate) use watch::follow_ledgers;
