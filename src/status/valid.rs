//! A quota whose spec has been checked, with its status.

use k8s_openapi::jiff::Timestamp;
use kquota_api::{ClusterQuota, MergedViews, Status, StoredQuota};
use kquota_evaluators::{KubernetesVersion, Quota, Uid};

#[derive(Clone, PartialEq)]
pub(super) struct ValidQuota {
    /// The quota's UID, or that of one of its views.
    pub uid: Uid,
    pub quota: Quota,
    pub status: Status,
    /// Whether the status is of an earlier spec.
    pub outdated: bool,
    /// Set if the quota is known from AppliedClusterQuotas: when the oldest of them was written.
    pub viewed_at: Option<Timestamp>,
}

impl ValidQuota {
    /// The error is a warning that the spec is invalid.
    pub(super) fn of_stored(
        stored: &StoredQuota,
        version: KubernetesVersion,
    ) -> Result<Self, String> {
        let invalid = |why| format!("{} is not enforced (InvalidSpec): {why}", stored.name);
        let generations = stored.status.observed_generation.zip(stored.generation);
        Ok(Self {
            uid: stored.uid.clone(),
            quota: stored.to_quota(version).map_err(invalid)?,
            status: stored.status.clone(),
            outdated: generations.is_some_and(|(observed, present)| observed < present),
            viewed_at: None,
        })
    }

    /// `None` if there are no views. The error is a warning that someone has made them invalid.
    pub(super) fn of_views(
        views: &MergedViews,
        version: KubernetesVersion,
    ) -> Option<Result<Self, String>> {
        let ClusterQuota {
            metadata,
            spec,
            status,
        } = views.to_cluster_quota()?;
        let (name, uid) = metadata.name.zip(metadata.uid)?;
        let status = status.unwrap_or_default();
        let quota = spec.to_quota(&name, version);
        let quota = quota.map_err(|why| format!("AppliedClusterQuota {name} is invalid: {why}"));
        Some(quota.map(|quota| Self {
            uid: uid.as_str().into(),
            quota: status.apply_to(&quota, version),
            status,
            outdated: false,
            viewed_at: views.updated(),
        }))
    }
}
