//! AppliedClusterQuota: a tenant's view of a ClusterQuota.

pub(crate) mod merge;
pub(crate) mod view;
