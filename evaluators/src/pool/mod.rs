//! Node pools: a pod is charged to a pool unless it cannot land there.

mod constraints;
mod nodes;
mod placement;
mod rule;
mod spec;
mod term;

pub(crate) use constraints::Constraints;
pub use nodes::Nodes;
pub use placement::Placement;
pub use rule::{Landing, NodePool};
pub(crate) use spec::NodePoolSpec;
