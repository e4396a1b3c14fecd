//! A stored quota of either kind.

use k8s_openapi::api::core::v1::ResourceQuotaSpec;
use kquota_evaluators::stored::{ConvertError, Meta};
use kquota_evaluators::{KubernetesVersion, Quota, QuotaKind, QuotaName, Uid, Version};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{ClusterQuotaSpec, Status, WorkloadBaseline};

/// A ClusterQuota or a ResourceQuota as the API server has it.
///
/// Its spec and its status are decoded apart, so that a quota with a bad spec can still be told so
/// in its status.
#[derive(Debug)]
pub struct StoredQuota {
    /// The quota's `metadata.uid`.
    pub uid: Uid,
    /// The quota's kind, namespace and name.
    pub name: QuotaName,
    /// The quota's resource version.
    pub version: Version,
    /// How often the spec has changed. A ResourceQuota does not count that.
    pub generation: Option<i64>,
    /// The spec as JSON text, which takes a tenth of the memory of the decoded spec.
    pub spec: Box<str>,
    /// The status. It is empty if the quota has none that can be read.
    pub status: Status,
}

#[derive(Default, Deserialize)]
struct Parts<'a> {
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

impl StoredQuota {
    /// Reads a quota whose metadata has been decoded already.
    pub fn read(kind: QuotaKind, meta: &Meta, object: &RawValue) -> Self {
        let Parts { spec, status } = serde_json::from_str(object.get()).unwrap_or_default();
        let status = status.and_then(|status| serde_json::from_str(status.get()).ok());
        Self {
            uid: meta.uid.clone(),
            name: QuotaName {
                kind,
                namespace: (kind == QuotaKind::ResourceQuota).then(|| meta.namespace.clone()),
                name: meta.name.clone(),
            },
            version: meta.version().unwrap_or_default(),
            generation: meta.generation,
            spec: spec.map_or("{}", RawValue::get).into(),
            status: status.unwrap_or_default(),
        }
    }

    /// Decodes and checks the spec, and adds the Meters and the grants in its status.
    pub fn to_quota(&self, version: KubernetesVersion) -> Result<Quota, ConvertError> {
        let name = &self.name.name;
        let Some(namespace) = &self.name.namespace else {
            let own = self.cluster_quota_spec()?.to_quota(name, version)?;
            return Ok(self.status.apply_to(&own, version));
        };
        let spec: ResourceQuotaSpec = serde_json::from_str(&self.spec)?;
        Ok(Quota::from_resource_quota(namespace, name, &spec, version)?)
    }

    /// The baselines in its status. Those of an earlier spec may be of pods that no longer count.
    pub fn published_baselines(&self) -> &[WorkloadBaseline] {
        if self.status.observed_generation != self.generation {
            return &[];
        }
        &self.status.baselines
    }

    /// Decodes the spec of a ClusterQuota as it was written.
    pub fn cluster_quota_spec(&self) -> serde_json::Result<ClusterQuotaSpec> {
        serde_json::from_str(&self.spec)
    }
}
