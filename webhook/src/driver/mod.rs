//! Runs the ledger's state machine against the API server.

mod gate;
mod store;

pub use gate::Gate;
pub use store::follow;
