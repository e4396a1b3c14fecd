//! Takes the objects of a live cluster into the model.

use kquota_evaluators::GroupResource;
use kquota_workloads::{Controller, OwnedObjects};

use super::owners::Owners;
use super::{Cluster, Record, Role, counted};
use crate::input::{Manifest, Snapshot, StoredObject};

/// The kinds that a controller keeps of a workload's past, once they run nothing.
const HISTORY: [&str; 5] = [
    "ControllerRevision",
    "Job",
    "Pod",
    "ReplicaSet",
    "ReplicationController",
];

const REVISED: [&str; 3] = ["DaemonSet", "Deployment", "StatefulSet"];

impl Cluster<'_> {
    pub(super) fn restore(&mut self, snapshot: &Snapshot) {
        let stored = || {
            snapshot
                .stored
                .iter()
                .filter(|object| object.manifest.id.namespace.is_some())
        };
        for object in stored() {
            let namespace = object.manifest.id.namespace();
            self.quotas.charge(namespace, &object.footprint, 1);
            self.restore_object(&object.manifest, Record::new(object.footprint.clone()));
        }
        for stand_in in snapshot.made.iter().filter(|made| made.is_stand_in()) {
            self.restore_object(stand_in, Record::default());
        }

        let owners = Owners::of(snapshot);
        let mut parts: Vec<_> = stored()
            .filter(|object| !object.footprint.is_live_pod())
            .collect();
        parts.sort_by_key(|object| object.revision?.created());
        for object in parts {
            self.restore_part(object, &owners);
        }
        for pod in stored().filter(|object| object.footprint.is_live_pod()) {
            self.restore_pod(pod, &owners);
        }
        // Revisions are kept oldest first, so a template that has no pods yet is added last.
        for (id, template) in owners.workloads() {
            if let Some(record) = self.record_mut(id) {
                record.owned.add_revision(template);
            }
        }
        for manifest in stored()
            .map(|object| &object.manifest)
            .chain(&snapshot.made)
        {
            self.presume_claims(manifest);
        }
        self.quotas.take_statuses();
    }

    fn restore_object(&mut self, manifest: &Manifest, mut record: Record) {
        record.live = true;
        if let Some(workload) = manifest.body.workload() {
            record.owned = OwnedObjects::of_stored(workload);
            if workload.controller() == Controller::Job {
                record.role = Role::Job;
            }
        }
        self.insert(&manifest.id, record);
    }

    /// Gives a pod that has not ended to its workload.
    fn restore_pod(&mut self, pod: &StoredObject, owners: &Owners) {
        let Some(workload) = owners.nearest(&pod.manifest) else {
            return;
        };
        let template = owners.template_of(&pod.manifest, workload);
        if let Some(record) = self.record_mut(workload) {
            let template = (!pod.is_being_deleted).then_some(template);
            record.owned.add_stored_pod(&pod.footprint, template);
            self.mark_as_part(&pod.manifest);
        }
    }

    /// Gives a workload its history, and the claims of its pods.
    fn restore_part(&mut self, object: &StoredObject, owners: &Owners) {
        let manifest = &object.manifest;
        let claims = [GroupResource::VOLUME_CLAIMS, GroupResource::RESOURCE_CLAIMS];
        let is_of_pod = manifest
            .owner
            .as_ref()
            .is_some_and(|owner| owner.kind == "Pod");
        if is_of_pod && claims.contains(object.footprint.cost.resource()) {
            if let Some(record) = owners.nearest(manifest).and_then(|id| self.record_mut(id)) {
                record.owned.add_pod_claim(&object.footprint);
                self.mark_as_part(manifest);
            }
            return;
        }
        if !HISTORY.contains(&manifest.id.kind.as_str()) {
            return;
        }
        let Some(workload) = owners.furthest(manifest) else {
            return;
        };
        let Some(record) = self.record_mut(workload) else {
            return;
        };
        record.owned.add_history(&object.footprint, 1);
        // A workload that is rolled back uses its old revision again.
        if REVISED.contains(&workload.kind.as_str())
            && let Some(revision) = &object.revision
        {
            record.owned.add_stored_revision(revision);
        }
        self.mark_as_part(manifest);
    }

    /// A CronJob's Job keeps its running pods, and so its role.
    fn mark_as_part(&mut self, manifest: &Manifest) {
        if let Some(record) = self.record_mut(&manifest.id)
            && record.role != Role::Job
        {
            record.role = Role::Part;
        }
    }

    /// An operator has its own names for claims, so each running pod is taken to have them.
    fn presume_claims(&mut self, manifest: &Manifest) {
        let Manifest { id, body, .. } = manifest;
        let Some(workload) = body.workload() else {
            return;
        };
        if manifest.is_stand_in() {
            let running = self
                .record_of(id)
                .map_or(0, |record| record.owned.running());
            let unseen = counted("persistentvolumeclaims", &manifest.labels);
            self.claims_in(id.namespace())
                .presume(&id.name, workload, running, &unseen);
        }
    }
}
