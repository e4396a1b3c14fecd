//! A replica as a process: its start and stop, its sockets, and its health.

mod connection;
mod health;
mod listener;
mod namespace;
mod ops;
mod serve;

pub use serve::{Error, WebhookSettings, serve};
