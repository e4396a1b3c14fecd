//! A deterministic simulation of replicas that run the real [`Desk`](crate::Desk) against a model API server.

mod bystanders;
mod cache;
mod checks;
mod histories;
mod model;
mod network;
mod storm;
mod world;

use crate::rules::{Rule, TAKEN_OUT};

/// Runs `body` with one rule of the protocol taken out.
fn without<T>(rule: Rule, body: impl FnOnce() -> T) -> T {
    TAKEN_OUT.set(Some(rule));
    let result = body();
    TAKEN_OUT.set(None);
    result
}
