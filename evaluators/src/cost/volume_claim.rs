//! PersistentVolumeClaims: storage, in total and by class.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::evaluator::{Evaluator, Updates};
use crate::cost::footprint::{Cost, Footprint, Traits, labels_of};
use crate::meta::identity::LONGEST_NAME;
use crate::quantity::name::STORAGE_CLASS;
use crate::{FieldError, KubernetesVersion, Quantity, ResourceList};

pub(super) const EVALUATOR: Evaluator = Evaluator::of::<PersistentVolumeClaim>(counts, RAISED_BY);

/// Another size or another class. A write to the status can change the annotation too.
const RAISED_BY: Updates = Updates {
    condition: "object.spec.?resources.?requests != oldObject.spec.?resources.?requests \
        || object.spec.?storageClassName != oldObject.spec.?storageClassName \
        || object.spec.?volumeAttributesClassName != oldObject.spec.?volumeAttributesClassName \
        || object.metadata.?annotations[?'volume.beta.kubernetes.io/storage-class'] \
            != oldObject.metadata.?annotations[?'volume.beta.kubernetes.io/storage-class']",
    subresources: &["status"],
};

const STORAGE: &str = "requests.storage";
const CLAIMS: &str = "persistentvolumeclaims";
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

fn counts(name: &str) -> bool {
    match name.split_once(STORAGE_CLASS) {
        Some((_, of_class)) => matches!(of_class, STORAGE | CLAIMS),
        None => name == STORAGE,
    }
}

pub(super) fn evaluate(
    object: &PersistentVolumeClaim,
    _: KubernetesVersion,
) -> Result<Footprint, FieldError> {
    volume_claim(object)
}

/// The footprint of a claim: the larger of what it asks for and what was allocated, in whole bytes.
pub fn volume_claim(claim: &PersistentVolumeClaim) -> Result<Footprint, FieldError> {
    let storage = storage(claim)?;
    let mut amounts = vec![(STORAGE.into(), storage)];
    if let Some(class) = storage_class(claim) {
        for (name, amount) in [(STORAGE, storage), (CLAIMS, Quantity::ONE)] {
            amounts.push((
                format!("{class}{STORAGE_CLASS}{name}").as_str().into(),
                amount,
            ));
        }
    }
    let traits = Traits::Claim {
        attributes_classes: attributes_classes(claim),
    };
    let cost = Cost::new(EVALUATOR.resource(), amounts, traits);
    Ok(Footprint::new(cost, labels_of(&claim.metadata)))
}

fn storage(claim: &PersistentVolumeClaim) -> Result<Quantity, FieldError> {
    let asked = claim
        .spec
        .as_ref()
        .and_then(|spec| spec.resources.as_ref()?.requests.as_ref());
    let allocated = claim
        .status
        .as_ref()
        .and_then(|status| status.allocated_resources.as_ref());
    let mut sizes = ResourceList::parse(asked, "spec.resources.requests")?;
    sizes.raise_to(&ResourceList::parse(
        allocated,
        "status.allocatedResources",
    )?);
    Ok(sizes.amount(&"storage".into()).ceil_to_unit())
}

/// Whether a claim leaves its class to the cluster's default. An empty name asks for no class.
pub fn takes_default_class(claim: &PersistentVolumeClaim) -> bool {
    let annotations = claim.metadata.annotations.as_ref();
    let spec = claim.spec.as_ref();
    let has_annotation = annotations.is_some_and(|all| all.contains_key(CLASS_ANNOTATION));
    let has_field = spec.is_some_and(|spec| spec.storage_class_name.is_some());
    !has_annotation && !has_field
}

/// The old annotation outranks the field, and may hold any text.
fn storage_class(claim: &PersistentVolumeClaim) -> Option<&String> {
    let annotations = claim.metadata.annotations.as_ref();
    let annotated = annotations.and_then(|annotations| annotations.get(CLASS_ANNOTATION));
    let named = claim
        .spec
        .as_ref()
        .and_then(|spec| spec.storage_class_name.as_ref());
    let can_exist = |class: &&String| (1..=LONGEST_NAME).contains(&class.len());
    annotated.or(named).filter(can_exist)
}

/// The class that it asks for, the one that it has, and the one that it is being moved to.
fn attributes_classes(claim: &PersistentVolumeClaim) -> Vec<String> {
    let status = claim.status.as_ref();
    let modification = status.and_then(|status| status.modify_volume_status.as_ref());
    let classes = [
        claim
            .spec
            .as_ref()
            .and_then(|spec| spec.volume_attributes_class_name.as_ref()),
        status.and_then(|status| status.current_volume_attributes_class_name.as_ref()),
        modification.and_then(|change| change.target_volume_attributes_class_name.as_ref()),
    ];
    classes
        .into_iter()
        .flatten()
        .filter(|name| !name.is_empty())
        .cloned()
        .collect()
}
