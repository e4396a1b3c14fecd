//! The evaluators: one function for each kind of object, from the borrowed object to its [`Footprint`].

mod pod;
mod pod_shape;
mod resource_claim;
mod service;
mod volume_claim;

pub use pod::pod;
pub use pod_shape::{ContainerShape, PodShape, Requirements, Role};
pub use resource_claim::resource_claim;
pub use service::service;
pub use volume_claim::volume_claim;

pub use crate::footprint::{Cost, Footprint, counted};
