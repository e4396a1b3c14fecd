//! Node pools: a pod is charged to a pool unless it cannot land there.

mod daemon_set;
mod rule;

pub use rule::{Landing, NodePool, PoolTaint};
