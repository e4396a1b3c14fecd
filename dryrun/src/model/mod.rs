//! The second stage: each manifest is expanded into the objects that it makes, and those are
//! applied to a model of the cluster.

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

pub(crate) use applied::{Applied, Failure, PodCount};
pub(crate) use cluster::{Cluster, Installation};
pub(crate) use environment::{Environment, WrittenQuota};
pub(crate) use expansion::{Expansion, Pods, counted};
pub(crate) use quotas::{QuotaId, QuotaUsage, Quotas};
pub(crate) use record::{Record, RecordId};
pub(crate) use release::Release;
