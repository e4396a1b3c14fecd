//! The QuotaLedger object.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kquota_ledger::LedgerSpec;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "kquota.dev", version = "v1alpha1", kind = "QuotaLedger", namespaced)]
#[kube(doc = "The room that kquota's replicas hold in one quota, named by the quota's UID. Do not edit or delete it.")]
#[kube(printcolumn = r#"{"name": "Quota", "type": "string", "jsonPath": ".metadata.annotations.kquota\\.dev/quota"}"#)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[serde(transparent)]
struct Spec(LedgerSpec);

/// The QuotaLedger CRD, generated from the Rust types.
pub fn ledger_crd() -> CustomResourceDefinition {
    QuotaLedger::crd()
}
