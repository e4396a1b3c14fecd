//! Runs the ledger's state machine against the API server.

mod ledger_driver;
mod metrics;
mod orphans;
mod store;
pub(crate) mod view;
mod watch;

pub(crate) use ledger_driver::LedgerDriver;
pub(crate) use watch::follow_ledgers;
