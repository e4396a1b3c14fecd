//! The validating webhook: admission, warnings, its own registration, and TLS.

mod admission;
mod readiness;
mod registration;
mod server;
mod singleton;
mod tls;
mod warnings;

pub use admission::{Admission, LONGEST_WAIT};
pub use readiness::Readiness;
pub use server::{TlsError, Webhook, WebhookSettings};
pub use tls::{Certificate, Serving, ops_config};

/// For kquota's own tests.
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub mod simulation {
    pub use crate::admission::answer::Answer;
    pub use crate::admission::decision::{Pending, Step, evaluate};
    pub use crate::admission::ledger::cache::{ReplicaCache, event_of};
    pub use crate::admission::review::{Review, Write};
}
