//! What a quota demands of an object, and the object leaves out.

use smol_str::SmolStr;

use super::refusal::Missing;
use crate::{Footprint, Quota, ResourceName};

/// The values that a request must specify.
#[derive(Clone, Debug, Default)]
pub(super) struct Omissions {
    of_containers: Vec<OfContainers>,
    /// Each field that a Meter cannot read, after the Meter's name.
    fields: Vec<(ResourceName, SmolStr)>,
}

/// A request or a limit that some containers lack.
#[derive(Clone, Debug)]
struct OfContainers {
    /// The name of the limit that demands it.
    limit: ResourceName,
    /// The limit's own name, or the resource that a Meter has a weight on.
    resource: ResourceName,
    containers: Vec<SmolStr>,
}

impl Omissions {
    /// Adds the requests and limits that a pod's containers leave out.
    pub(super) fn add_containers(&mut self, quota: &Quota, pod: &Footprint) {
        for limit in quota.limits() {
            let unspecified = pod.unspecified.iter();
            for (name, containers) in unspecified.filter(|(name, _)| limit.counted.contains(name)) {
                let resource = if limit.meter().is_some() {
                    name
                } else {
                    &limit.name
                };
                self.of_containers.push(OfContainers {
                    limit: limit.name.clone(),
                    resource: resource.clone(),
                    containers: containers.clone(),
                });
            }
        }
    }

    /// Adds the fields that the quota's Meters cannot read.
    pub(super) fn add_fields(&mut self, quota: &Quota, new: &Footprint, old: Option<&Footprint>) {
        let limits = quota.limits_on(new.cost.resource());
        for meter in limits.filter_map(|limit| limit.meter()) {
            let fields = meter.must_specify(&new.cost, old.map(|old| &old.cost));
            self.fields
                .extend(fields.map(|field| (meter.name().clone(), field.clone())));
        }
    }

    /// Keeps only what these limits demand.
    pub(super) fn retain(&mut self, keep: impl Fn(&ResourceName) -> bool) {
        self.of_containers.retain(|it| keep(&it.limit));
        self.fields.retain(|(meter, _)| keep(meter));
    }

    /// The names of the limits that demand something.
    pub(super) fn limits(&self) -> impl Iterator<Item = &ResourceName> {
        let of_containers = self.of_containers.iter().map(|it| &it.limit);
        of_containers.chain(self.fields.iter().map(|(meter, _)| meter))
    }

    pub(super) fn of_containers(&self) -> impl Iterator<Item = &ResourceName> {
        self.of_containers.iter().map(|it| &it.resource)
    }

    /// As a refusal lists them: each once, in order.
    pub(super) fn listed(&self) -> Missing {
        let mut missing = Missing::new();
        for it in &self.of_containers {
            missing.push((it.resource.as_str().into(), it.containers.clone()));
        }
        for (meter, field) in &self.fields {
            missing.push((field.clone(), vec![meter.as_str().into()]));
        }
        missing.sort();
        missing.dedup();
        missing
    }
}
