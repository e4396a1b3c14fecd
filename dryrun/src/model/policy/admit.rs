//! The API server's steps before quota, in its order: defaults, mutating plugins, validation, validating plugins.

use std::fmt;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kquota_evaluators::cost::{self, PodShape};
use kquota_evaluators::{Footprint, GroupResource, ResourceList};

use super::{Policy, limit_range, validation};
use crate::input::manifest::Id;
use crate::model::workload::Template;

const PRIORITY_CLASSES: GroupResource = GroupResource::from_static("priorityclasses.scheduling.k8s.io");
const RUNTIME_CLASSES: GroupResource = GroupResource::from_static("runtimeclasses.node.k8s.io");

/// Why an object does not get as far as quota.
#[derive(Clone)]
pub enum Rejection {
    Invalid(String),
    Forbidden(String),
}

impl Rejection {
    /// One message for several reasons, as Kubernetes joins them; `None` if there is no reason.
    pub(super) fn join(mut reasons: Vec<String>) -> Option<String> {
        let mut seen = std::collections::HashSet::new();
        reasons.retain(|reason| seen.insert(reason.clone()));
        if reasons.len() > 1 { Some(format!("[{}]", reasons.join(", "))) } else { reasons.pop() }
    }

    /// The API server's answer to the create.
    pub fn message(&self, id: &Id, resource: &GroupResource) -> String {
        match self {
            Self::Invalid(reason) if id.group.is_empty() => format!("{} {:?} is invalid: {reason}", id.kind, id.name),
            Self::Invalid(reason) => format!("{}.{} {:?} is invalid: {reason}", id.kind, id.group, id.name),
            Self::Forbidden(reason) => resource.forbidden(&id.name, reason),
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(reason) => write!(f, "invalid: {reason}"),
            Self::Forbidden(reason) => f.write_str(reason),
        }
    }
}

fn refuse(reason: Option<String>, as_what: fn(String) -> Rejection) -> Result<(), Rejection> {
    reason.map(as_what).map_or(Ok(()), Err)
}

impl Policy<'_> {
    pub fn admit_pod(&self, namespace: &str, template: &Template) -> Result<Footprint, Rejection> {
        let mut pod = template.shape.clone();
        apply_api_defaults(&mut pod);
        self.limit_ranges(namespace).for_each(|range| limit_range::apply_defaults(range, &mut pod));
        self.resolve_priority(&mut pod, template.priority)?;
        let class_has_overhead = self.resolve_overhead(&mut pod, template.runtime_class.as_deref())?;
        refuse(validation::pod(&pod, "spec"), Rejection::Invalid)?;
        refuse(self.bounds(namespace).find_map(|range| limit_range::check_pod(range, &pod)), Rejection::Forbidden)?;
        if !class_has_overhead && !pod.overhead.is_empty() {
            let reason = "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead";
            return Err(Rejection::Forbidden(reason.into()));
        }
        Ok(pod.footprint(template.labels.clone()))
    }

    pub fn admit_claim(&self, namespace: &str, claim: &PersistentVolumeClaim) -> Result<Footprint, Rejection> {
        let mut claim = PersistentVolumeClaim { status: None, ..claim.clone() };
        let spec = claim.spec.get_or_insert_default();
        // The old annotation outranks the field, so this default cannot override a class named there.
        spec.storage_class_name = spec.storage_class_name.take().or(self.default_storage_class().map(Into::into));
        let invalid = |error: kquota_evaluators::FieldError| Rejection::Invalid(error.to_string());
        let requests = spec.resources.as_ref().and_then(|resources| resources.requests.as_ref());
        let requests = ResourceList::parse(requests, "spec.resources.requests").map_err(invalid)?;
        refuse(validation::claim(&requests), Rejection::Invalid)?;
        refuse(
            self.bounds(namespace).find_map(|range| limit_range::check_claim(range, &requests)),
            Rejection::Forbidden,
        )?;
        cost::volume_claim(&claim).map_err(invalid)
    }

    fn resolve_priority(&self, pod: &mut PodShape, written: Option<i32>) -> Result<(), Rejection> {
        if self.unreadable.contains(&PRIORITY_CLASSES) {
            return Ok(());
        }
        let defaults = self.priority_classes.iter().filter(|(_, (_, is_default))| *is_default);
        let default = defaults.min_by_key(|(_, (value, _))| *value).map(|(name, _)| (*name).to_owned());
        pod.priority_class = pod.priority_class.take().or(default);
        let missing = |name| Rejection::Forbidden(format!("no PriorityClass with name {name} was found"));
        let value = match pod.priority_class.as_deref() {
            Some(name) => self.priority_classes.get(name).ok_or_else(|| missing(name))?.0,
            None => 0,
        };
        let reason = written.filter(|written| *written != value).map(|written| {
            format!("the integer value of priority ({written}) must not be provided in pod spec; priority admission controller computed {value} from the given PriorityClass name")
        });
        refuse(reason, Rejection::Forbidden)
    }

    /// Returns whether the pod's class accounts for an overhead.
    fn resolve_overhead(&self, pod: &mut PodShape, class: Option<&str>) -> Result<bool, Rejection> {
        let reject = |reason: &str| Err(Rejection::Forbidden(format!("pod rejected: {reason}")));
        let Some(class) = class else { return Ok(false) };
        match self.runtime_classes.get(class).copied() {
            None if self.unreadable.contains(&RUNTIME_CLASSES) => Ok(true),
            None => reject(&format!("RuntimeClass {class:?} not found")),
            Some(overhead) if overhead.is_empty() => Ok(false),
            Some(overhead) if !pod.overhead.is_empty() && pod.overhead != *overhead => {
                reject("Pod's Overhead doesn't match RuntimeClass's defined Overhead")
            }
            Some(overhead) => {
                pod.overhead = overhead.clone();
                Ok(true)
            }
        }
    }
}

/// A limit stands in for a missing request. At pod level, the containers' own requests come first.
fn apply_api_defaults(pod: &mut PodShape) {
    for container in &mut pod.containers {
        container.resources.requests.fill_from(&container.resources.limits);
    }
    let mut peak = pod.container_peak();
    let Some(level) = pod.pod_level.as_mut().filter(|level| **level != Default::default()) else { return };
    peak.limits.retain(|name, _| name.is_huge_pages() && level.requests.get(name).is_none());
    level.limits.fill_from(&peak.limits);
    if !level.limits.is_empty() {
        peak.requests.retain(|name, _| name.is_pod_level() && !name.is_huge_pages());
        peak.requests.fill_from(&level.limits);
        peak.requests.retain(|name, _| name.is_pod_level());
        level.requests.fill_from(&peak.requests);
    }
}
