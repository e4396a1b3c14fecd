//! The API server's steps before quota, in its order: defaults, mutating plugins, validation,
//! validating plugins.

use std::cmp::Reverse;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kquota_evaluators::cost::{self, PodShape, Requirements};
use kquota_evaluators::{FieldError, Footprint, GroupResource, ResourceList};
use serde_json::json;

use super::{Defaults, Limits, Rejection, pod_level, validation};
use crate::{Sidecars, Template};

const RUNTIME_CLASSES: GroupResource = GroupResource::from_static("runtimeclasses.node.k8s.io");

impl Defaults<'_> {
    /// What quota is asked about when a pod is made from this template, unless that is rejected
    /// before.
    pub fn admit_pod(&self, namespace: &str, template: &Template) -> Result<Footprint, Rejection> {
        let pod = self.admit_shape(namespace, template, &[])?;
        Ok(pod.footprint(template.labels.clone()))
    }

    /// The pod that is made from this template, where mutating webhooks add these `sidecars`.
    pub fn admit_shape(
        &self,
        namespace: &str,
        template: &Template,
        sidecars: &[Sidecars],
    ) -> Result<PodShape, Rejection> {
        let mut pod = self.as_stored(template);
        // The API server applies its defaults again after a webhook, so a sidecar gets them too.
        for sidecars in sidecars {
            sidecars.inject(&mut pod);
        }
        default_requests(&mut pod);
        if !self.version.defaults_pod_level_last() {
            pod_level::default_first(&mut pod);
        }
        for limits in self.limit_ranges(namespace) {
            limits.apply_defaults(&mut pod);
        }
        self.resolve_priority(&mut pod, template.priority)?;
        let class_has_overhead =
            self.resolve_overhead(&mut pod, template.runtime_class.as_deref())?;
        self.resolve_scheduling(&mut pod, template.runtime_class.as_deref())?;
        if self.version.defaults_pod_level_last() {
            pod_level::default_last(&mut pod);
        }

        validation::pod(&pod, "spec")?;
        for limits in self.binding_limit_ranges(namespace) {
            limits.check_pod(&pod)?;
        }
        if !class_has_overhead && !pod.overhead.is_empty() {
            let reason = "pod rejected: Pod Overhead set without corresponding RuntimeClass \
                defined Overhead";
            return Err(Rejection::Forbidden(reason.into()));
        }
        Ok(pod)
    }

    /// A workload whose template is invalid as written is itself refused.
    pub fn validate(&self, template: &Template) -> Result<(), Rejection> {
        validation::pod(&self.as_stored(template), &template.field)
    }

    /// Without the fields that this version of the API server drops.
    fn as_stored(&self, template: &Template) -> PodShape {
        let mut pod = template.shape.clone();
        if !self.version.has_pod_level_resources() {
            pod.pod_level = None;
        }
        pod
    }

    /// What quota is asked about when this claim is created, unless that is rejected before.
    pub fn admit_claim(
        &self,
        namespace: &str,
        claim: &PersistentVolumeClaim,
    ) -> Result<Footprint, Rejection> {
        let mut claim = PersistentVolumeClaim {
            status: None,
            ..claim.clone()
        };
        let spec = claim.spec.get_or_insert_default();
        // The old annotation outranks the field, so this default cannot override a class named
        // there.
        if spec.storage_class_name.is_none() {
            spec.storage_class_name = self.default_storage_class().map(Into::into);
        }

        let invalid = |error: FieldError| Rejection::Invalid(error.to_string());
        let requests = spec
            .resources
            .as_ref()
            .and_then(|resources| resources.requests.as_ref());
        let requests = ResourceList::parse(requests, "spec.resources.requests").map_err(invalid)?;
        validation::claim(&requests)?;
        for limits in self.binding_limit_ranges(namespace) {
            limits.check_claim(&requests)?;
        }
        let footprint = cost::volume_claim(&claim).map_err(invalid)?;
        Ok(footprint.with_readings(self.claim_terms.read_value(|| json!(claim))))
    }

    fn limit_ranges(&self, namespace: &str) -> impl Iterator<Item = &Limits> {
        self.limit_ranges
            .get(namespace)
            .into_iter()
            .flat_map(|ranges| ranges.values().copied())
    }

    fn binding_limit_ranges(&self, namespace: &str) -> Vec<&Limits> {
        if self.waives_bounds {
            Vec::new()
        } else {
            self.limit_ranges(namespace).collect()
        }
    }

    /// Whether a claim that names no class is known to get a default.
    pub fn has_default_storage_class(&self) -> bool {
        !self.default_storage_classes.is_empty()
    }

    /// Whether a pod that names no class is known to get a default.
    pub fn has_default_priority_class(&self) -> bool {
        !self.default_priorities.is_empty()
    }

    /// Whether the PriorityClass of this name is known.
    pub fn has_priority_class(&self, name: &str) -> bool {
        self.priorities.contains_key(name)
    }

    /// Of several, the newest.
    fn default_storage_class(&self) -> Option<&str> {
        let classes = self.default_storage_classes.iter();
        let (name, _) =
            classes.min_by_key(|(_, created)| Reverse((created.is_none(), **created)))?;
        Some(name)
    }

    fn resolve_priority(&self, pod: &mut PodShape, written: Option<i32>) -> Result<(), Rejection> {
        if self.unreadable.contains(&GroupResource::PRIORITY_CLASSES) {
            return Ok(());
        }
        if pod.priority_class.is_none() {
            let lowest_default = self
                .default_priorities
                .iter()
                .min_by_key(|name| self.priorities.get(*name));
            pod.priority_class = lowest_default.map(ToString::to_string);
        }
        let unknown =
            |name| Rejection::UnknownClass(format!("no PriorityClass with name {name} was found"));
        let value = match pod.priority_class.as_deref() {
            Some(name) => *self.priorities.get(name).ok_or_else(|| unknown(name))?,
            None => 0,
        };
        match written {
            Some(written) if written != value => Err(Rejection::Forbidden(format!(
                "the integer value of priority ({written}) must not be provided in pod spec; \
                 priority admission controller computed {value} from the given PriorityClass \
                 name"
            ))),
            _ => Ok(()),
        }
    }

    fn resolve_scheduling(&self, pod: &mut PodShape, class: Option<&str>) -> Result<(), Rejection> {
        match class.and_then(|class| self.runtime_classes.get(class)) {
            Some((_, scheduling)) => pod.add_scheduling(scheduling).map_err(Rejection::Forbidden),
            None => Ok(()),
        }
    }

    /// Returns whether the pod's class accounts for an overhead.
    fn resolve_overhead(&self, pod: &mut PodShape, class: Option<&str>) -> Result<bool, Rejection> {
        let Some(class) = class else { return Ok(false) };
        match self
            .runtime_classes
            .get(class)
            .map(|(overhead, _)| *overhead)
        {
            None if self.unreadable.contains(&RUNTIME_CLASSES) => Ok(true),
            None => Err(Rejection::UnknownClass(format!(
                "pod rejected: RuntimeClass {class:?} not found"
            ))),
            Some(overhead) if overhead.is_empty() => Ok(false),
            Some(overhead) if !pod.overhead.is_empty() && pod.overhead != *overhead => {
                let reason =
                    "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead";
                Err(Rejection::Forbidden(reason.into()))
            }
            Some(overhead) => {
                pod.overhead = overhead.clone();
                Ok(true)
            }
        }
    }
}

/// A limit stands in for a missing request.
fn default_requests(pod: &mut PodShape) {
    for container in &mut pod.containers {
        let Requirements { requests, limits } = &mut container.resources;
        requests.fill_from(limits);
    }
}
