//! Takes the objects of a live cluster into the model.

use std::collections::HashMap;

use kquota_evaluators::{GroupResource, Quota, ResourceList};
use kquota_model::{Fingerprint, Workload};

use super::{Cluster, Record};
use crate::input::{Body, Id, Manifest, StoredObject};

type Workloads<'s> = HashMap<&'s Id, (&'s StoredObject, &'s Workload)>;

impl Cluster<'_> {
    pub(super) fn restore(&mut self, stored: &[StoredObject]) {
        for object in stored
            .iter()
            .filter(|object| object.manifest.id.namespace.is_some())
        {
            self.restore_object(object);
        }
        let workloads = self.restore_replica_sets(stored);
        let owners = self.restore_pods(stored, &workloads);
        // Revisions are kept oldest first, so a template that has no pods yet is added last.
        for (id, (_, workload)) in &workloads {
            if let Some(record) = self.record_mut(id) {
                record.add_revision(workload.fingerprint());
            }
        }
        self.restore_pod_claims(stored, &owners);
        for object in stored {
            if let Body::Quota { quota, used, .. } = &object.manifest.body {
                self.take_status(quota, used);
            }
        }
    }

    fn restore_object(
        &mut self,
        StoredObject {
            manifest,
            footprint,
            ..
        }: &StoredObject,
    ) {
        let mut record = Record::new(footprint.clone());
        record.live = true;
        if let Some(workload) = manifest.body.workload() {
            record.replicas = workload.replicas().or(workload.scheduled());
            record.work_left = workload.work_left();
        }
        self.quotas.charge(manifest.id.namespace(), footprint, 1);
        self.insert(&manifest.id, record);
    }

    /// A Deployment that is rolled back uses its old ReplicaSet again. Returns all workloads.
    fn restore_replica_sets<'s>(&mut self, stored: &'s [StoredObject]) -> Workloads<'s> {
        let mut workloads = Workloads::new();
        for object in stored {
            let Some(workload) = object.manifest.body.workload() else {
                continue;
            };
            workloads.insert(&object.manifest.id, (object, workload));
            if let Some(owner) = object.manifest.owner_id()
                && owner.kind == "Deployment"
                && let Some(deployment) = self.record_mut(&owner)
            {
                deployment.add_revision(workload.fingerprint());
            }
        }
        workloads
    }

    /// Gives each running pod to its workload, and returns the workload of each.
    fn restore_pods<'s>(
        &mut self,
        stored: &'s [StoredObject],
        workloads: &Workloads,
    ) -> HashMap<&'s Id, Id> {
        let mut owners = HashMap::new();
        for pod in stored.iter().filter(|object| object.is_running_pod) {
            let Some(owner) = pod.manifest.owner_id() else {
                continue;
            };
            let Some(template) = template_of(&pod.manifest, &owner, workloads) else {
                continue;
            };
            let Some(record) = self.record_mut(&owner) else {
                continue;
            };
            record.add_pods(template, &pod.footprint, 1);
            owners.insert(&pod.manifest.id, owner);
        }
        owners
    }

    fn restore_pod_claims(&mut self, stored: &[StoredObject], workload_of: &HashMap<&Id, Id>) {
        let kinds = [GroupResource::VOLUME_CLAIMS, GroupResource::RESOURCE_CLAIMS];
        for claim in stored
            .iter()
            .filter(|object| kinds.contains(object.footprint.cost.kind()))
        {
            if let Some(pod) = claim.manifest.owner_id()
                && let Some(workload) = workload_of.get(&pod)
                && let Some(record) = self.record_mut(workload)
            {
                record.pod_claims.add(&claim.footprint, 1);
            }
        }
    }

    /// A quota's own status counts where it has one, since a tenant may not be allowed to list all
    /// that it counts. That holds only while the input leaves it selecting the same objects.
    fn take_status(&mut self, quota: &Quota, used: &ResourceList) {
        let is_same = |other: &Quota| other.name() == quota.name() && other.selects_like(quota);
        let Some(usage) = self.quotas.iter_mut().find(|usage| is_same(usage.quota)) else {
            return;
        };
        for (name, amount) in used.iter() {
            usage.used.set(name, amount);
        }
    }
}

/// The template that a pod was made from. `None` if its owner was not read.
fn template_of(pod: &Manifest, owner: &Id, workloads: &Workloads) -> Option<Fingerprint> {
    let (stored, workload) = workloads.get(owner)?;
    if owner.kind == "Deployment"
        && let Some(hash) = pod.labels.get("pod-template-hash")
        && let Some((_, replica_set)) =
            workloads.get(&owner.sibling("ReplicaSet", &format!("{}-{hash}", owner.name)))
    {
        return Some(replica_set.fingerprint());
    }
    match &stored.revision_label {
        Some((key, latest)) if pod.labels.get(key).is_some_and(|own| own != latest) => {
            Some(Fingerprint::UNKNOWN)
        }
        _ => Some(workload.fingerprint()),
    }
}
