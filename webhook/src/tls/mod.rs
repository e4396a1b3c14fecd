//! The webhook's TLS: a certificate that can be swapped while serving, and optional client
//! authentication.

mod files;
mod issue;
mod metrics;
mod secret;
mod serving;

pub(crate) use files::{load_files, reload_files};
pub(crate) use metrics::Validity;
pub(crate) use secret::{SharedCertificate, Trust};
pub use serving::{Certificate, Serving, ops_config};
pub(crate) use serving::{Failure, server_config};
