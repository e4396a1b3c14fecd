//! The evaluators: one function for each kind of object, from the borrowed object to its
//! [`Footprint`].
//!
//! The registry here is the only list of them. The watches, the webhook's rules and the dry run all
//! follow it.

mod context;
mod device_classes;
mod evaluator;
pub(crate) mod footprint;
pub(crate) mod nodes;
pub(crate) mod placement;
mod pod;
pub(crate) mod pod_network;
mod pod_shape;
mod resize;
mod resource_claim;
mod service;
pub mod stored;
mod stored_pod;
mod volume_claim;

pub use context::ChargeContext;
pub use device_classes::DeviceClasses;
pub use evaluator::{Decode, Evaluator};
pub use footprint::{counted, link_payers};
pub use pod::pod;
pub(crate) use pod::{has_finished, pod_on};
pub use pod_shape::{ContainerShape, PodShape, Requirements, Role};
pub use resource_claim::{resource_claim, upgrade_claim_spec};
pub use service::service;
pub(crate) use stored_pod::StoredSpec;
pub use volume_claim::{takes_default_class, volume_claim};

use crate::{Footprint, GroupResource, KubernetesVersion, ResourceName};

/// Each module must have an `EVALUATOR` and an `evaluate`. One that is left out here is reported as
/// dead code.
macro_rules! registry {
    ($($module:ident),+) => {
        /// Every evaluator.
        pub static EVALUATORS: &[Evaluator] = &[$($module::EVALUATOR),+];

        /// Decodes an object and works out its footprint. `None` if its kind has no evaluator, and
        /// is only counted.
        pub fn evaluate<D: Decode>(
            version: KubernetesVersion,
            resource: &GroupResource,
            from: &mut D,
        ) -> Result<Option<Footprint>, D::Error> {
            $(if $module::EVALUATOR.is_for(resource) {
                return Ok(Some($module::evaluate(&from.object()?, version)?));
            })+
            Ok(None)
        }
    };
}

// The first that counts a name has it. Pods come last, since they take any
// `requests.<domain>/<name>`.
registry!(volume_claim, resource_claim, service, pod);

impl GroupResource {
    /// The evaluator of this kind. `None` if its objects are only counted, for which their metadata
    /// is enough.
    pub fn evaluator(&self) -> Option<&'static Evaluator> {
        EVALUATORS.iter().find(|evaluator| evaluator.is_for(self))
    }

    /// Whether an evaluator reads more of this kind than its metadata.
    pub fn has_evaluator(&self) -> bool {
        self.evaluator().is_some()
    }
}

impl ResourceName {
    /// Every kind of object that a quota on this name counts in a version of Kubernetes.
    pub fn counted_on(&self, version: KubernetesVersion) -> Vec<GroupResource> {
        if !self.is_well_formed() {
            return Vec::new();
        }
        let requested = self.requested();
        let may_be_device = requested.is_some_and(|it| it.is_extended() || it.is_of_class());
        match self.counted_from() {
            // A class may be named `requests.<anything>`.
            Some(resource) if resource != GroupResource::PODS => vec![resource],
            _ if may_be_device && version.charges_devices_as_requests() => {
                vec![GroupResource::PODS, GroupResource::RESOURCE_CLAIMS]
            }
            resource => Vec::from_iter(resource),
        }
    }

    /// The kind of object that a quota on this name chiefly counts, if anything does. From 1.36
    /// claims count towards some names of pods too; see [`Self::counted_on`].
    pub fn counted_from(&self) -> Option<GroupResource> {
        if !self.is_well_formed() {
            return None;
        }
        let name = self.canonical();
        if let Some(resource) = name.as_str().strip_prefix("count/") {
            return GroupResource::countable(resource);
        }
        let evaluator = EVALUATORS
            .iter()
            .find(|evaluator| (evaluator.counts)(name.as_str()))?;
        Some(evaluator.resource())
    }
}
