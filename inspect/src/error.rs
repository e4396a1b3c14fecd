//! How reading a cluster fails.

/// Why a cluster could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot read {what}: {reason}")]
    Unreadable { what: String, reason: String },
    #[error("no ClusterQuota or ResourceQuota is named {0:?}; for a ResourceQuota, give its namespace with -n")]
    NotFound(String),
}
