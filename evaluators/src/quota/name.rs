//! What tells one quota from another.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::GroupResource;

/// Which API type a quota was written as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum QuotaKind {
    /// kquota's own, over the namespaces that it selects.
    ClusterQuota,
    /// Kubernetes' own, over the namespace that it is in.
    ResourceQuota,
}

impl QuotaKind {
    /// The resource that such quotas are stored as.
    pub fn resource(self) -> GroupResource {
        match self {
            Self::ClusterQuota => GroupResource::CLUSTER_QUOTAS,
            Self::ResourceQuota => GroupResource::RESOURCE_QUOTAS,
        }
    }

    /// As a manifest's `apiVersion` gives it.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::ClusterQuota => "kquota.dev/v1alpha1",
            Self::ResourceQuota => "v1",
        }
    }
}

impl fmt::Display for QuotaKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Names a quota. When several refuse, the first in this type's order is reported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QuotaName {
    /// Its API type.
    pub kind: QuotaKind,
    /// `None` for a ClusterQuota.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<SmolStr>,
    /// Its `metadata.name`.
    pub name: SmolStr,
}

impl fmt::Display for QuotaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}
