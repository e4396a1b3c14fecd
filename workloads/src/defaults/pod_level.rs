//! The defaults of a pod's own `spec.resources`, which it gets only if it sets any.

use kquota_evaluators::ResourceName;
use kquota_evaluators::cost::{PodShape, Requirements};

/// Up to 1.36: before any admission plugin, and with requests only beside a limit.
pub(super) fn default_first(pod: &mut PodShape) {
    let peak = pod.container_peak();
    let Some(level) = given(&mut pod.pod_level) else {
        return;
    };
    default_huge_page_limits(level, &peak);
    if !level.limits.is_empty() {
        default_requests(level, &peak);
    }
}

/// From 1.37: after the mutating plugins, and with limits where every container has one.
pub(super) fn default_last(pod: &mut PodShape) {
    let peak = pod.container_peak();
    let Some(level) = given(&mut pod.pod_level) else {
        return;
    };
    default_huge_page_limits(level, &peak);
    default_requests(level, &peak);

    let is_limited_in_all = |name: &ResourceName| {
        let mut containers = pod.containers.iter();
        containers.all(|container| container.resources.limits.get(name).is_some())
    };
    let mut limits = level.requests.clone();
    limits.retain(|name, _| name.is_pod_level() && is_limited_in_all(name));
    let limits = limits.map(|name, request| peak.limits.amount(name).max(request));
    level.limits.fill_from(&limits);
}

fn given(level: &mut Option<Requirements>) -> Option<&mut Requirements> {
    level
        .as_mut()
        .filter(|level| **level != Requirements::default())
}

fn default_huge_page_limits(level: &mut Requirements, containers: &Requirements) {
    let mut limits = containers.limits.clone();
    limits.retain(|name, _| name.is_huge_pages() && level.requests.get(name).is_none());
    level.limits.fill_from(&limits);
}

/// The containers' own requests come first, and then the pod's limits.
fn default_requests(level: &mut Requirements, containers: &Requirements) {
    let mut requests = containers.requests.clone();
    requests.retain(|name, _| !name.is_huge_pages());
    requests.fill_from(&level.limits);
    requests.retain(|name, _| name.is_pod_level());
    level.requests.fill_from(&requests);
}
