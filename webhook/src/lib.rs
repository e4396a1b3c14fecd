//! `kquota serve`: the controller, and the validating webhook that decides through the ledger.

mod deciding;
mod driver;
mod event;
mod process;
mod readiness;
mod registration;
mod resource_quotas;
mod singleton;
mod tls;
mod warning;

/// Only for the benchmark, which decides in process.
#[doc(hidden)]
pub use deciding::Admission;
pub use kquota_client::ledger_crd;
pub use process::{Error, MetricsAccess, OpsSettings, WebhookSettings, serve};
pub use tls::Certificate;

/// For kquota's own tests. It is no part of the stable interface.
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub mod simulation {
    pub use crate::deciding::answer::Answer;
    pub use crate::deciding::decision::{Pending, Step, evaluate};
    pub use crate::deciding::review::{Review, Write};
    pub use crate::driver::view::{CacheView, event_of};
    pub use crate::resource_quotas::ResourceQuotas;
}
