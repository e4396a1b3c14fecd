//! How a command that reads a cluster fails.

/// Why a cluster could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// A call failed, or was refused.
    #[error("cannot read {what}: {reason}")]
    Unreadable {
        /// What was asked for.
        what: String,
        /// The error.
        reason: String,
    },
    /// A quota or a member was asked for by a name that none has.
    #[error(
        "no ClusterQuota, ResourceQuota or member is named {0:?}; for a ResourceQuota, give its \
         namespace with -n"
    )]
    NotFound(String),
    /// A namespace was asked for by a name that none has.
    #[error("no namespace is named {0:?}")]
    NoNamespace(String),
}
