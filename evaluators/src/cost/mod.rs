//! The evaluators: one function for each kind of object, from the borrowed object to its
//! [`Footprint`].
//!
//! The registry here is the only list of them. The watches, the webhook's rules and the dry run all
//! follow it.

mod evaluator;
mod pod;
mod pod_shape;
mod resource_claim;
mod service;
mod volume_claim;

pub use evaluator::{Decode, Evaluator};
pub use pod::pod;
pub use pod_shape::{ContainerShape, PodShape, Requirements, Role};
pub use resource_claim::resource_claim;
pub use service::service;
pub use volume_claim::volume_claim;

pub use crate::footprint::{Cost, Footprint, counted};
use crate::{GroupResource, ResourceName};

/// Each module must have an `EVALUATOR` and an `evaluate`. One that is left out here is reported as
/// dead code.
macro_rules! registry {
    ($($module:ident),+) => {
        /// Every evaluator.
        pub static EVALUATORS: &[Evaluator] = &[$($module::EVALUATOR),+];

        /// Decodes an object and works out its footprint. `None` if its kind has no evaluator, and
        /// is only counted.
        pub fn evaluate<D: Decode>(
            kind: &GroupResource,
            from: &mut D,
        ) -> Result<Option<Footprint>, D::Error> {
            $(if $module::EVALUATOR.is_for(kind) {
                return Ok(Some($module::evaluate(&from.object()?)?));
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
    /// The kind of object that a quota on this name counts, if anything does.
    pub fn counted_from(&self) -> Option<GroupResource> {
        let name = self.canonical();
        if let Some(kind) = name.as_str().strip_prefix("count/") {
            return crate::resource_name::countable_kind(kind);
        }
        let evaluator = EVALUATORS
            .iter()
            .find(|evaluator| (evaluator.counts)(name.as_str()))?;
        Some(evaluator.resource())
    }
}
