//! From Kubernetes 1.36, a pod can ask for a class's devices as for any extended resource, and a
//! claim is charged under the same names. Each device is charged once.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::DeviceClass;
use smol_str::SmolStr;

use super::resource_claim::{claimed_classes, of_devices};
use crate::{Cost, Footprint, Payer, ResourceList, ResourceName};

/// DeviceClasses by name, each with its `spec.extendedResourceName`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceClasses(BTreeMap<SmolStr, Option<ResourceName>>);

impl DeviceClasses {
    /// Adds a class, or replaces it.
    pub fn insert(&mut self, class: &DeviceClass) {
        let spec = class.spec.as_ref();
        let resource = spec.and_then(|spec| spec.extended_resource_name.as_deref());
        let resource = resource.filter(|name| !name.is_empty());
        self.0
            .insert(name_of(class).into(), resource.map(Into::into));
    }

    /// Takes a class away.
    pub fn remove(&mut self, class: &DeviceClass) {
        self.0.remove(name_of(class));
    }

    /// A class that the claim asks for and that is not here, if there is one.
    pub fn missing_for<'c>(&self, claim: &'c Cost) -> Option<&'c str> {
        let mut classes = claimed_classes(claim).map(|(class, _)| class);
        classes.find(|class| !self.0.contains_key(*class))
    }

    /// A claim's devices under the `requests.` names that a pod would ask for them by.
    pub(super) fn requests_of(&self, claim: &Cost) -> ResourceList {
        let mut requests = ResourceList::default();
        for (class, count) in claimed_classes(claim) {
            let extended = self.0.get(class).cloned().flatten();
            let names = extended.into_iter().chain([ResourceName::of_class(class)]);
            let amounts = names.map(|name| (name.prefixed("requests."), count));
            requests.add(&amounts.collect());
        }
        requests
    }

    /// The claim that the scheduler makes for a pod, if that asks for any class's devices and no
    /// device plugin has them.
    pub fn claim_for(&self, pod: &Footprint) -> Option<Cost> {
        let mut unmatched = pod.cost.amounts().clone();
        let mut devices = Vec::new();
        for (class, extended) in &self.0 {
            for name in extended.iter().chain([&ResourceName::of_class(class)]) {
                let name = name.prefixed("requests.");
                devices.push((class.as_str(), unmatched.amount(&name)));
                // Of several classes that back one name, only one is used.
                unmatched.retain(|other, _| *other != name);
            }
        }
        devices.retain(|(_, count)| count.is_positive());
        if devices.is_empty() {
            return None;
        }
        let claim = of_devices(devices).paid_by(Some(Payer::of(pod)));
        Some(claim.as_the_schedulers())
    }
}

impl<'c> FromIterator<&'c DeviceClass> for DeviceClasses {
    fn from_iter<I: IntoIterator<Item = &'c DeviceClass>>(classes: I) -> Self {
        let mut all = Self::default();
        for class in classes {
            all.insert(class);
        }
        all
    }
}

fn name_of(class: &DeviceClass) -> &str {
    class.metadata.name.as_deref().unwrap_or_default()
}
