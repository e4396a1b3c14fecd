//! QuotaGrant: a raise of a ClusterQuota that ends by itself.

pub(crate) mod spec;
pub(crate) mod stored;
