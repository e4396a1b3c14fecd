//! Which workload each object of a live cluster belongs to.

use std::collections::HashMap;

use kquota_workloads::{Fingerprint, StoredWorkload, Workload};

use crate::input::{Id, Manifest, OwnerKey, Snapshot, StoredObject};

/// A claim, its pod, a Job, a CronJob and an operator's resource. Owners can also form a circle.
const DEEPEST: usize = 5;

pub(crate) struct Owners<'s> {
    stored: HashMap<OwnerKey<'s>, &'s StoredObject>,
    /// By their custom resource.
    stand_ins: HashMap<&'s Id, Vec<&'s Manifest>>,
    /// Where a rule makes a stored workload too, the rule's, since the input's is compared with it.
    workloads: HashMap<&'s Id, &'s Manifest>,
}

impl<'s> Owners<'s> {
    pub(crate) fn of(snapshot: &'s Snapshot) -> Self {
        let stored = snapshot.stored.iter();
        let mut owners = Self {
            stored: stored
                .clone()
                .map(|object| (object.manifest.key(), object))
                .collect(),
            stand_ins: HashMap::new(),
            workloads: HashMap::new(),
        };
        let manifests = stored.map(|object| &object.manifest).chain(&snapshot.made);
        for manifest in manifests.filter(|manifest| manifest.body.workload().is_some()) {
            owners.workloads.insert(&manifest.id, manifest);
            if manifest.is_stand_in() {
                owners
                    .stand_ins
                    .entry(manifest.source())
                    .or_default()
                    .push(manifest);
            }
        }
        owners
    }

    /// Each with the fingerprint of its present template. A paused Deployment is left out, since it
    /// may have no ReplicaSet for that.
    pub(super) fn workloads(&self) -> impl Iterator<Item = (&'s Id, Fingerprint)> {
        let is_paused = |own: &Manifest| own.body.workload().is_some_and(Workload::is_paused);
        let active = self.workloads.values().filter(move |own| !is_paused(own));
        active.map(|own| (&own.id, self.fingerprint(&own.id)))
    }

    /// The workload whose controller made the object, or the pod that it was made for.
    pub(super) fn nearest(&self, object: &Manifest) -> Option<&'s Id> {
        self.stand_in(object)
            .or_else(|| self.controllers(object).next())
    }

    /// The workload whose history it is: for a CronJob's pod, the CronJob.
    pub(crate) fn furthest(&self, object: &Manifest) -> Option<&'s Id> {
        self.stand_in(object)
            .or_else(|| self.controllers(object).last())
    }

    /// Whether a custom resource controls it, whose pods belong to the workloads that a rule makes.
    pub(crate) fn has_stand_in_above(&self, object: &Manifest) -> bool {
        self.chain(object)
            .any(|owner| self.stand_ins.contains_key(&owner.id))
    }

    /// The template that a pod of this workload was made from.
    pub(super) fn template_of(&self, pod: &Manifest, workload: &Id) -> Fingerprint {
        let stored = self
            .stored
            .get(&(workload.namespace(), &workload.kind, &workload.name));
        let kind = match workload.kind.as_str() {
            "Deployment" => "ReplicaSet",
            _ => "ControllerRevision",
        };
        let revision = |name: &str| {
            let stored = self.stored.get(&(workload.namespace(), kind, name))?;
            Some(stored.revision?.template())
        };
        let template = stored.and_then(|stored| {
            let stored = StoredWorkload {
                name: &workload.name,
                workload: stored.manifest.body.workload()?,
                latest_revision: stored.latest_revision.as_ref(),
            };
            stored.template_of(&pod.labels, revision)
        });
        template.unwrap_or_else(|| self.fingerprint(workload))
    }

    fn fingerprint(&self, workload: &Id) -> Fingerprint {
        let own = self.workloads.get(workload);
        let lender = own.and_then(|own| self.workloads.get(own.template_from()?));
        let workload = lender.or(own).and_then(|manifest| manifest.body.workload());
        workload.map_or(Fingerprint::UNKNOWN, Workload::fingerprint)
    }

    /// The object's owner, that one's owner, and so on, as far as they were read.
    fn chain(&self, object: &Manifest) -> impl Iterator<Item = &'s Manifest> + use<'_, 's> {
        let owner = |of: &Manifest| Some(&self.stored.get(&of.owner_key()?).copied()?.manifest);
        std::iter::successors(owner(object), move |last| owner(last)).take(DEEPEST)
    }

    fn controllers(&self, object: &Manifest) -> impl Iterator<Item = &'s Id> + use<'_, 's> {
        let workloads = self
            .chain(object)
            .filter(|owner| owner.body.workload().is_some());
        workloads.map(|owner| &owner.id)
    }

    /// Of the stand-ins of a custom resource above it, the first whose labels it has.
    fn stand_in(&self, object: &Manifest) -> Option<&'s Id> {
        let candidates = self
            .chain(object)
            .find_map(|owner| self.stand_ins.get(&owner.id))?;
        let has_labels = |candidate: &&&Manifest| {
            let wanted = candidate.body.template().map(|template| template.labels());
            let mut wanted = wanted.into_iter().flat_map(|labels| labels.iter());
            wanted.all(|(key, value)| object.labels.get(key) == Some(value))
        };
        Some(&candidates.iter().find(has_labels)?.id)
    }
}
