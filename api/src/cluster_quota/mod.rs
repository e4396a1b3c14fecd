//! ClusterQuota: its spec, its status, and the schema that validates it at `kubectl apply`.

mod node_pool;
mod schema;
pub(crate) mod shares;
pub(crate) mod spec;
pub(crate) mod status;
