//! A set of manifests, expanded and in the order in which they are applied.

use std::collections::HashSet;

use rayon::prelude::*;

use super::{Environment, Expansion};
use crate::finding::Position;
use crate::input::{Body, Input, Manifest};

pub(crate) struct Release<'a> {
    /// Namespaces, quotas, LimitRanges, classes and CRDs.
    pub prerequisites: Vec<Expansion<'a>>,
    pub objects: Vec<Expansion<'a>>,
    /// How many manifests were left out because a controller makes them from another, as in the
    /// output of `kubectl get all`.
    pub generated: usize,
}

impl<'a> Release<'a> {
    pub(crate) fn expand(Input { manifests, .. }: &'a Input, environment: &Environment) -> Self {
        let can_own = |body: &Body| {
            matches!(
                body,
                Body::Workload(_) | Body::Pod(_) | Body::Service { .. }
            )
        };
        let owners: HashSet<_> = manifests
            .iter()
            .filter(|manifest| can_own(&manifest.body))
            .map(|manifest| &manifest.id)
            .collect();
        let is_generated = |manifest: &Manifest| {
            manifest
                .owner_id()
                .is_some_and(|owner| owners.contains(&owner))
        };

        let (prerequisites, objects): (Vec<_>, Vec<_>) = manifests
            .par_iter()
            .enumerate()
            .filter(|(_, manifest)| !is_generated(manifest))
            .map(|(index, manifest)| Expansion::new(Position(index), manifest, environment))
            .partition(|expansion| expansion.manifest.body.is_prerequisite());
        let generated = manifests.len() - prerequisites.len() - objects.len();
        Self {
            prerequisites,
            objects,
            generated,
        }
    }
}
