//! Read-only views of a cluster, for `kquota status` and `kquota check --live`.

mod error;
mod lists;
mod live;
mod live_objects;
mod server;
mod status;
mod surroundings;
mod uncovered;

pub use error::Error;
pub use live::{kubernetes_version, note_rights, note_staleness, read_cluster, try_pods};
pub use status::{Query, Statuses, View};
pub use uncovered::Uncovered;
