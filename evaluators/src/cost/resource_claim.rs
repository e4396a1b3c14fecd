//! ResourceClaims: devices by class.

use k8s_openapi::api::resource::v1::ResourceClaim;

use crate::footprint::{Cost, Footprint, Traits, labels_of};
use crate::resource_name::DEVICE_CLASS;
use crate::{GroupResource, ResourceList};

/// The most devices that one claim can be given, which is what `allocationMode: All` is charged.
const ALL_DEVICES: u64 = 32;

/// The footprint of a ResourceClaim. Of alternatives, each class is charged its largest.
pub fn resource_claim(claim: &ResourceClaim) -> Footprint {
    let mut total = ResourceList::default();
    for request in claim.spec.iter().flat_map(|spec| spec.devices.as_ref()?.requests.as_ref()).flatten() {
        let exact = request.exactly.iter().map(|one| devices(&one.device_class_name, &one.allocation_mode, one.count));
        let options = request.first_available.iter().flatten();
        let options = options.map(|option| devices(&option.device_class_name, &option.allocation_mode, option.count));
        let mut largest = ResourceList::default();
        exact.chain(options).for_each(|option| largest.raise_to(&option));
        total.add(&largest);
    }
    let amounts = total.iter().map(|(name, count)| (name.clone(), count));
    Footprint::new(Cost::new(GroupResource::RESOURCE_CLAIMS, amounts, Traits::None), labels_of(&claim.metadata))
}

fn devices(class: &str, mode: &Option<String>, count: Option<i64>) -> ResourceList {
    let count = match mode.as_deref() {
        Some("All") => ALL_DEVICES,
        _ => count.unwrap_or(1).max(1).unsigned_abs(),
    };
    ResourceList::from_iter([(format!("{class}{DEVICE_CLASS}").as_str().into(), count.into())])
}
