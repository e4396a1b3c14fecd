//! Read-only views of a cluster, for `kquota status` and `kquota check --live`.

mod live;
mod server;
mod status;

pub use live::{note_staleness, read_cluster};
pub use status::{Query, Statuses, View};

/// Why a cluster could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot read {what}: {reason}")]
    Unreadable { what: String, reason: String },
    #[error("no ClusterQuota or ResourceQuota is named {0:?}; for a ResourceQuota, give its namespace with -n")]
    NotFound(String),
}

/// How many lists are read at once.
const CONCURRENCY: usize = 8;
