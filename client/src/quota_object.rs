//! Stored quotas of either kind: reading one, and writing its status.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ResourceQuota;
use kquota_evaluators::stored::{self, Meta};
use kquota_evaluators::{ClusterQuotaSpec, Quota, QuotaKind, QuotaName, Uid, Version};
use kube::api::PartialObjectMeta;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::typed::{json_patch, patch_params};
use crate::{ApiServer, ClusterQuota, Error, Status};

/// A quota as the API server has it.
///
/// Its spec and its status are read apart, so that a quota with a bad spec can still be told so in
/// its status.
#[derive(Debug, PartialEq)]
pub struct QuotaObject {
    uid: Uid,
    name: QuotaName,
    version: Version,
    generation: Option<i64>,
    spec: Result<Arc<Quota>, String>,
    /// As text, which takes a tenth of the memory.
    written_spec: Option<Box<str>>,
    status: Status,
}

#[derive(Deserialize)]
struct WithSpec {
    spec: Box<RawValue>,
}

impl QuotaObject {
    /// `None` for an object that has no version, and so was never stored.
    pub fn read(kind: QuotaKind, meta: &Meta, object: &RawValue) -> Option<Self> {
        let namespace = (kind == QuotaKind::ResourceQuota).then(|| meta.namespace.clone());
        let spec = stored::quota(kind, meta, object);
        let written = match kind {
            QuotaKind::ClusterQuota => serde_json::from_str::<WithSpec>(object.get()).ok(),
            QuotaKind::ResourceQuota => None,
        };
        Some(Self {
            written_spec: written.map(|object| object.spec.into()),
            uid: meta.uid.clone(),
            name: QuotaName {
                kind,
                namespace,
                name: meta.name.clone(),
            },
            version: meta.version()?,
            generation: meta.generation,
            spec: spec.map(Arc::new).map_err(|error| error.to_string()),
            status: Status::of(object),
        })
    }

    /// Its `metadata.uid`.
    pub fn uid(&self) -> &Uid {
        &self.uid
    }

    /// Its kind, namespace and name.
    pub fn name(&self) -> &QuotaName {
        &self.name
    }

    /// Its resource version.
    pub fn version(&self) -> Version {
        self.version
    }

    /// How often its spec has changed. A ResourceQuota does not count that.
    pub fn generation(&self) -> Option<i64> {
        self.generation
    }

    /// The quota, or what is wrong with it.
    pub fn spec(&self) -> Result<&Arc<Quota>, &str> {
        self.spec.as_ref().map_err(String::as_str)
    }

    /// A ClusterQuota's spec as it was written. Each call decodes it anew.
    pub fn written_spec(&self) -> Option<ClusterQuotaSpec> {
        serde_json::from_str(self.written_spec.as_ref()?).ok()
    }

    /// Its status; empty if it has none that can be read.
    pub fn status(&self) -> &Status {
        &self.status
    }
}

impl ApiServer {
    /// Replaces a quota's status, unless its name has passed to another quota.
    pub async fn write_status(
        &self,
        quota: &QuotaName,
        uid: &Uid,
        status: &Status,
    ) -> Result<(), Error> {
        let patch = json_patch(json!([
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]))?;
        // Only the reply's metadata is decoded, since its spec may be one that cannot be.
        match &quota.namespace {
            Some(namespace) => {
                let quotas = self.namespaced::<PartialObjectMeta<ResourceQuota>>(namespace);
                quotas
                    .patch_status(&quota.name, &patch_params(), &patch)
                    .await?;
            }
            None => {
                let quotas = self.all::<PartialObjectMeta<ClusterQuota>>();
                quotas
                    .patch_status(&quota.name, &patch_params(), &patch)
                    .await?;
            }
        }
        Ok(())
    }
}
