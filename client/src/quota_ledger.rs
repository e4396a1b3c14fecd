//! The QuotaLedger object.

use std::ops::Deref;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kquota_evaluators::{QuotaKind, QuotaName, Uid};
use kquota_ledger::LedgerSpec;
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Names the ledger's quota, as JSON.
const QUOTA_ANNOTATION: &str = "kquota.dev/quota";

/// The room that kquota's replicas hold in one quota. Only kquota writes it; deleting it can let the quota overrun.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "kquota.dev",
    version = "v1alpha1",
    kind = "QuotaLedger",
    namespaced
)]
#[kube(
    doc = "The room that kquota's replicas hold in one quota, named by the quota's UID. Do not \
        edit or delete it."
)]
#[kube(
    printcolumn = r#"{"name": "Quota", "type": "string", "jsonPath": ".metadata.annotations.kquota\\.dev/quota"}"#
)]
#[kube(
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(transparent)]
pub struct QuotaLedgerSpec(LedgerSpec);

impl From<LedgerSpec> for QuotaLedgerSpec {
    fn from(spec: LedgerSpec) -> Self {
        Self(spec)
    }
}

impl Deref for QuotaLedgerSpec {
    type Target = LedgerSpec;

    fn deref(&self) -> &LedgerSpec {
        &self.0
    }
}

impl QuotaLedger {
    /// A quota's first ledger.
    pub fn for_quota(uid: &Uid, quota: &QuotaName, spec: LedgerSpec) -> serde_json::Result<Self> {
        let mut ledger = Self::new(uid.as_str(), spec.into());
        ledger
            .annotations_mut()
            .insert(QUOTA_ANNOTATION.into(), serde_json::to_string(quota)?);
        // An owner in another namespace counts as absent, and the garbage collector would delete a
        // live ledger.
        if quota.kind == QuotaKind::ClusterQuota {
            ledger.owner_references_mut().push(OwnerReference {
                api_version: quota.kind.api_version().into(),
                kind: quota.kind.to_string(),
                name: quota.name.to_string(),
                uid: uid.as_str().into(),
                ..OwnerReference::default()
            });
        }
        Ok(ledger)
    }

    /// The UID of its quota.
    pub fn quota_uid(&self) -> Uid {
        self.name_any().as_str().into()
    }

    /// The name of its quota, unless someone has removed or changed the annotation.
    pub fn quota_name(&self) -> Option<QuotaName> {
        serde_json::from_str(self.annotations().get(QUOTA_ANNOTATION)?).ok()
    }
}

/// The QuotaLedger CRD, generated from the Rust types.
pub fn ledger_crd() -> CustomResourceDefinition {
    QuotaLedger::crd()
}
