//! What is in force in the cluster while a release is applied.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;
use kquota_evaluators::{Footprint, GroupKind, GroupResource, Labels, Quota, QuotaName};
use kquota_model::Defaults;
use serde_json::Value;

use crate::Options;
use crate::input::{Baseline, Body, Definition, Id, Input, Manifest, Scaling, kinds};

/// The objects that others depend on. Of two with one name, the later counts.
#[derive(Default)]
pub(crate) struct Environment<'a> {
    pub defaults: Defaults<'a>,
    pub quotas: IndexMap<&'a QuotaName, WrittenQuota<'a>>,
    /// Every namespace in play, with its labels if a Namespace object gave them.
    pub namespaces: BTreeMap<&'a str, Option<&'a Labels>>,
    /// The namespaces in which kquota refuses nothing.
    pub exempt: BTreeSet<&'a str>,
    /// How many pods a new DaemonSet gets, if that is known.
    pub nodes: Option<u64>,
    /// By the workload that they scale.
    pub autoscalers: HashMap<&'a Id, Scaling>,
    /// By namespace and name.
    claim_templates: HashMap<(&'a str, &'a str), &'a Footprint>,
    custom_kinds: HashMap<GroupKind, &'a Definition>,
    served: BTreeSet<GroupResource>,
}

/// A quota of the input or of the cluster, as opposed to one that is proposed for `-o quota`.
#[derive(Clone, Copy)]
pub(crate) struct WrittenQuota<'a> {
    pub manifest: &'a Manifest,
    pub quota: &'a Quota,
    pub spec: &'a Value,
}

impl<'a> Environment<'a> {
    /// That of the baseline, with the input's own prerequisites.
    pub(crate) fn new(input: &'a Input, baseline: &'a Baseline, options: &'a Options) -> Self {
        let mut manifests = baseline.manifests();
        manifests.extend(&input.manifests);
        let mut environment = Self::of(&manifests);
        environment.nodes = options.nodes;
        environment.exempt.insert("kube-system");
        environment
            .exempt
            .extend(options.exempt_namespaces.iter().map(String::as_str));

        if let Some(snapshot) = baseline.snapshot() {
            environment.nodes = options.nodes.or(snapshot.nodes);
            environment
                .exempt
                .extend(snapshot.exempt.iter().map(String::as_str));
            for definition in &snapshot.served {
                environment.define(definition);
            }
            for kind in snapshot.unreadable.keys() {
                environment.defaults.could_not_read(kind.clone());
            }
        }
        environment
    }

    /// That in which the previous release was applied. Its pods got the defaults of its own time,
    /// where it brought any.
    pub(crate) fn of_previous(previous: &'a Input, input: &'a Input) -> Self {
        let prerequisites = input
            .manifests
            .iter()
            .filter(|manifest| manifest.body.is_prerequisite());
        let manifests: Vec<_> = prerequisites.chain(&previous.manifests).collect();
        let mut environment = Self::of(&manifests);
        environment.defaults.waive_bounds();
        environment
    }

    fn of(manifests: &[&'a Manifest]) -> Self {
        let mut environment = Self::default();
        let namespaced = kinds::builtins().iter().filter(|kind| kind.namespaced);
        environment
            .served
            .extend(namespaced.map(|kind| kind.resource.clone()));
        for manifest in manifests {
            environment.add(manifest);
        }
        // Only now is it known which custom kinds are namespaced.
        for Manifest { id, .. } in manifests {
            if let Some(resource) = environment.resource(id) {
                environment.served.insert(resource);
                environment.namespaces.entry(id.namespace()).or_default();
            }
        }
        environment
    }

    fn add(&mut self, manifest: &'a Manifest) {
        let name = manifest.id.name.as_str();
        let namespace = manifest.id.namespace();
        match &manifest.body {
            Body::Quota { quota, spec, .. } => {
                self.quotas.insert(
                    quota.name(),
                    WrittenQuota {
                        manifest,
                        quota,
                        spec,
                    },
                );
            }
            Body::Namespace => {
                self.namespaces.insert(name, Some(&manifest.labels));
            }
            Body::ResourceClaimTemplate(claim) => {
                self.claim_templates.insert((namespace, name), claim);
            }
            Body::Autoscaler { target, bounds } => {
                self.autoscalers.insert(target, *bounds);
            }
            Body::LimitRange(limits) => self.defaults.add_limit_range(namespace, name, limits),
            Body::PriorityClass { value, is_default } => {
                self.defaults.add_priority_class(name, *value, *is_default);
            }
            Body::RuntimeClass { overhead } => self.defaults.add_runtime_class(name, overhead),
            Body::StorageClass {
                is_default,
                created,
            } => {
                self.defaults
                    .add_storage_class(name, created.as_ref(), *is_default);
            }
            Body::Definition(definition) => self.define(definition),
            _ => {}
        }
    }

    fn define(&mut self, definition: &'a Definition) {
        if definition.namespaced {
            self.served.insert(definition.resource.clone());
        }
        self.custom_kinds.insert(
            GroupKind::new(definition.resource.group(), &definition.kind),
            definition,
        );
    }

    /// What quota counts an object under; `None` if it is cluster-scoped.
    pub(crate) fn resource(&self, id: &Id) -> Option<GroupResource> {
        if let Some(builtin) = kinds::builtin(&id.group, &id.kind) {
            return builtin.namespaced.then(|| builtin.resource.clone());
        }
        match self.custom_kinds.get(&id.group_kind()) {
            Some(definition) => definition.namespaced.then(|| definition.resource.clone()),
            None => Some(kinds::guess_resource(&id.group, &id.kind)),
        }
    }

    /// Whether the cluster has this kind, as far as can be told.
    pub(crate) fn serves(&self, kind: &GroupResource) -> bool {
        self.served.contains(kind)
    }

    /// A namespace's labels, with the one that the API server adds.
    pub(crate) fn labels_of(&self, namespace: &str) -> Labels {
        let given = self
            .namespaces
            .get(namespace)
            .into_iter()
            .flatten()
            .flat_map(|labels| labels.iter());
        given
            .chain([("kubernetes.io/metadata.name", namespace)])
            .collect()
    }

    pub(crate) fn claim_template(&self, namespace: &str, name: &str) -> Option<&'a Footprint> {
        self.claim_templates.get(&(namespace, name)).copied()
    }
}
