//! The second stage: each manifest is expanded into the objects that it makes, and those are
//! applied to a model of the cluster.

mod admission;
mod applied;
mod baseline;
mod cluster;
mod coverage;
mod draining;
mod environment;
mod expansion;
mod grants;
mod helm;
mod in_namespace;
mod install;
mod jobs;
mod members;
mod owners;
mod quotas;
mod record;
mod release;
mod restore;
mod timeline;
mod usage;

pub(crate) use admission::Doubt;
pub(crate) use applied::{Applied, Failure, PodCount};
pub(crate) use cluster::Cluster;
pub(crate) use environment::{Environment, WrittenQuota};
pub(crate) use expansion::{Expansion, counted};
pub(crate) use grants::{Grants, QuotaGrants};
pub(crate) use helm::HelmRelease;
pub(crate) use install::Installation;
pub(crate) use owners::Owners;
pub(crate) use quotas::Quotas;
pub(crate) use record::{Record, RecordId, Role};
pub(crate) use release::Release;
pub(crate) use usage::{QuotaId, QuotaUsage};
