//! Node pools: a pod is charged to a pool unless it cannot land there.

mod daemon_set;
mod nodes;
mod rule;
mod spec;

pub use nodes::Nodes;
pub use rule::{Landing, NodePool};
pub(crate) use spec::NodePoolSpec;
