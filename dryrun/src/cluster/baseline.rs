//! What the model cluster holds before the input is applied.

use std::collections::HashMap;

use kquota_evaluators::{GroupResource, Labels};

use super::Cluster;
use super::record::{Record, add};
use crate::live::Stored;
use crate::manifest::{Body, Id, Manifest};
use crate::plan::{Plan, counted};
use crate::workload::Controller;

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
            self.insert(&id, Record { own: Some(own), ..Record::default() });
        }
    }

    /// A Job that only the previous release has is taken to be done: its pods are stored, and use nothing.
    pub fn finish_if_job(&mut self, plan: &Plan) {
        let is_job = plan.pods.as_ref().is_some_and(|pods| matches!(pods.workload.controller, Controller::Job));
        let Some(index) = self.by_id.get(&plan.manifest.id).filter(|_| is_job) else { return };
        for (pod, count) in std::mem::take(&mut self.records[*index].pods) {
            let (namespace, mut finished) = (plan.manifest.id.namespace(), (*pod).clone());
            finished.cost = pod.cost.finished();
            self.books.release(namespace, &pod, count);
            self.books.charge(namespace, &finished, count);
        }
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
            let mut record = Record { own: Some(footprint.clone()), live: true, ..Record::default() };
            if let Body::Workload(workload) = &manifest.body {
                record.template = Some(workload.fingerprint);
                record.replicas = if let Controller::DaemonSet { scheduled } = workload.controller {
                    scheduled
                } else {
                    workload.replicas
                };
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
        let mut workload_of = HashMap::new();
        for Stored { manifest, footprint, .. } in stored.iter().filter(|stored| stored.is_running_pod) {
            if let Some(index) = owner(manifest).and_then(|owner| self.by_id.get(&owner).copied()) {
                add(&mut self.records[index].pods, footprint, 1);
                workload_of.insert(&manifest.id, index);
            }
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
