//! The second stage: each manifest is expanded into the objects that it makes, and those are applied to a model of the
//! cluster.

mod applied;
mod baseline;
mod claims;
mod cluster;
mod environment;
mod expansion;
mod quotas;
mod record;
mod release;
mod replicas;
mod restore;
mod workloads;

pub use applied::{Applied, Failure, PodCount};
pub use cluster::{Cluster, Installation};
pub use environment::{Environment, WrittenQuota};
pub use expansion::{Expansion, Pods, counted};
pub use quotas::{QuotaId, QuotaUsage, Quotas};
pub use record::{Record, RecordId};
pub use release::Release;
