//! What the model cluster holds before the input is applied.

use std::collections::HashSet;

use kquota_evaluators::{Labels, Quota};
use kquota_model::Controller;

use super::{Cluster, Environment, Expansion, Quotas, Record, Release, counted};
use crate::input::{Baseline, Body, Id, Input, StoredObject};

/// What controllers put in every new namespace: its kind, its resource and its name.
const DEFAULT_OBJECTS: [(&str, &str, &str); 2] = [
    ("ConfigMap", "configmaps", "kube-root-ca.crt"),
    ("ServiceAccount", "serviceaccounts", "default"),
];

impl<'a> Cluster<'a> {
    /// The cluster of the baseline. `proposed` quotas count beside those of the environment.
    pub(crate) fn before(
        input: &Input,
        baseline: &Baseline,
        environment: &Environment<'a>,
        proposed: &'a [Quota],
    ) -> Self {
        let mut cluster = Self::new(Quotas::new(environment, proposed), environment.nodes);
        let stored = baseline
            .snapshot()
            .map_or(&[][..], |snapshot| &snapshot.stored);
        let existing = existing_namespaces(stored);
        for namespace in environment.namespaces.keys() {
            if !existing.contains(namespace) {
                cluster.add_default_objects(namespace);
            }
        }
        match baseline {
            Baseline::Empty => {}
            Baseline::Previous(previous) => cluster.install_previous(previous, input),
            Baseline::Live(snapshot) => cluster.restore(&snapshot.stored),
        }
        for usage in cluster.quotas.iter_mut() {
            usage.before = usage.used.clone();
        }
        cluster
    }

    /// Applies what the rest of a release depends on. All that is then in the cluster counts as
    /// already running.
    pub(crate) fn prepare_for(&mut self, release: &Release) {
        self.apply_all(&release.prerequisites);
        for record in &mut self.records {
            record.existed = true;
        }
        for usage in self.quotas.iter_mut() {
            usage.applied = false;
            usage.unspecified.clear();
        }
    }

    fn add_default_objects(&mut self, namespace: &str) {
        for (kind, resource, name) in DEFAULT_OBJECTS {
            let id = Id {
                group: String::new(),
                kind: kind.into(),
                namespace: Some(namespace.into()),
                name: name.into(),
            };
            let own = counted(resource, &Labels::default());
            self.quotas.charge(namespace, &own, 1);
            self.insert(&id, Record::new(own));
        }
    }

    fn install_previous(&mut self, previous: &Input, input: &Input) {
        let release = Release::expand(previous, &Environment::of_previous(previous, input));
        self.apply_all(&release.prerequisites);
        self.apply_all(&release.objects);

        let kept: HashSet<_> = input
            .manifests
            .iter()
            .map(|manifest| &manifest.id)
            .collect();
        for expansion in &release.objects {
            let is_job = expansion
                .pods
                .as_ref()
                .is_some_and(|pods| pods.workload.controller() == Controller::Job);
            if is_job && !kept.contains(&expansion.manifest.id) {
                self.finish_job(expansion);
            }
        }
    }

    /// A Job that only the previous release has is taken to be done: its pods are stored, and use
    /// nothing.
    fn finish_job(&mut self, job: &Expansion) {
        let Some(&id) = self.by_id.get(&job.manifest.id) else {
            return;
        };
        self.with_record(id, |cluster, record| {
            for batch in record.pods() {
                let mut finished = (*batch.object).clone();
                finished.cost = finished.cost.finished();
                cluster
                    .quotas
                    .charge(job.namespace(), &finished, batch.count);
            }
            record.stop(u64::MAX, None, job.namespace(), &mut cluster.quotas);
        });
    }
}

/// A tenant may not be allowed to read its Namespace, but any object in it shows that it exists.
fn existing_namespaces(stored: &[StoredObject]) -> HashSet<&str> {
    let names = stored
        .iter()
        .filter_map(|StoredObject { manifest, .. }| match manifest.body {
            Body::Namespace => Some(manifest.id.name.as_str()),
            _ => manifest.id.namespace.as_deref(),
        });
    names.collect()
}
