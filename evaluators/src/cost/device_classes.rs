//! From Kubernetes 1.36, a pod can ask for a class's devices as for any extended resource, and a
//! claim is charged under the same names. Each device is charged once.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::resource::v1::DeviceClass;
use smol_str::SmolStr;

use super::resource_claim::{claimed_classes, of_devices};
use crate::cost::footprint::Traits;
use crate::{Cost, Footprint, GroupResource, Payer, ResourceList, ResourceName, Uid};

/// DeviceClasses by name, each with its `spec.extendedResourceName`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceClasses(BTreeMap<SmolStr, Option<ResourceName>>);

impl DeviceClasses {
    /// The resource of DeviceClass.
    pub const KIND: GroupResource = GroupResource::DEVICE_CLASSES;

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

    /// The claim's cost with its devices as `requests.`, and with the pod that is charged for them
    /// already, if one is. It may have been through here before.
    pub fn charge(&self, claim: &Cost, pod: Option<Payer>) -> Cost {
        let mut requests = ResourceList::default();
        for (class, count) in claimed_classes(claim) {
            let extended = self.0.get(class).cloned().flatten();
            let names = extended.into_iter().chain([ResourceName::of_class(class)]);
            let amounts = names.map(|name| (name.prefixed("requests."), count));
            requests.add(&amounts.collect());
        }
        let mut charged = claim.clone();
        if let Traits::Devices { payer, .. } = &mut charged.traits {
            *payer = pod.map(Box::new);
        }
        let is_own = |name: &ResourceName, _| name.counted_from().as_ref() == Some(claim.kind());
        charged.amounts.retain(is_own);
        charged.amounts.add(&requests);
        charged
    }

    /// [Charges](Self::charge) each claim among these objects, which come with their UIDs.
    /// A pod pays for one claim: the first that names it.
    pub fn charge_all<'o>(&self, objects: impl IntoIterator<Item = (&'o Uid, &'o mut Footprint)>) {
        let (claims, others): (Vec<_>, Vec<_>) = objects
            .into_iter()
            .partition(|(_, object)| *object.cost.kind() == GroupResource::RESOURCE_CLAIMS);
        let mut pods: HashMap<_, _> = others.into_iter().collect();
        for (_, claim) in claims {
            let pod = claim.cost.owner().and_then(|owner| pods.remove(&owner.uid));
            claim.cost = self.charge(&claim.cost, pod.as_deref().map(as_payer));
        }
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
        let claim = self.charge(&of_devices(devices), Some(as_payer(pod)));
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

fn as_payer(pod: &Footprint) -> Payer {
    Payer::new(&pod.cost, &pod.labels, &pod.placement)
}

fn name_of(class: &DeviceClass) -> &str {
    class.metadata.name.as_deref().unwrap_or_default()
}
