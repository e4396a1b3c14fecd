//! A set of manifests, expanded, with what is known of how they are applied.

use std::collections::HashSet;

use rayon::prelude::*;

use super::{Environment, Expansion, Grants, HelmRelease, Quotas, timeline};
use crate::finding::Position;
use crate::input::{Baseline, Body, Deployer, Event, Input, Manifest, OwnerKey, Phase};

pub(crate) struct Release<'a> {
    /// Namespaces, quotas, LimitRanges, classes and CRDs.
    pub prerequisites: Vec<Expansion<'a>>,
    pub objects: Vec<Expansion<'a>>,
    /// How many manifests were left out because a controller makes them from another, as in the
    /// output of `kubectl get all`.
    pub generated: usize,
    /// What else a live cluster has under the quotas that are surveyed.
    pub bystanders: Vec<Expansion<'a>>,
    pub helm: Vec<HelmRelease<'a>>,
    pub tool: Deployer,
    pub event: Event,
}

impl<'a> Release<'a> {
    pub(crate) fn expand(
        input: &'a Input,
        baseline: &'a Baseline,
        environment: &Environment<'a>,
    ) -> Self {
        let manifests = &input.manifests;
        let owners: HashSet<_> = manifests.iter().filter_map(as_owner).collect();
        let is_generated = |manifest: &Manifest| {
            manifest
                .owner_key()
                .is_some_and(|owner| owners.contains(&owner))
        };
        let helm = HelmRelease::all(input, baseline);
        let (tool, event) = if helm.iter().any(|release| release.stored > 0) {
            (Deployer::Helm, Event::Upgrade)
        } else {
            (tool(input), event(input, baseline))
        };

        let is_early = |manifest: &Manifest| {
            manifest.delivery.hook.is_some()
                && timeline::phases(manifest, tool, event).contains(&Phase::Before)
        };
        let has_early_hooks = manifests.iter().any(is_early);
        let early = has_early_hooks.then(|| environment.for_early_hooks(input, baseline));
        let expand = |(index, manifest)| {
            let environment = match &early {
                Some(early) if is_early(manifest) => early,
                _ => environment,
            };
            Expansion::new(Position(index), manifest, environment)
        };
        let (prerequisites, objects): (Vec<_>, Vec<_>) = manifests
            .par_iter()
            .enumerate()
            .filter(|(_, manifest)| !is_generated(manifest))
            .map(expand)
            .partition(|expansion| expansion.manifest.body.is_prerequisite());
        Self {
            generated: manifests.len() - prerequisites.len() - objects.len(),
            bystanders: bystanders(input, baseline, environment),
            prerequisites,
            objects,
            helm,
            tool,
            event,
        }
    }
}

fn tool(input: &Input) -> Deployer {
    let is_for_argo = input
        .manifests
        .iter()
        .any(|manifest| manifest.delivery.is_for_argo);
    match input.deployer {
        Some(deployer) => deployer,
        None if is_for_argo => Deployer::ArgoCd,
        None => Deployer::Helm,
    }
}

/// What names the object that is counted for all that this manifest's controller makes.
fn as_owner(manifest: &Manifest) -> Option<OwnerKey<'_>> {
    match manifest.body {
        Body::Workload(_) if manifest.is_stand_in() => {
            let source = manifest.source();
            Some((source.namespace(), &source.kind, &source.name))
        }
        Body::Workload(_) | Body::Pod(_) | Body::Service { .. } => Some(manifest.key()),
        _ => None,
    }
}

/// It is an upgrade if any of the release's ordinary objects is there already.
fn event(input: &Input, baseline: &Baseline) -> Event {
    let snapshot = match baseline {
        Baseline::Empty => return Event::Install,
        Baseline::Previous(_) => return Event::Upgrade,
        Baseline::Live(snapshot) => snapshot,
    };
    let stored: HashSet<_> = snapshot
        .stored
        .iter()
        .map(|stored| &stored.manifest.id)
        .collect();
    let mut manifests = input.manifests.iter();
    let is_ordinary = |own: &Manifest| {
        own.delivery.hook.is_none() && !own.is_made() && !own.body.is_prerequisite()
    };
    if manifests.any(|own| is_ordinary(own) && stored.contains(&own.id)) {
        Event::Upgrade
    } else {
        Event::Install
    }
}

fn bystanders<'a>(
    input: &Input,
    baseline: &'a Baseline,
    environment: &Environment,
) -> Vec<Expansion<'a>> {
    if !environment
        .quotas
        .values()
        .any(|written| written.checks_all_workloads)
    {
        return Vec::new();
    }
    let no_grants = Grants::default();
    let quotas = Quotas::new(environment, &no_grants, &[]);
    let in_input: HashSet<_> = input
        .manifests
        .iter()
        .map(|manifest| &manifest.id)
        .collect();
    let is_bystander = |manifest: &Manifest| {
        let is_stored = !manifest.is_made() || manifest.is_stand_in();
        let mut covering = quotas.covering(manifest.id.namespace());
        is_stored
            && manifest.delivery.hook.is_none()
            && !in_input.contains(&manifest.id)
            && covering.any(|usage| usage.checks_all_workloads())
    };
    // Their positions follow the input's.
    let first = input.manifests.len();
    let manifests = baseline.manifests().into_par_iter().enumerate();
    manifests
        .filter(|(_, manifest)| is_bystander(manifest))
        .map(|(index, manifest)| Expansion::new(Position(first + index), manifest, environment))
        .collect()
}
