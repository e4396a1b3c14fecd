//! What a pod is charged while its node has not caught up with its spec.

use k8s_openapi::api::core::v1::{ContainerStatus, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{PodShape, Requirements, Role};
use crate::{FieldError, KubernetesVersion, ResourceList};

/// The generation of a pod whose spec has changed once.
const FIRST_RESIZE: i64 = 2;

#[derive(Clone, Copy, PartialEq)]
enum Resize {
    /// The pod is charged the larger of what it asks for and what it has.
    MayHappen,
    /// It is charged only what it has.
    Infeasible,
}

/// The most that the pod's containers need at once, by its spec and its status.
pub(super) fn container_peak(
    shape: &PodShape,
    metadata: &ObjectMeta,
    status: &PodStatus,
    version: KubernetesVersion,
) -> Result<Requirements, FieldError> {
    let resize = resize(metadata, status);
    if version.compares_resize_by_pod() {
        by_pod(shape, status, resize)
    } else {
        by_container(shape, status, resize)
    }
}

/// Whether the node called the pod's present spec infeasible.
///
/// The condition stays on the pod when it is resized again, until the node has looked at the new
/// size. Believing it then would let that size in uncharged.
fn resize(metadata: &ObjectMeta, status: &PodStatus) -> Resize {
    let mut conditions = status.conditions.iter().flatten();
    let Some(pending) = conditions.find(|condition| condition.type_ == "PodResizePending") else {
        return Resize::MayHappen;
    };
    if pending.reason.as_deref() != Some("Infeasible") {
        return Resize::MayHappen;
    }
    // A condition that does not say which spec it is about can be as old as the first resize.
    let judged = pending.observed_generation.unwrap_or(FIRST_RESIZE);
    // Marking a pod as deleted raises its generation too, and from then on no node resizes it.
    let deletion = i64::from(metadata.deletion_timestamp.is_some());
    if metadata.generation.unwrap_or_default() <= judged.saturating_add(deletion) {
        Resize::Infeasible
    } else {
        Resize::MayHappen
    }
}

/// Each container is charged its own larger size, and those are summed.
fn by_container(
    shape: &PodShape,
    status: &PodStatus,
    resize: Resize,
) -> Result<Requirements, FieldError> {
    let mut containers = Vec::new();
    for container in &shape.containers {
        let reported = reported(status, &container.name)
            .filter(|reported| reported.resources.is_some() && container.role != Role::Init);
        let mut charged = container.resources.clone();
        if let Some(reported) = reported {
            let mut actual = actual(reported)?;
            actual.requests.raise_to(&allocated(reported)?);
            match resize {
                Resize::MayHappen => charged.raise_to(&actual),
                Resize::Infeasible => charged = actual,
            }
        }
        containers.push((container.role, charged));
    }
    Ok(peak_of(&containers))
}

/// The spec, what is allocated and what is in effect are each summed, and the largest is charged.
/// So room that one container gives up pays for another's growth.
fn by_pod(
    shape: &PodShape,
    status: &PodStatus,
    resize: Resize,
) -> Result<Requirements, FieldError> {
    let mut all_allocated = Vec::new();
    let mut all_in_effect = Vec::new();
    for container in &shape.containers {
        // What the status leaves out is taken from the step before.
        let mut size = match resize {
            Resize::MayHappen => container.resources.clone(),
            Resize::Infeasible => Requirements::default(),
        };
        let reported = reported(status, &container.name);
        if let Some(reported) = reported.filter(|it| it.allocated_resources.is_some()) {
            size.requests = allocated(reported)?;
        }
        let requests_only = Requirements {
            requests: size.requests.clone(),
            limits: ResourceList::default(),
        };
        all_allocated.push((container.role, requests_only));

        if let Some(reported) = reported {
            let Requirements { requests, limits } = actual(reported)?;
            if !requests.is_empty() {
                size.requests = requests;
            }
            if !limits.is_empty() {
                size.limits = limits;
            }
        }
        all_in_effect.push((container.role, size));
    }

    let mut peak = match resize {
        Resize::MayHappen => shape.container_peak(),
        Resize::Infeasible => Requirements::default(),
    };
    peak.raise_to(&peak_of(&all_allocated));
    peak.raise_to(&peak_of(&all_in_effect));
    Ok(peak)
}

fn peak_of(containers: &[(Role, Requirements)]) -> Requirements {
    Requirements::peak(containers.iter().map(|(role, size)| (*role, size)))
}

fn reported<'s>(status: &'s PodStatus, container: &str) -> Option<&'s ContainerStatus> {
    let lists = [&status.container_statuses, &status.init_container_statuses];
    let mut all = lists.into_iter().flatten().flatten();
    all.find(|reported| reported.name == container)
}

fn actual(reported: &ContainerStatus) -> Result<Requirements, FieldError> {
    Requirements::of(reported.resources.as_ref()).map_err(|error| error.under("status"))
}

fn allocated(reported: &ContainerStatus) -> Result<ResourceList, FieldError> {
    ResourceList::parse(reported.allocated_resources.as_ref(), "status.allocated")
}
