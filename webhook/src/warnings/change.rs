//! A create or an update of a workload, reduced to what bears on its pods.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kquota_evaluators::{FieldTerms, Labels, Owner, Selector};
use kquota_workloads::{LatestRevision, StoredWorkload, Workload};
use serde::Deserialize;
use serde_json::Value;

use super::reads::Unknown;

/// The most claims of one pod. The time and the memory of a forecast grow faster than their number.
const MOST_CLAIMS: usize = 32;
const JOB_CONTROLLER: &str = "kubernetes.io/job-controller";

pub(super) struct Change {
    pub namespace: String,
    /// The workload, as what is made for it names it.
    pub owner: Owner,
    pub labels: Labels,
    /// What its pods match.
    pub selector: Selector,
    /// The same, as a list takes it.
    pub selector_text: String,
    pub new: Workload,
    /// What an update replaces.
    pub old: Option<Workload>,
    pub latest_revision: Option<LatestRevision>,
    /// The terms with which its pods and its claims are read.
    pub terms: FieldTerms,
}

impl Change {
    /// `None` if it makes no pod that would not have been made without it.
    pub(super) fn of(
        kind: &str,
        namespace: &str,
        object: &Value,
        stored: Option<&Value>,
        terms: &FieldTerms,
    ) -> Result<Option<Self>, Unknown> {
        let decode = |object| {
            let mut workload = Workload::of_stored(kind, object)?.ok_or(Unknown::Undecoded)?;
            workload.read_fields(terms, object);
            Ok::<_, Unknown>(workload)
        };
        let new = decode(object)?;
        let old = stored.map(decode).transpose()?;
        let makes_pods = match &old {
            Some(old) => new.asks_more_than(old),
            None => new.replicas() != Some(0),
        };
        let metadata = &object["metadata"];
        // Another controller may run such a Job anywhere, as MultiKueue does in other clusters.
        let manager = object["spec"]["managedBy"].as_str();
        let is_delegated = manager.is_some_and(|name| name != JOB_CONTROLLER);
        if !makes_pods || is_delegated || !metadata["deletionTimestamp"].is_null() {
            return Ok(None);
        }

        let template = new.template();
        let of_template = template.ephemeral_volumes().len() + template.device_claims().len();
        if of_template + new.claim_templates().len() > MOST_CLAIMS {
            return Err(Unknown::TooManyClaims);
        }

        let selector = Option::<LabelSelector>::deserialize(&object["spec"]["selector"])?;
        let selector = selector.unwrap_or_default();
        let for_lists = kube::core::Selector::try_from(selector.clone());
        Ok(Some(Self {
            namespace: namespace.into(),
            owner: Owner {
                kind: kind.into(),
                name: String::deserialize(&metadata["name"])?,
            },
            labels: Option::deserialize(&metadata["labels"])?.unwrap_or_default(),
            selector: Selector::new(&selector)?,
            selector_text: for_lists.or(Err(Unknown::Undecoded))?.to_string(),
            new,
            old,
            latest_revision: stored.and_then(LatestRevision::of),
            terms: terms.clone(),
        }))
    }

    /// Whether the change surely fits if the workload would fit as a new one, beside all that runs
    /// now.
    pub(super) fn is_at_most_a_create(&self) -> bool {
        let old = self.old.as_ref();
        old.is_none_or(|old| self.new.needs_only_own_pods(old))
    }

    /// The workload, for finding the revisions that are named after `name`.
    pub(super) fn stored_as<'a>(&'a self, name: &'a str) -> StoredWorkload<'a> {
        StoredWorkload {
            name,
            workload: &self.new,
            latest_revision: self.latest_revision.as_ref(),
        }
    }

    /// The workload as it will be, and as it was.
    pub(super) fn versions(&self) -> impl Iterator<Item = &Workload> {
        [&self.new].into_iter().chain(&self.old)
    }
}
