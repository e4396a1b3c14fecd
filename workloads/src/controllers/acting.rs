//! The controllers at work in one namespace, and the quotas that answer them.

use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupResource, Refusal};

use super::NumberedClaims;
use crate::Rejection;

/// An object on its way to quota, unless something rejected it before.
pub type Candidate = Result<Arc<Footprint>, Rejection>;

/// The quotas of one namespace, with their usage.
pub trait Quotas {
    /// Charges a new object, unless a quota refuses it.
    fn admit(&mut self, object: &Footprint) -> Result<(), Refusal>;
    /// How many more times all of `objects` fit together.
    fn room_for(&self, objects: &[&Footprint]) -> u64;
    /// Charges so many such objects, whether or not they fit.
    fn charge(&mut self, object: &Footprint, count: u64);
    /// Frees the room of so many such objects.
    fn release(&mut self, object: &Footprint, count: u64);
}

/// The controllers of one namespace. They have settled by the end of each call.
pub struct Controllers<'a> {
    pub(super) quotas: &'a mut dyn Quotas,
    pub(super) claims: &'a mut NumberedClaims,
    /// How many pods a new DaemonSet gets, if only that is known of the nodes.
    pub(super) nodes: Option<u64>,
    failures: Vec<(GroupResource, Rejection)>,
}

impl<'a> Controllers<'a> {
    /// In a namespace with these quotas, where these `claims` exist.
    pub fn new(quotas: &'a mut dyn Quotas, claims: &'a mut NumberedClaims) -> Self {
        Self {
            quotas,
            claims,
            nodes: None,
            failures: Vec::new(),
        }
    }

    /// In a cluster of so many nodes.
    #[must_use]
    pub fn on_nodes(self, nodes: Option<u64>) -> Self {
        Self { nodes, ..self }
    }

    /// What they failed to create: the first failure for each kind.
    pub fn into_failures(self) -> Vec<(GroupResource, Rejection)> {
        self.failures
    }

    /// `None` if it fails, which is then noted.
    pub(super) fn create(
        &mut self,
        kind: &GroupResource,
        candidate: &Candidate,
    ) -> Option<Arc<Footprint>> {
        let admitted = candidate.clone().and_then(|object| {
            self.quotas.admit(&object)?;
            Ok(object)
        });
        admitted
            .map_err(|rejection| self.note_failure(kind, rejection))
            .ok()
    }

    /// Charges `objects` as many more times as they fit, up to `most`, and returns how many.
    pub(super) fn repeat(&mut self, objects: &[&Footprint], most: u64) -> u64 {
        if most == 0 {
            return 0;
        }
        let count = self.quotas.room_for(objects).min(most);
        if count > 0 {
            for object in objects {
                self.quotas.charge(object, count);
            }
        }
        count
    }

    fn note_failure(&mut self, kind: &GroupResource, rejection: Rejection) {
        if self.failures.iter().all(|(known, _)| known != kind) {
            self.failures.push((kind.clone(), rejection));
        }
    }
}
