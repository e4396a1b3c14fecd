//! A quota of any kind, with what its status says.

use kquota_evaluators::{Labels, Quota, ResourceList, ResourceName};
use serde::Deserialize;
use serde_json::Value;

use super::namespace::NamespaceMarks;

pub(crate) struct QuotaManifest {
    pub quota: Quota,
    /// Its spec as written.
    pub spec: Value,
    /// The usage in its status.
    pub used: ResourceList,
    /// The names that its status has a limit and no usage for.
    pub unknown: Vec<ResourceName>,
    /// Why its status says that it is not ready.
    pub trouble: Option<String>,
    /// Set for a custom kind, which kquota does not enforce itself.
    pub foreign: Option<ForeignQuota>,
}

pub(crate) struct ForeignQuota {
    pub api_version: String,
    /// The fields that lead from its spec to `hard`.
    pub hard_at: Vec<String>,
    /// The annotations that a namespace must have too.
    pub annotations: Labels,
}

impl QuotaManifest {
    pub(super) fn new(quota: Quota, object: &Value) -> Self {
        let status = &object["status"];
        let used = ResourceList::deserialize(&status["used"]).unwrap_or_default();
        let hard = ResourceList::deserialize(&status["hard"]).unwrap_or_default();
        let unknown = hard.names().filter(|name| used.get(name).is_none());
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let not_ready =
            conditions.find(|found| found["type"] == "Ready" && found["status"] == "False");
        Self {
            quota,
            spec: object["spec"].clone(),
            unknown: unknown.cloned().collect(),
            used,
            trouble: not_ready.and_then(|found| Some(found["message"].as_str()?.to_owned())),
            foreign: None,
        }
    }

    /// Whether objects in this namespace can count towards it.
    pub(crate) fn covers(&self, name: &str, marks: &NamespaceMarks) -> bool {
        let mut wanted = self.annotations().into_iter().flat_map(Labels::iter);
        self.quota.covers_namespace(name, &marks.labels)
            && wanted.all(|(key, value)| marks.annotations.get(key) == Some(value))
    }

    /// Whether both count the same objects, whatever they limit.
    pub(crate) fn selects_like(&self, other: &Self) -> bool {
        self.quota.selects_like(&other.quota) && self.annotations() == other.annotations()
    }

    /// Whether it matters which labels or annotations a namespace has.
    pub(crate) fn selects_namespaces(&self) -> bool {
        let selector = self.quota.namespace_selector();
        selector.is_some_and(|selector| !selector.matches_everything())
            || self
                .annotations()
                .is_some_and(|wanted| wanted.iter().next().is_some())
    }

    fn annotations(&self) -> Option<&Labels> {
        Some(&self.foreign.as_ref()?.annotations)
    }
}
