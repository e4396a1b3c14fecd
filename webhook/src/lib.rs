//! `kquota serve`: the controller, and the validating webhook that decides through the ledger.

mod admission;
mod body;
mod connection;
mod events;
mod explain;
mod gate;
mod health;
mod ledgers;
mod metrics;
mod ops;
mod registration;
mod resource_quotas;
mod review;
mod routes;
mod serve;
mod singleton;
mod tls;

/// Only for the benchmark, which decides in process.
#[doc(hidden)]
pub use admission::Admission;
pub use kquota_client::ledger_crd;
pub use serve::{Error, WebhookSettings, serve};
pub use tls::Certificate;
