//! What a rule says of one custom resource.

use kquota_evaluators::{GroupResource, Labels, ResourceName};
use kquota_workloads::{Canary, Resizing};
use serde::Deserialize;
use serde_json::Value;

use crate::input::body::Branch;
use crate::input::unseen::Caveat;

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
    /// Quotas for which the operator stores ResourceQuotas, so that `--live` sees them anyway.
    pub quotas: Vec<QuotaOutcome>,
    pub namespaces: Vec<Branch>,
    pub uncounted: Vec<Uncounted>,
    /// What it rules out, for the objects that name it under `unless`.
    pub rules_out: Vec<String>,
}

/// What a rule cannot tell. A rule may write it as just its message.
#[derive(Default, Deserialize)]
#[serde(
    remote = "Self",
    default,
    rename_all = "camelCase",
    deny_unknown_fields
)]
pub(crate) struct Uncounted {
    pub message: String,
    pub cure: Option<String>,
    /// Where the objects are made, if not beside the custom resource. `*` is any.
    pub namespace: Option<String>,
    pub resources: Option<Vec<GroupResource>>,
    pub quota_names: Option<Vec<ResourceName>>,
    /// Built-in objects that come and go.
    pub passing: Option<Vec<Value>>,
    pub unless: Option<Unless>,
}

/// Another object, and what its rule must rule out.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Unless {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub rules_out: String,
}

impl<'de> Deserialize<'de> for Uncounted {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Value::deserialize(from)? {
            Value::String(message) => Ok(Self {
                message,
                ..Self::default()
            }),
            fields => Self::deserialize(fields).map_err(serde::de::Error::custom),
        }
    }
}

impl Uncounted {
    pub(crate) fn caveat(&self) -> Caveat {
        Caveat {
            why: self.message.clone(),
            cure: self.cure.clone(),
        }
    }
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
    pub canary: Option<Canary>,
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
