//! What a rule says of one custom resource.

use kquota_evaluators::{GroupResource, Labels};
use kquota_model::Resizing;
use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Outcome {
    pub workloads: Vec<StandIn>,
    /// The built-in objects that the operator stores.
    pub objects: Vec<Value>,
    /// The kinds of which it stores others too.
    pub also_makes: Vec<GroupResource>,
    pub scales: Vec<Scales>,
    pub resizes: Vec<Resizes>,
    pub quota: Option<QuotaOutcome>,
    /// What the rule cannot tell.
    pub uncounted: Vec<String>,
}

/// Pods that the operator runs itself, as a built-in controller would.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct StandIn {
    /// Without one, the custom resource is the workload.
    pub part: Option<String>,
    /// The built-in kind whose `spec` it has.
    pub like: String,
    pub spec: Value,
    pub template_from: Option<Reference>,
    pub revisions: Option<GroupResource>,
    #[serde(default)]
    pub swaps: bool,
    #[serde(default)]
    pub temporary: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reference {
    #[serde(default)]
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scales {
    pub target: Reference,
    pub min: u32,
    pub max: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Resizes {
    pub target: Reference,
    pub containers: Resizing,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct QuotaOutcome {
    /// That of a ClusterQuota.
    pub spec: Value,
    #[serde(default)]
    pub namespace_annotations: Labels,
    #[serde(default)]
    pub used: Value,
    /// The fields that lead from the custom resource's own spec to `hard`.
    pub hard_at: Vec<String>,
}
