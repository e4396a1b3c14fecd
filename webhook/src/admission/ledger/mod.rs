//! Runs the ledger's state machine against the API server.

mod driver;
mod metrics;
mod orphans;
mod store;
mod trials;
pub(crate) mod view;
mod watch;

pub(crate) use driver::LedgerDriver;
pub(crate) use trials::try_doubted_ledgers;
pub(crate) use watch::follow_ledgers;
