//! What the cluster has in force before the release arrives, and what that does to an object before quota sees it.

mod admit;
mod limit_range;
mod validation;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kquota_evaluators::{Footprint, GroupResource, Labels, Quota, QuotaName, ResourceList};
use serde_json::Value;

pub use admit::Rejection;
pub use limit_range::Bounds;
pub use validation::invalid_template;

use crate::input::kinds;
use crate::input::manifest::{Body, Id, Manifest};

/// The objects that others depend on. Of two with one name, the later counts.
#[derive(Default)]
pub struct Policy<'a> {
    pub quotas: IndexMap<&'a QuotaName, QuotaSource<'a>>,
    /// Every namespace in play, with its labels if a Namespace object gave them.
    pub namespaces: BTreeMap<&'a str, Option<&'a Labels>>,
    pub autoscalers: HashMap<&'a Id, (u64, u64)>,
    /// Kinds of class that a live cluster would not show. Any name of such a kind is taken to exist.
    pub unreadable: BTreeSet<GroupResource>,
    /// The namespaces in which kquota refuses nothing.
    pub exempt: BTreeSet<&'a str>,
    /// For objects that were admitted already, perhaps before a LimitRange had its present bounds.
    pub waives_bounds: bool,
    limit_ranges: HashMap<&'a str, IndexMap<&'a str, &'a [Bounds]>>,
    priority_classes: BTreeMap<&'a str, (i32, bool)>,
    runtime_classes: HashMap<&'a str, &'a ResourceList>,
    default_storage_classes: BTreeMap<&'a str, Option<&'a Time>>,
    claim_templates: HashMap<(&'a str, &'a str), &'a Footprint>,
    /// By group and kind: the resource of a custom kind, or `None` if it is cluster-scoped.
    custom_kinds: HashMap<(String, String), Option<GroupResource>>,
    served: BTreeSet<GroupResource>,
}

#[derive(Clone, Copy)]
pub struct QuotaSource<'a> {
    pub manifest: &'a Manifest,
    pub quota: &'a Quota,
    pub spec: &'a Value,
}

impl<'a> Policy<'a> {
    pub fn new(manifests: impl Iterator<Item = &'a Manifest>) -> Self {
        let mut policy = Self::default();
        policy.priority_classes.extend([
            ("system-cluster-critical", (2_000_000_000, false)),
            ("system-node-critical", (2_000_001_000, false)),
        ]);
        policy.served.extend(kinds::builtins().iter().filter(|kind| kind.namespaced).map(|kind| kind.resource.clone()));
        let manifests: Vec<_> = manifests.collect();
        manifests.iter().for_each(|manifest| policy.add(manifest));
        for Manifest { id, .. } in manifests {
            if let Some(resource) = policy.resource(id) {
                policy.served.insert(resource);
                policy.namespaces.entry(id.namespace()).or_default();
            }
        }
        policy
    }

    fn add(&mut self, manifest: &'a Manifest) {
        let (name, namespace) = (manifest.id.name.as_str(), manifest.id.namespace());
        match &manifest.body {
            Body::Quota { quota, spec, .. } => {
                _ = self.quotas.insert(quota.name(), QuotaSource { manifest, quota, spec })
            }
            Body::Namespace => _ = self.namespaces.insert(name, Some(&manifest.labels)),
            Body::LimitRange(bounds) => _ = self.limit_ranges.entry(namespace).or_default().insert(name, bounds),
            Body::PriorityClass { value, global_default } => {
                _ = self.priority_classes.insert(name, (*value, *global_default))
            }
            Body::RuntimeClass { overhead } => _ = self.runtime_classes.insert(name, overhead),
            Body::StorageClass { default: true, created } => {
                _ = self.default_storage_classes.insert(name, created.as_ref())
            }
            Body::StorageClass { default: false, .. } => _ = self.default_storage_classes.remove(name),
            Body::ResourceClaimTemplate(claim) => _ = self.claim_templates.insert((namespace, name), claim),
            Body::Autoscaler { target, min, max } => _ = self.autoscalers.insert(target, (*min, *max)),
            Body::Definition { kind, resource, namespaced } => self.define(kind, resource, *namespaced),
            _ => {}
        }
    }

    pub fn define(&mut self, kind: &str, resource: &GroupResource, namespaced: bool) {
        self.served.extend(namespaced.then(|| resource.clone()));
        self.custom_kinds.insert((resource.group().into(), kind.into()), namespaced.then(|| resource.clone()));
    }

    /// What quota counts an object under; `None` if it is cluster-scoped.
    pub fn resource(&self, id: &Id) -> Option<GroupResource> {
        if let Some(builtin) = kinds::builtin(&id.group, &id.kind) {
            return builtin.namespaced.then(|| builtin.resource.clone());
        }
        let defined = self.custom_kinds.get(&(id.group.clone(), id.kind.clone())).cloned();
        defined.unwrap_or_else(|| Some(kinds::guess_resource(&id.group, &id.kind)))
    }

    /// Whether the cluster has this kind, as far as can be told.
    pub fn serves(&self, kind: &GroupResource) -> bool {
        self.served.contains(kind)
    }

    /// A namespace's labels, with the one that the API server adds.
    pub fn labels_of(&self, namespace: &str) -> Labels {
        let given = self.namespaces.get(namespace).into_iter().flatten().flat_map(|labels| labels.iter());
        given.chain([("kubernetes.io/metadata.name", namespace)]).collect()
    }

    pub fn claim_template(&self, namespace: &str, name: &str) -> Option<Footprint> {
        self.claim_templates.get(&(namespace, name)).copied().cloned()
    }

    fn limit_ranges(&self, namespace: &str) -> impl Iterator<Item = &'a [Bounds]> {
        self.limit_ranges.get(namespace).into_iter().flat_map(|ranges| ranges.values().copied())
    }

    fn bounds(&self, namespace: &str) -> impl Iterator<Item = &'a [Bounds]> {
        self.limit_ranges(namespace).filter(|_| !self.waives_bounds)
    }

    /// Of several, the newest. One that is not created yet is newer than any.
    fn default_storage_class(&self) -> Option<&str> {
        let classes = self.default_storage_classes.iter();
        classes.min_by_key(|(_, created)| Reverse((created.is_none(), **created))).map(|(name, _)| *name)
    }
}
