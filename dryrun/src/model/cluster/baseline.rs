//! What the model cluster holds before the input is applied.

use std::collections::HashMap;

use kquota_evaluators::{GroupResource, Labels};

use super::Cluster;
use super::record::{Record, add};
use crate::input::live::Stored;
use crate::input::manifest::{Body, Id, Manifest};
use crate::model::fingerprint::Fingerprint;
use crate::model::plan::{Plan, counted};
use crate::model::workload::Controller;

impl Cluster<'_> {
    /// Adds what controllers put in every new namespace.
    pub fn stock(&mut self, namespace: &str) {
        for (kind, resource, name) in
            [("ConfigMap", "configmaps", "kube-root-ca.crt"), ("ServiceAccount", "serviceaccounts", "default")]
        {
            let id =
                Id { group: String::new(), kind: kind.into(), namespace: Some(namespace.into()), name: name.into() };
            let own = counted(resource, &Labels::default());
            self.books.charge(namespace, &own, 1);
            self.insert(&id, Record::new(own));
        }
    }

    /// A Job that only the previous release has is taken to be done: its pods are stored, and use nothing.
    pub fn finish_if_job(&mut self, plan: &Plan) {
        let is_job = plan.pods.as_ref().is_some_and(|pods| matches!(pods.workload.controller, Controller::Job { .. }));
        let Some(index) = self.by_id.get(&plan.manifest.id).filter(|_| is_job) else { return };
        let (record, namespace) = (&mut self.records[*index], plan.manifest.id.namespace());
        for (pod, count) in record.pods() {
            let mut finished = (**pod).clone();
            finished.cost = pod.cost.finished();
            self.books.charge(namespace, &finished, *count);
        }
        record.stop(u64::MAX, None, namespace, &mut self.books);
    }

    /// Marks all that has been applied as the release now running.
    pub fn settle(&mut self) {
        self.records.iter_mut().for_each(|record| record.existed = true);
        self.books.books.iter_mut().for_each(|book| (book.applied, book.unspecified) = Default::default());
    }

    /// Takes in the objects of a live cluster. A quota's own status counts where it has one, since a tenant may not
    /// be allowed to list all that it counts.
    pub fn restore(&mut self, stored: &[Stored]) {
        for Stored { manifest, footprint, .. } in stored.iter().filter(|stored| stored.manifest.id.namespace.is_some())
        {
            let mut record = Record::new(footprint.clone());
            record.live = true;
            if let Body::Workload(workload) = &manifest.body {
                record.replicas = workload.replicas;
                match workload.controller {
                    Controller::DaemonSet { scheduled } => record.replicas = scheduled,
                    Controller::Job { work_left } => record.work_left = work_left,
                    _ => {}
                }
            }
            self.books.charge(manifest.id.namespace(), footprint, 1);
            self.insert(&manifest.id, record);
        }
        self.attach_to_workloads(stored);
        for Stored { manifest, .. } in stored {
            let Body::Quota { quota, used, .. } = &manifest.body else { continue };
            let same = self
                .books
                .books
                .iter_mut()
                .find(|book| book.quota.name() == quota.name() && book.quota.selects_like(quota));
            same.into_iter().for_each(|book| used.iter().for_each(|(name, amount)| book.used.set(name, amount)));
        }
    }

    fn attach_to_workloads(&mut self, stored: &[Stored]) {
        let owner =
            |manifest: &Manifest| manifest.owner.as_ref().map(|owner| manifest.id.sibling(&owner.kind, &owner.name));
        let mut workloads = HashMap::new();
        for stored in stored {
            let Body::Workload(workload) = &stored.manifest.body else { continue };
            workloads.insert(&stored.manifest.id, (stored, workload.fingerprint));
            // A Deployment that is rolled back uses its old ReplicaSet again.
            let deployment = owner(&stored.manifest).filter(|owner| owner.kind == "Deployment");
            deployment.and_then(|id| self.by_id.get(&id)).into_iter().for_each(|index| {
                self.records[*index].revision(workload.fingerprint);
            });
        }
        let mut workload_of = HashMap::new();
        for Stored { manifest, footprint, .. } in stored.iter().filter(|stored| stored.is_running_pod) {
            let Some(id) = owner(manifest) else { continue };
            let (Some(index), Some((workload, template))) = (self.by_id.get(&id), workloads.get(&id)) else { continue };
            let replica_set = manifest.labels.get("pod-template-hash").filter(|_| id.kind == "Deployment");
            let replica_set =
                replica_set.and_then(|hash| workloads.get(&id.sibling("ReplicaSet", &format!("{}-{hash}", id.name))));
            let template = match (replica_set, &workload.revision_label) {
                (Some((_, template)), _) => *template,
                (_, Some((key, value))) if manifest.labels.get(key).is_some_and(|own| own != value) => {
                    Fingerprint::UNKNOWN
                }
                _ => *template,
            };
            add(self.records[*index].revision(template), footprint, 1);
            workload_of.insert(&manifest.id, *index);
        }
        for (id, (_, template)) in &workloads {
            self.by_id.get(*id).into_iter().for_each(|index| _ = self.records[*index].revision(*template));
        }
        let claims = [GroupResource::VOLUME_CLAIMS, GroupResource::RESOURCE_CLAIMS];
        for Stored { manifest, footprint, .. } in
            stored.iter().filter(|stored| claims.contains(stored.footprint.cost.kind()))
        {
            if let Some(index) = owner(manifest).and_then(|pod| workload_of.get(&pod)) {
                add(&mut self.records[*index].followers, footprint, 1);
            }
        }
    }
}
