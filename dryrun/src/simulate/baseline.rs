//! What the model cluster holds before the input is applied.

use std::collections::HashSet;

use kquota_evaluators::{Labels, Quota};

use super::{Cluster, Environment, Grants, Quotas, Record, Release, counted};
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
        grants: &'a Grants,
        proposed: &'a [Quota],
    ) -> Self {
        let mut cluster = Self::new(
            Quotas::new(environment, grants, proposed),
            environment.nodes,
        );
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
            Baseline::Live(snapshot) => cluster.restore(snapshot),
        }
        for usage in cluster.quotas.iter_mut() {
            usage.before = usage.used.clone();
        }
        cluster
    }

    /// Applies what the rest of a release depends on. All that is then in the cluster counts as
    /// already running.
    pub(crate) fn prepare_for(&mut self, release: &Release) {
        self.apply_prerequisites(release);
        self.quotas.forget_peaks();
        for record in &mut self.records {
            record.owned.settle();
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

    fn apply_prerequisites(&mut self, release: &Release) {
        for expansion in &release.prerequisites {
            self.apply(expansion);
        }
    }

    fn install_previous(&mut self, previous: &Input, input: &Input) {
        let environment = Environment::of_previous(previous, input);
        let release = Release::expand(previous, &Baseline::Empty, &environment);
        self.apply_prerequisites(&release);
        for helm in release.helm.iter().filter(|helm| helm.adds_one()) {
            self.quotas.charge(helm.namespace, &helm.secret, 1);
        }

        let kept: HashSet<_> = input
            .manifests
            .iter()
            .map(|manifest| &manifest.id)
            .collect();
        // A Job that only the previous release has is taken to be done.
        for mut applied in self.apply_release(&release) {
            let manifest = applied.expansion.manifest;
            if manifest.delivery.hook.is_none() && !kept.contains(&manifest.id) {
                self.run_to_end(&mut applied);
            }
        }
    }
}

/// A tenant may not be allowed to read its Namespace, but any object in it shows that it exists.
fn existing_namespaces(stored: &[StoredObject]) -> HashSet<&str> {
    let names = stored
        .iter()
        .filter_map(|StoredObject { manifest, .. }| match manifest.body {
            Body::Namespace { .. } => Some(manifest.id.name.as_str()),
            _ => manifest.id.namespace.as_deref(),
        });
    names.collect()
}
