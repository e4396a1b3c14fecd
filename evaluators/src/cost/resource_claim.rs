//! ResourceClaims: devices by class.

use k8s_openapi::api::resource::v1::{DeviceRequest, ResourceClaim};

use super::evaluator::{Evaluator, Updates};
use crate::footprint::{Cost, Footprint, Traits, labels_of};
use crate::{FieldError, ResourceList};

pub(super) const EVALUATOR: Evaluator = Evaluator::of::<ResourceClaim>(counts, Updates::None);

const DEVICE_CLASS: &str = ".deviceclass.resource.k8s.io/devices";
/// The most devices that one claim can be given, which is what `allocationMode: All` is charged.
const ALL_DEVICES: u64 = 32;

fn counts(name: &str) -> bool {
    name.ends_with(DEVICE_CLASS)
}

pub(super) fn evaluate(object: &ResourceClaim) -> Result<Footprint, FieldError> {
    Ok(resource_claim(object))
}

/// The footprint of a ResourceClaim. Of alternatives, each class is charged its largest.
pub fn resource_claim(claim: &ResourceClaim) -> Footprint {
    let requests = claim
        .spec
        .as_ref()
        .and_then(|spec| spec.devices.as_ref()?.requests.as_deref());
    let mut total = ResourceList::default();
    for request in requests.unwrap_or_default() {
        total.add(&largest_alternatives(request));
    }
    let amounts = total.iter().map(|(name, count)| (name.clone(), count));
    let cost = Cost::new(EVALUATOR.resource(), amounts, Traits::None);
    Footprint::new(cost, labels_of(&claim.metadata))
}

fn largest_alternatives(request: &DeviceRequest) -> ResourceList {
    let mut largest = ResourceList::default();
    if let Some(exact) = &request.exactly {
        largest = devices(
            &exact.device_class_name,
            exact.allocation_mode.as_deref(),
            exact.count,
        );
    }
    for option in request.first_available.iter().flatten() {
        let mode = option.allocation_mode.as_deref();
        largest.raise_to(&devices(&option.device_class_name, mode, option.count));
    }
    largest
}

fn devices(class: &str, mode: Option<&str>, count: Option<i64>) -> ResourceList {
    let count = match mode {
        Some("All") => ALL_DEVICES,
        _ => count.unwrap_or(1).max(1).unsigned_abs(),
    };
    let name = format!("{class}{DEVICE_CLASS}");
    ResourceList::from_iter([(name.as_str().into(), count.into())])
}
