//! Stored pods: their shape, corrected by what their status says.

use k8s_openapi::api::core::v1::{Pod, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::evaluator::{Evaluator, Updates};
use super::{PodShape, Requirements, Role};
use crate::footprint::{Footprint, Traits, labels_of};
use crate::{FieldError, ResourceList, ResourceName};

pub(super) const EVALUATOR: Evaluator = Evaluator::of::<Pod>(counts, RAISED_BY);

/// A resize; a deadline, which moves the pod to another scope; and any change to the spec of a pod
/// whose resize is `Infeasible`, since that outdates the condition which kept the resize uncharged.
const RAISED_BY: Updates = Updates::Matching {
    condition: "(has(request.subResource) && request.subResource == 'resize') \
        || has(object.spec.activeDeadlineSeconds) != has(oldObject.spec.activeDeadlineSeconds) \
        || (has(object.status.conditions) \
            && object.status.conditions.exists(c, has(c.reason) && c.reason == 'Infeasible') \
            && object.spec != oldObject.spec)",
    subresources: &["resize", "ephemeralcontainers"],
};

/// The generation of a pod whose spec has changed once.
const FIRST_RESIZE: i64 = 2;

fn counts(name: &str) -> bool {
    match name.split_once('.') {
        Some(("requests", resource)) => ResourceName::from(resource).is_charged_as_request(),
        Some(("limits", resource)) => ResourceName::from(resource).is_compute(),
        _ => name == "pods",
    }
}

pub(super) fn evaluate(object: &Pod) -> Result<Footprint, FieldError> {
    pod(object)
}

/// The footprint of a pod to which the API server has applied its defaults.
pub fn pod(pod: &Pod) -> Result<Footprint, FieldError> {
    let mut shape = pod
        .spec
        .as_ref()
        .map(PodShape::of)
        .transpose()?
        .unwrap_or_default();
    let labels = labels_of(&pod.metadata);
    let Some(status) = &pod.status else {
        return Ok(shape.footprint(labels));
    };
    apply_resize(&mut shape, status, is_infeasible(&pod.metadata, status))?;
    let mut footprint = shape.footprint(labels);
    if let (Traits::Pod(traits), Some(class)) = (&mut footprint.cost.traits, &status.qos_class) {
        traits.best_effort = class == "BestEffort";
    }
    match status.phase.as_deref() {
        Some("Succeeded" | "Failed") => footprint.cost = footprint.cost.finished(),
        _ => footprint.charged_until = end_of_grace(pod),
    }
    Ok(footprint)
}

/// Kubernetes adds the grace period to `deletionTimestamp`, although that already includes it once.
fn end_of_grace(pod: &Pod) -> Option<Timestamp> {
    let grace = SignedDuration::from_secs(pod.metadata.deletion_grace_period_seconds?);
    pod.metadata
        .deletion_timestamp
        .as_ref()?
        .0
        .checked_add(grace)
        .ok()
}

/// Whether the node called the pod's present spec infeasible.
///
/// The condition stays on the pod when it is resized again, until the node has looked at the new
/// size. Believing it then would let that size in uncharged.
fn is_infeasible(metadata: &ObjectMeta, status: &PodStatus) -> bool {
    let mut conditions = status.conditions.iter().flatten();
    let Some(pending) = conditions.find(|condition| condition.type_ == "PodResizePending") else {
        return false;
    };
    if pending.reason.as_deref() != Some("Infeasible") {
        return false;
    }
    // A condition that does not say which spec it is about can be as old as the first resize.
    let judged = pending.observed_generation.unwrap_or(FIRST_RESIZE);
    // Marking a pod as deleted raises its generation too, and from then on no node resizes it.
    let deletion = i64::from(metadata.deletion_timestamp.is_some());
    metadata.generation.unwrap_or_default() <= judged.saturating_add(deletion)
}

/// While a resize is under way a container is charged the larger of what it asks for and what it
/// has. If the node called the resize infeasible, it is charged only what it has.
fn apply_resize(
    shape: &mut PodShape,
    status: &PodStatus,
    infeasible: bool,
) -> Result<(), FieldError> {
    for reported in status
        .container_statuses
        .iter()
        .chain(&status.init_container_statuses)
        .flatten()
    {
        let Some(resources) = &reported.resources else {
            continue;
        };
        let mut containers = shape.containers.iter_mut();
        let Some(container) = containers.find(|c| c.name == reported.name && c.role != Role::Init)
        else {
            continue;
        };
        let mut actual =
            Requirements::of(Some(resources)).map_err(|error| error.under("status"))?;
        actual.requests.raise_to(&ResourceList::parse(
            reported.allocated_resources.as_ref(),
            "status.allocated",
        )?);
        if infeasible {
            container.resources = actual;
        } else {
            container.resources.requests.raise_to(&actual.requests);
            container.resources.limits.raise_to(&actual.limits);
        }
    }
    Ok(())
}
