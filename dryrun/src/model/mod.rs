//! The second stage: each manifest is expanded into the objects that it makes, and those are
//! applied to a model of the cluster.

mod admission;
mod applied;
mod baseline;
mod claims;
mod cluster;
mod environment;
mod expansion;
mod helm;
mod install;
mod jobs;
mod members;
mod node_group;
mod owners;
mod quotas;
mod record;
mod release;
mod replicas;
mod restore;
mod timeline;
mod usage;
mod workloads;

pub(crate) use admission::Doubt;
pub(crate) use applied::{Applied, Failure, PodCount};
pub(crate) use cluster::Cluster;
pub(crate) use environment::{Environment, WrittenQuota};
pub(crate) use expansion::{Expansion, Pods, counted, finished};
pub(crate) use helm::HelmRelease;
pub(crate) use install::Installation;
pub(crate) use quotas::Quotas;
pub(crate) use record::{Record, RecordId, Role};
pub(crate) use release::Release;
pub(crate) use usage::{QuotaId, QuotaUsage};
