//! A replica as a process: its start and stop, its sockets, and its health.

mod callers;
mod connection;
mod health;
mod listener;
mod namespace;
mod ops;
mod ops_port;
mod scrapers;
mod serve;

pub use ops::{MetricsAccess, OpsSettings};
pub use serve::{Error, WebhookSettings, serve};
