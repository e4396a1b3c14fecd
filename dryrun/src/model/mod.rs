//! A model of the cluster, to which the input is applied.

pub(crate) mod cluster;
pub(crate) mod fingerprint;
pub(crate) mod plan;
pub(crate) mod policy;
pub(crate) mod rollout;
pub(crate) mod workload;
