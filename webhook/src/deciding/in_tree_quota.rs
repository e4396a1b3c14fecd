//! A ResourceQuota that Kubernetes enforces itself.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ResourceQuota, ResourceQuotaSpec};
use kquota_evaluators::{Quota, ResourceList};

/// A ResourceQuota as the in-tree plugin sees it, which goes by status for both the limits and the
/// usage.
#[derive(Clone)]
pub(crate) struct InTreeQuota {
    pub quota: Arc<Quota>,
    pub used: ResourceList,
    /// Whether the status has caught up with the spec.
    pub is_current: bool,
}

impl InTreeQuota {
    pub(crate) fn of(stored: ResourceQuota) -> Option<Self> {
        let status = stored.status?;
        let written = stored.spec?;
        let is_current = written.hard == status.hard;
        let spec = ResourceQuotaSpec {
            hard: status.hard,
            ..written
        };
        let namespace = stored.metadata.namespace?;
        let quota = Quota::from_resource_quota(&namespace, &stored.metadata.name?, &spec).ok()?;
        Some(Self {
            quota: quota.into(),
            used: ResourceList::parse(status.used.as_ref(), "status.used").ok()?,
            is_current,
        })
    }
}
