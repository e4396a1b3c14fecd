//! One limited name, with one kind of object that it is counted from.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::scope::CPU_AND_MEMORY;
use crate::{
    Cost, FieldTerm, GroupResource, KubernetesVersion, Meter, Quantity, ResourceList, ResourceName,
};

/// A name in `spec.hard`, or in a member's cap, with one kind that it is counted from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// As the spec writes it.
    pub name: ResourceName,
    /// The kind of object that it is counted from.
    pub resource: GroupResource,
    /// The amounts of such an object that its charge is made from, under their canonical names.
    pub counted: Vec<ResourceName>,
    meter: Option<Arc<Meter>>,
}

impl Limit {
    /// One limit for each kind that Kubernetes counts under this name, the chief kind first.
    pub(super) fn of_name(name: &ResourceName, version: KubernetesVersion) -> Vec<Self> {
        let limit = |resource| Self {
            name: name.clone(),
            resource,
            counted: vec![name.canonical()],
            meter: None,
        };
        name.counted_on(version).into_iter().map(limit).collect()
    }

    /// One limit for each kind that a Meter charges.
    pub fn of_meter(meter: &Arc<Meter>, version: KubernetesVersion) -> Vec<Self> {
        // Only a request for a class's devices is counted from no kind, before 1.36. No pod has one then.
        let kinds_of = |name: &ResourceName| match name.counted_on(version) {
            none if none.is_empty() => vec![GroupResource::PODS],
            kinds => kinds,
        };
        let of_weights = meter.weighed().flat_map(kinds_of);
        let of_fields = meter.field_terms().map(|term| term.resource().clone());
        let limit = |resource: GroupResource| {
            let is_of_kind = |name: &&ResourceName| kinds_of(name).contains(&resource);
            Self {
                name: meter.name().clone(),
                counted: meter.weighed().filter(is_of_kind).cloned().collect(),
                resource,
                meter: Some(meter.clone()),
            }
        };
        let resources = BTreeSet::from_iter(of_weights.chain(of_fields));
        resources.into_iter().map(limit).collect()
    }

    /// The Meter that defines its name, if one does.
    pub fn meter(&self) -> Option<&Arc<Meter>> {
        self.meter.as_ref()
    }

    /// The terms with which objects of its kind must be read.
    pub fn field_terms(&self) -> impl Iterator<Item = &Arc<FieldTerm>> {
        let all = self.meter.iter().flat_map(|meter| meter.field_terms());
        all.filter(|term| *term.resource() == self.resource)
    }

    /// Whether an object has been read with those terms, so that its charge is known.
    pub fn has_read(&self, cost: &Cost) -> bool {
        self.resource != *cost.resource() || self.meter().is_none_or(|meter| meter.has_read(cost))
    }

    /// The resources that each container of a pod must specify, since this limit counts them.
    pub fn demanded(&self) -> impl Iterator<Item = &ResourceName> {
        let counted = self.counted.iter();
        counted.filter(|name| CPU_AND_MEMORY.contains(&name.as_str()))
    }

    /// Whether only a DeviceClass can say what a claim is charged under this name.
    pub fn needs_device_classes(&self) -> bool {
        let is_of_pods = |name: &ResourceName| name.counted_from() == Some(GroupResource::PODS);
        self.resource == GroupResource::RESOURCE_CLAIMS && self.counted.iter().any(is_of_pods)
    }

    /// What an object of its kind is charged under its name, given the object's `amounts`.
    pub(super) fn charge(&self, cost: &Cost, amounts: &ResourceList) -> Quantity {
        match (&self.meter, self.counted.first()) {
            (Some(meter), _) => meter.charge(cost, amounts),
            (None, Some(name)) => amounts.amount(name),
            (None, None) => Quantity::ZERO,
        }
    }
}
