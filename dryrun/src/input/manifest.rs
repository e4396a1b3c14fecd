//! An object of the input, reduced to what bears on quota.

use kquota_evaluators::{Labels, Owner, Readings};
use serde_json::Value;

use super::body::Body;
use super::delivery::Delivery;
use super::id::Id;
use super::unseen::Caveat;
use crate::finding::{Finding, Gap, Place};

pub(crate) struct Manifest {
    pub id: Id,
    /// `None` for an object read from a cluster.
    pub place: Option<Place>,
    /// With `generateName`, giving an object twice makes two.
    pub generated_name: bool,
    pub owner: Option<Owner>,
    pub labels: Labels,
    /// What the `fields` of Meters have read of the object itself.
    pub readings: Readings,
    pub delivery: Delivery,
    pub body: Body,
    /// Set if its body comes from a rule.
    pub ruled: Option<Box<Ruled>>,
    /// Its pod template as written, which is kept only to be sent as a dry run.
    pub written_pod: Option<Box<Value>>,
}

/// How a manifest follows from a custom resource. The resource comes first, and then its parts.
pub(crate) struct Ruled {
    /// The custom resource.
    pub source: Id,
    /// How many manifests after the custom resource it stands.
    pub distance: usize,
    /// Whether it only acts like a built-in object, and none is stored for it.
    pub is_stand_in: bool,
    /// Whether it runs only beside a rollout of the custom resource.
    pub is_temporary: bool,
    /// The workload whose pod template it uses.
    pub template_from: Option<Id>,
}

/// What an owner reference tells of an object: its namespace, its kind and its name.
pub(crate) type OwnerKey<'a> = (&'a str, &'a str, &'a str);

impl Manifest {
    /// As those that it controls name it.
    pub(crate) fn key(&self) -> OwnerKey<'_> {
        (self.id.namespace(), &self.id.kind, &self.id.name)
    }

    /// The object that controls it.
    pub(crate) fn owner_key(&self) -> Option<OwnerKey<'_>> {
        let owner = self.owner.as_ref()?;
        Some((self.id.namespace(), &owner.kind, &owner.name))
    }

    /// Whether nobody wrote it, and a rule made it from another manifest.
    pub(crate) fn is_made(&self) -> bool {
        self.ruled.as_ref().is_some_and(|ruled| ruled.distance > 0)
    }

    /// Whether its new pods are sure to count as replacements. An operator's may not: Argo Rollouts,
    /// for one, makes each revision a workload of its own.
    pub(crate) fn may_surge(&self) -> bool {
        self.ruled.is_none()
    }

    pub(crate) fn is_stand_in(&self) -> bool {
        self.ruled.as_ref().is_some_and(|ruled| ruled.is_stand_in)
    }

    pub(crate) fn is_temporary(&self) -> bool {
        self.ruled.as_ref().is_some_and(|ruled| ruled.is_temporary)
    }

    /// The object that its author knows it by.
    pub(crate) fn source(&self) -> &Id {
        self.ruled.as_ref().map_or(&self.id, |ruled| &ruled.source)
    }

    /// Names it as something that is not counted in full.
    pub(crate) fn gap(&self) -> Gap {
        let source = self.source();
        Gap::new(&source.kind, source).at(self.place.clone())
    }

    /// The finding that it is not counted in full.
    pub(crate) fn uncounted(&self, caveat: &Caveat) -> Finding {
        let gap = Gap {
            cure: caveat.cure.clone(),
            ..self.gap()
        };
        gap.because(&caveat.why)
    }

    pub(crate) fn template_from(&self) -> Option<&Id> {
        self.ruled.as_ref()?.template_from.as_ref()
    }
}
