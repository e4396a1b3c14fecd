//! What a cluster has in force, and what that does to an object before quota sees it.

mod admit;
mod devices;
mod limit_range;
mod pod_level;
mod rejection;
mod setting;
mod validation;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;
use k8s_openapi::api::node::v1::Scheduling;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kquota_evaluators::cost::DeviceClasses;
use kquota_evaluators::{FieldTerms, Footprint, GroupResource, KubernetesVersion, ResourceList};

use limit_range::Limits;
pub use rejection::Rejection;
use setting::Body;
pub use setting::Setting;

/// A cluster's LimitRanges, classes and claim templates. Of two with one name, the later counts.
#[derive(Clone)]
pub struct Defaults<'a> {
    /// By namespace and name.
    limit_ranges: HashMap<&'a str, IndexMap<&'a str, &'a Limits>>,
    priorities: BTreeMap<&'a str, i32>,
    /// The names among `priorities` that are marked as the global default.
    default_priorities: BTreeSet<&'a str>,
    /// Each RuntimeClass's overhead, and what it asks of a node.
    runtime_classes: HashMap<&'a str, (&'a ResourceList, &'a Scheduling)>,
    /// Each with when it was created.
    default_storage_classes: BTreeMap<&'a str, Option<&'a Time>>,
    device_classes: DeviceClasses,
    /// By namespace and name.
    claim_templates: HashMap<(&'a str, &'a str), &'a Footprint>,
    unreadable: BTreeSet<GroupResource>,
    /// The terms with which Meters read a PersistentVolumeClaim.
    claim_terms: FieldTerms,
    waives_bounds: bool,
    version: KubernetesVersion,
}

impl<'a> Defaults<'a> {
    /// The defaults of a new cluster of this version.
    pub fn new(version: KubernetesVersion) -> Self {
        Self {
            limit_ranges: HashMap::new(),
            priorities: [
                ("system-cluster-critical", 2_000_000_000),
                ("system-node-critical", 2_000_001_000),
            ]
            .into(),
            default_priorities: BTreeSet::new(),
            runtime_classes: HashMap::new(),
            default_storage_classes: BTreeMap::new(),
            device_classes: DeviceClasses::default(),
            claim_templates: HashMap::new(),
            unreadable: BTreeSet::new(),
            claim_terms: FieldTerms::default(),
            waives_bounds: false,
            version,
        }
    }

    /// Has claims be read with those of these terms that are for claims.
    pub fn read_claims_with(&mut self, terms: &FieldTerms) {
        self.claim_terms = terms.of_kind(&GroupResource::VOLUME_CLAIMS, "v1");
    }

    /// Adds the object of this name. A class has no `namespace`.
    pub fn add(&mut self, namespace: &'a str, name: &'a str, setting: &'a Setting) {
        match &setting.0 {
            Body::LimitRange(limits) => self.add_limit_range(namespace, name, limits),
            Body::PriorityClass { value, is_default } => {
                self.add_priority_class(name, *value, *is_default);
            }
            Body::RuntimeClass {
                overhead,
                scheduling,
            } => self.add_runtime_class(name, overhead, scheduling),
            Body::StorageClass {
                is_default,
                created,
            } => self.add_storage_class(name, created.as_ref(), *is_default),
        }
    }

    /// Adds a LimitRange.
    fn add_limit_range(&mut self, namespace: &'a str, name: &'a str, limits: &'a Limits) {
        self.limit_ranges
            .entry(namespace)
            .or_default()
            .insert(name, limits);
    }

    /// Adds a PriorityClass.
    fn add_priority_class(&mut self, name: &'a str, value: i32, is_default: bool) {
        self.priorities.insert(name, value);
        if is_default {
            self.default_priorities.insert(name);
        } else {
            self.default_priorities.remove(name);
        }
    }

    /// Adds a RuntimeClass.
    fn add_runtime_class(
        &mut self,
        name: &'a str,
        overhead: &'a ResourceList,
        scheduling: &'a Scheduling,
    ) {
        self.runtime_classes.insert(name, (overhead, scheduling));
    }

    /// Adds a StorageClass. One that has not been `created` yet is newer than any.
    fn add_storage_class(&mut self, name: &'a str, created: Option<&'a Time>, is_default: bool) {
        if is_default {
            self.default_storage_classes.insert(name, created);
        } else {
            self.default_storage_classes.remove(name);
        }
    }

    /// Has the [`Setting`]s of `other` in the place of its own.
    pub fn take_objects_of(&mut self, other: Self) {
        *self = Self {
            device_classes: std::mem::take(&mut self.device_classes),
            claim_templates: std::mem::take(&mut self.claim_templates),
            unreadable: std::mem::take(&mut self.unreadable),
            claim_terms: self.claim_terms.clone(),
            waives_bounds: self.waives_bounds,
            version: self.version,
            ..other
        };
    }

    /// Says that the classes of a kind are not known, so that any name of that kind is taken to
    /// exist.
    pub fn could_not_read(&mut self, kind: GroupResource) {
        self.unreadable.insert(kind);
    }

    /// For objects that were admitted already, perhaps before a LimitRange had its present bounds.
    pub fn waive_bounds(&mut self) {
        self.waives_bounds = true;
    }
}
