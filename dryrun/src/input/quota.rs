//! A quota of any kind, with what its status says.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use kquota_api::{RecordedMeter, Status};
use kquota_evaluators::{
    Labels, Member, Meter, Quota, RecordedGrant, ResourceList, ResourceName, Selector, Shares,
};
use serde::Deserialize;
use serde_json::Value;

use super::namespace::NamespaceMarks;

pub(crate) struct QuotaManifest {
    pub quota: Quota,
    /// Its spec as written.
    pub spec: Value,
    /// The usage in its status.
    pub used: ResourceList,
    /// The record of grants in its status. `quota` is without them.
    pub grants: Vec<RecordedGrant>,
    /// The record of Meters in its status. `quota` has those that the check goes by.
    pub recorded_meters: Vec<Arc<Meter>>,
    /// What its status says of its members, if it has shares.
    pub members: Option<MembersStatus>,
    /// The names that its status has a limit in force and no usage for.
    pub unknown: Vec<ResourceName>,
    /// Why its status says that it is not ready.
    pub trouble: Option<String>,
    /// Set for a custom kind, which kquota does not enforce itself.
    pub foreign: Option<ForeignQuota>,
}

pub(crate) struct MembersStatus {
    /// Of those that it lists.
    pub used: HashMap<Member, ResourceList>,
    pub are_all_listed: bool,
    pub idle_floors: ResourceList,
}

impl MembersStatus {
    /// `None` if that is not known.
    pub(crate) fn usage_of(&self, member: &Member) -> Option<&ResourceList> {
        let of_absent = self.are_all_listed.then_some(ResourceList::none());
        self.used.get(member).or(of_absent)
    }

    fn of(status: &Value) -> Option<Self> {
        let amounts = |list| ResourceList::deserialize(list).unwrap_or_default();
        let listed = status["members"].as_array()?;
        let used = listed
            .iter()
            .filter_map(|member| Some((member["name"].as_str()?.into(), amounts(&member["used"]))));
        Some(Self {
            used: used.collect(),
            are_all_listed: status["memberCount"] == listed.len(),
            idle_floors: amounts(&status["idleFloors"]),
        })
    }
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
        let members = MembersStatus::of(status);

        let meters: Vec<_> = quota.meter_names().map(ResourceName::of_meter).collect();
        let capped = quota
            .limits()
            .iter()
            .map(|limit| &limit.name)
            .chain(&meters);
        let capped = capped.filter(|name| members.is_some() && hard.get(name).is_none());
        let unknown = hard
            .names()
            .chain(capped)
            .filter(|name| used.get(name).is_none());

        let recorded = Status {
            watched_kinds: BTreeSet::deserialize(&status["watchedKinds"]).unwrap_or_default(),
            meters: Vec::deserialize(&status["meters"]).unwrap_or_default(),
            ..Status::default()
        };
        let is_in_force = |name: &&ResourceName| recorded.has_enforced(&quota, name);
        let unknown = unknown.filter(is_in_force).cloned().collect();
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let not_ready =
            conditions.find(|found| found["type"] == "Ready" && found["status"] == "False");
        Self {
            quota,
            spec: object["spec"].clone(),
            unknown,
            grants: Vec::deserialize(&status["grants"]).unwrap_or_default(),
            recorded_meters: RecordedMeter::to_meters(&recorded.meters),
            members,
            used,
            trouble: not_ready.and_then(|found| Some(found["message"].as_str()?.to_owned())),
            foreign: None,
        }
    }

    /// What its status says that each member uses. A quota without shares has one member.
    pub(crate) fn usage_by_member(&self) -> BTreeMap<Member, ResourceList> {
        match &self.members {
            Some(members) => members.used.clone().into_iter().collect(),
            None => [(Member::unlabelled().clone(), self.used.clone())].into(),
        }
    }

    /// Whether the usage in its status was counted with other terms than its Meters now have.
    pub(crate) fn has_other_meters(&self) -> bool {
        let mut meters = self.quota.meters();
        meters.any(|meter| !self.recorded_meters.contains(meter))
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

    /// Whether the usage in the status of `stored` is that of this quota and of its members.
    pub(crate) fn shares_like(&self, stored: &Self) -> bool {
        self.selects_like(stored) && self.may_select_like(stored)
    }

    /// Whether this could be the quota that `viewed` was made from, with other limits at most.
    pub(crate) fn may_select_like(&self, viewed: &Self) -> bool {
        let by = self.quota.shares().map(Shares::by);
        let viewed_by = viewed.quota.shares().map(Shares::by);
        by == viewed_by && self.quota.selects_objects_like(&viewed.quota)
    }

    /// Whether it can cover other namespaces than one of its own.
    pub(crate) fn spans_namespaces(&self) -> bool {
        self.quota.namespace_selector().is_some()
    }

    /// Whether it matters which labels or annotations a namespace has, beside the `known` labels.
    pub(crate) fn needs_more_than(&self, known: &Labels) -> bool {
        let selector = self.quota.namespace_selector();
        let mut requirements = selector.into_iter().flat_map(Selector::requirements);
        requirements.any(|requirement| known.get(&requirement.key).is_none())
            || self
                .quota
                .shares()
                .is_some_and(|shares| !shares.is_by_namespace())
            || self
                .annotations()
                .is_some_and(|wanted| wanted.iter().next().is_some())
    }

    fn annotations(&self) -> Option<&Labels> {
        Some(&self.foreign.as_ref()?.annotations)
    }
}
