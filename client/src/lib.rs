//! kquota's access to the API server: calls with time limits, discovery, and list-watch.

mod access;
mod backoff;
mod cluster_version;
mod collection;
mod continuity;
mod definitions;
mod discovery;
mod error;
mod event;
mod inventory;
mod known_versions;
mod lease;
mod list_watch;
mod nodes;
mod page;
mod read_error;
mod recount;
mod relist;
mod restore;
mod server;
mod transport;
mod update;
mod write;

pub use access::{Account, PathAccess};
pub use backoff::Backoff;
pub use collection::{Collection, in_order};
pub use discovery::Served;
pub use error::Error;
pub use lease::{LEASE_NAME, LEASE_SECONDS};
pub use nodes::Node;
pub use read_error::ReadError;
pub use recount::Charged;
pub use relist::{Change, Relist};
pub use server::{ApiServer, ReadLimits};
pub use update::{Sink, Update};
