//! kquota's access to the API server, and its own objects as Rust types.

mod access;
mod applied;
mod backoff;
pub mod charging;
mod cluster_quota;
mod cluster_version;
mod collection;
mod continuity;
mod discovery;
mod error;
mod inventory;
mod known_versions;
mod lease;
mod list_watch;
pub mod lists;
pub mod liveness;
mod page;
mod quota_ledger;
mod quota_object;
mod relist;
mod restore;
mod server;
mod transport;
mod typed;
pub mod unreadable;
mod update;
mod viewed;

pub use access::{Account, PathAccess};
pub use applied::{AppliedClusterQuota, AppliedSpec, AppliedStatus, applied_quota_crd};
pub use backoff::Backoff;
pub use cluster_quota::{
    ClusterQuota, MemberStatus, NamespaceUsage, PoolStatus, QuotaSpec, Status, cluster_quota_crd,
};
pub use collection::Collection;
pub use discovery::Served;
pub use error::Error;
pub use lease::{LEASE_NAME, last_renewal};
pub use quota_ledger::{QuotaLedger, QuotaLedgerSpec, ledger_crd};
pub use quota_object::QuotaObject;
pub use relist::{Change, Relist};
pub use server::{ApiServer, Patch};
pub use typed::{compare_and_swap, dry_run_params, post_params, try_patch, version_of};
pub use update::{Sink, Update};
pub use viewed::ViewedQuota;
