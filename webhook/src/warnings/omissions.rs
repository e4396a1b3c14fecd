//! The workloads that could not replace a pod under a ClusterQuota that is being applied as `Deny`,
//! because their pods leave out a request or a limit that it demands.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kquota_client::{ApiServer, Collection};
use kquota_evaluators::stored::{Meta, evaluate};
use kquota_evaluators::{
    ChargeContext, Demand, Footprint, GroupResource, KubernetesVersion, Limit, Member, Quota,
    ResourceName,
};
use kquota_workloads::Template;
use serde::Deserialize;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::reads::{self, Unknown, decode_whole};
use super::settings::{self, Settings};
use super::words;

/// No more are noted, which bounds the memory of a search.
const MOST_WORKLOADS: usize = 1_000;

/// Whether `new` may refuse a pod for an omission that the `old` version of the quota let pass.
pub(super) fn demands_more(new: &Quota, old: Option<&Quota>) -> bool {
    let demanded = |quota: &Quota| -> BTreeSet<ResourceName> {
        let limits = quota.limits().iter();
        limits.flat_map(Limit::demanded).cloned().collect()
    };
    let enforced_before = old.filter(|old| old.is_enforced() && old.selects_like(new));
    let demanded_before = enforced_before.map(demanded).unwrap_or_default();
    new.is_enforced() && !demanded(new).is_subset(&demanded_before)
}

pub(super) struct Search<'a> {
    pub quota: &'a Quota,
    pub settings: &'a Settings,
    pub version: KubernetesVersion,
    /// The namespaces that the quota covers, and that are not exempt.
    pub namespaces: BTreeMap<SmolStr, Member>,
    pub found: Omissions,
}

#[derive(Default)]
pub(super) struct Omissions {
    /// Each as its kind, its namespace and its name.
    workloads: BTreeSet<String>,
    missing: BTreeSet<ResourceName>,
}

impl Search<'_> {
    /// What has been found stays in `found` if this fails, or is dropped.
    pub(super) async fn run(&mut self, api: &ApiServer) -> Result<(), Unknown> {
        let names: Vec<_> = self.namespaces.keys().cloned().collect();
        for scope in Collection::scopes_for(names.iter().map(SmolStr::as_str)) {
            let pods = Collection::new(&GroupResource::PODS, "v1", scope);
            let look = |pod: &RawValue| {
                // One pod that cannot be decoded must not hide the others.
                let _ = self.look_at(pod);
                Ok(())
            };
            reads::each(api, pods, look).await?;
        }
        Ok(())
    }

    fn look_at(&mut self, raw: &RawValue) -> Result<(), Unknown> {
        let (meta, pod) = evaluate(self.version, &GroupResource::PODS, raw, Timestamp::now())?;
        // Nothing replaces a pod that has no controller.
        let Some(owner) = meta.owner() else {
            return Ok(());
        };
        if self.found.workloads.len() >= MOST_WORKLOADS || self.missing(&meta, &pod).is_empty() {
            return Ok(());
        }
        let workload = words::workload_in(&meta.namespace, &owner);
        if self.found.workloads.contains(&workload) {
            return Ok(());
        }
        let missing = self.missing(&meta, &self.replacement(&meta, raw)?);
        if !missing.is_empty() {
            self.found.workloads.insert(workload);
            self.found.missing.extend(missing);
        }
        Ok(())
    }

    /// The pod may be older than a LimitRange that gives its replacement what it lacks.
    fn replacement(&self, meta: &Meta, raw: &RawValue) -> Result<Footprint, Unknown> {
        let pod = Pod::deserialize(decode_whole(raw)?)?;
        let template = Template::of_pod(&pod.metadata, &pod.spec.unwrap_or_default())?;
        let settings = self
            .settings
            .watched(&meta.namespace)
            .ok_or(Unknown::Behind)?;
        // A pod that is rejected before quota is not this quota's doing.
        settings::defaults(self.version, &settings)
            .admit_pod(&meta.namespace, &template)
            .or(Err(Unknown::Undecoded))
    }

    fn missing(&self, meta: &Meta, pod: &Footprint) -> Vec<ResourceName> {
        let Some(member) = self.namespaces.get(&meta.namespace) else {
            return Vec::new();
        };
        let context = ChargeContext::new(self.version);
        match Demand::new((), self.quota, member, pod, None, &context) {
            Some(demand) if pod.is_live_pod() => demand.unspecified().cloned().collect(),
            _ => Vec::new(),
        }
    }
}

impl Omissions {
    /// The cure comes before the names, of which a warning may have room for only some.
    pub(super) fn warning(&self) -> Option<String> {
        let workloads = match self.workloads.len() {
            0 => return None,
            1 => "1 workload".into(),
            count => format!("{count} workloads"),
        };
        let missing = Vec::from_iter(self.missing.iter().map(ResourceName::as_str)).join(", ");
        let names = Vec::from_iter(self.workloads.iter().map(String::as_str)).join(", ");
        Some(format!(
            "{workloads} cannot replace a pod until every container sets {missing}, or a \
             LimitRange does: {names}"
        ))
    }
}
