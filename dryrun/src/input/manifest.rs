//! An object of the input, reduced to what bears on quota.

use kquota_evaluators::{Labels, Owner};

use super::body::Body;
use super::id::Id;
use crate::finding::Place;

pub(crate) struct Manifest {
    pub id: Id,
    /// `None` for an object read from a cluster.
    pub place: Option<Place>,
    /// With `generateName`, giving an object twice makes two.
    pub generated_name: bool,
    pub owner: Option<Owner>,
    pub labels: Labels,
    pub body: Body,
}

impl Manifest {
    /// The workload that controls it, if that is of a built-in kind.
    pub(crate) fn owner_id(&self) -> Option<Id> {
        let owner = self.owner.as_ref()?;
        Some(self.id.sibling(&owner.kind, &owner.name))
    }
}
