//! ResourceClaims: devices by class.

use k8s_openapi::api::resource::v1::{DeviceRequest, ResourceClaim};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Map, Value};

use super::evaluator::{Evaluator, Updates};
use crate::cost::footprint::{ClaimOwner, Cost, Footprint, Traits, labels_of};
use crate::meta::identity::LONGEST_NAME;
use crate::quantity::name::CLASS_DEVICES;
use crate::{FieldError, KubernetesVersion, Placement, Quantity, ResourceList, ResourceName};

pub(super) const EVALUATOR: Evaluator = Evaluator::of::<ResourceClaim>(counts, RAISED_BY)
    .also_reading(&["v1beta2", "v1beta1"], upgrade_claim_spec);

/// A claim that stops naming a pod is no longer paid for by it.
const RAISED_BY: Updates = Updates {
    condition: "oldObject.metadata.?annotations[?'resource.kubernetes.io/extended-resource-claim'] \
            .hasValue() \
        && (object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences \
            || object.metadata.?annotations[?'resource.kubernetes.io/extended-resource-claim'] \
                != oldObject.metadata.annotations[?'resource.kubernetes.io/extended-resource-claim'])",
    subresources: &[],
};

/// The scheduler's mark on the claim that it makes for a pod's extended resources.
const FOR_A_POD: &str = "resource.kubernetes.io/extended-resource-claim";
/// The most devices that one claim can be given, which is what `allocationMode: All` is charged.
const ALL_DEVICES: u64 = 32;

fn counts(name: &str) -> bool {
    name.ends_with(CLASS_DEVICES)
}

pub(super) fn evaluate(
    object: &ResourceClaim,
    _: KubernetesVersion,
) -> Result<Footprint, FieldError> {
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
    let traits = Traits::Devices {
        owner: owner(&claim.metadata),
        payer: None,
        prepaid: ResourceList::default(),
    };
    let cost = Cost::new(EVALUATOR.resource(), amounts, traits);
    Footprint {
        placement: Placement::of_claim(claim),
        ..Footprint::new(cost, labels_of(&claim.metadata))
    }
}

/// Rewrites the spec of a `v1beta1` claim as `v1` has it. That of a later version stays as it is.
pub fn upgrade_claim_spec(spec: &mut Value) {
    let Some(Value::Array(requests)) = spec.pointer_mut("/devices/requests") else {
        return;
    };
    for request in requests.iter_mut().filter_map(Value::as_object_mut) {
        let class = request.get("deviceClassName").and_then(Value::as_str);
        if class.is_none_or(str::is_empty) {
            request.remove("deviceClassName");
            continue;
        }
        // All but the name has moved under `exactly`.
        let name = request.remove_entry("name");
        let exactly = std::mem::replace(request, Map::from_iter(name));
        request.insert("exactly".into(), exactly.into());
    }
}

fn owner(claim: &ObjectMeta) -> Option<ClaimOwner> {
    if claim.annotations.as_ref()?.get(FOR_A_POD)? != "true" {
        return None;
    }
    let mut owners = claim.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.controller == Some(true))?;
    let can_exist = owner.name.len().max(owner.uid.len()) <= LONGEST_NAME;
    (owner.api_version == "v1" && owner.kind == "Pod" && can_exist).then(|| ClaimOwner {
        name: owner.name.as_str().into(),
        uid: owner.uid.as_str().into(),
    })
}

/// Each class that a claim asks for, with the number of devices.
pub(super) fn claimed_classes(claim: &Cost) -> impl Iterator<Item = (&str, Quantity)> {
    let amounts = claim.amounts().iter();
    amounts.filter_map(|(name, count)| Some((name.as_str().strip_suffix(CLASS_DEVICES)?, count)))
}

/// The cost of a claim for so many devices of each class.
pub(super) fn of_devices(devices: Vec<(&str, Quantity)>) -> Cost {
    let mut total = ResourceList::default();
    for (class, count) in devices {
        total.add(&ResourceList::from_iter([(name_of(class), count)]));
    }
    let amounts = total.iter().map(|(name, count)| (name.clone(), count));
    Cost::new(
        EVALUATOR.resource(),
        amounts,
        Traits::Devices {
            owner: None,
            payer: None,
            prepaid: ResourceList::default(),
        },
    )
}

fn name_of(class: &str) -> ResourceName {
    ResourceName::from(CLASS_DEVICES).prefixed(class)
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
    ResourceList::from_iter([(name_of(class), count.into())])
}
