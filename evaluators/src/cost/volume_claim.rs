//! PersistentVolumeClaims: storage, in total and by class.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use crate::footprint::{Cost, Footprint, Traits, labels_of};
use crate::resource_name::STORAGE_CLASS;
use crate::{FieldError, GroupResource, Quantity, ResourceList};

const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

/// The footprint of a claim: the larger of what it asks for and what was allocated, in whole bytes.
pub fn volume_claim(claim: &PersistentVolumeClaim) -> Result<Footprint, FieldError> {
    let (spec, status) = (claim.spec.as_ref(), claim.status.as_ref());
    let asked = spec.and_then(|spec| spec.resources.as_ref()?.requests.as_ref());
    let mut sizes = ResourceList::parse(asked, "spec.resources.requests")?;
    let allocated = status.and_then(|status| status.allocated_resources.as_ref());
    sizes.raise_to(&ResourceList::parse(allocated, "status.allocatedResources")?);
    let storage = sizes.amount(&"storage".into()).ceil_to_unit();

    let annotated = claim.metadata.annotations.as_ref().and_then(|annotations| annotations.get(CLASS_ANNOTATION));
    let class = annotated.or(spec.and_then(|spec| spec.storage_class_name.as_ref())).filter(|class| !class.is_empty());
    let by_class = class.into_iter().flat_map(|class| {
        [("requests.storage", storage), ("persistentvolumeclaims", Quantity::ONE)]
            .map(|(name, amount)| (format!("{class}{STORAGE_CLASS}{name}").as_str().into(), amount))
    });

    let attributes_classes = [
        spec.and_then(|spec| spec.volume_attributes_class_name.as_ref()),
        status.and_then(|status| status.current_volume_attributes_class_name.as_ref()),
        status.and_then(|status| status.modify_volume_status.as_ref()?.target_volume_attributes_class_name.as_ref()),
    ];
    let attributes_classes =
        attributes_classes.into_iter().flatten().filter(|name| !name.is_empty()).cloned().collect();
    let amounts = by_class.chain([("requests.storage".into(), storage)]);
    let cost = Cost::new(GroupResource::VOLUME_CLAIMS, amounts, Traits::Claim { attributes_classes });
    Ok(Footprint::new(cost, labels_of(&claim.metadata)))
}
