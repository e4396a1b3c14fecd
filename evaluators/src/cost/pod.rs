//! Stored pods: their shape, corrected by what their status says.

use k8s_openapi::api::core::v1::{Pod, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::evaluator::{Evaluator, Updates};
use super::{PodShape, resize};
use crate::cost::footprint::{Footprint, Traits, labels_of};
use crate::{FieldError, KubernetesVersion, ResourceName};

pub(super) const EVALUATOR: Evaluator = Evaluator::of::<Pod>(counts, RAISED_BY);

/// A resize; a deadline, which moves the pod to another scope; a toleration, which may let it into
/// a node pool; and any change to the spec of a pod whose resize is `Infeasible`, since that
/// outdates the condition which kept the resize uncharged.
const RAISED_BY: Updates = Updates {
    condition: "(has(request.subResource) && request.subResource == 'resize') \
        || has(object.spec.activeDeadlineSeconds) != has(oldObject.spec.activeDeadlineSeconds) \
        || (!has(object.spec.nodeName) && has(object.spec.tolerations) \
            && (!has(oldObject.spec.tolerations) \
                || object.spec.tolerations != oldObject.spec.tolerations)) \
        || (has(object.status.conditions) \
            && object.status.conditions.exists(c, has(c.reason) && c.reason == 'Infeasible') \
            && object.spec != oldObject.spec)",
    subresources: &["resize", "ephemeralcontainers"],
};

fn counts(name: &str) -> bool {
    match name.split_once('.') {
        Some(("requests", resource)) => ResourceName::from(resource).is_charged_as_request(),
        Some(("limits", resource)) => ResourceName::from(resource).is_compute(),
        _ => name == "pods",
    }
}

pub(super) fn evaluate(object: &Pod, version: KubernetesVersion) -> Result<Footprint, FieldError> {
    pod(object, version)
}

/// The footprint of a pod to which the API server has applied its defaults.
pub fn pod(pod: &Pod, version: KubernetesVersion) -> Result<Footprint, FieldError> {
    let shape = pod.spec.as_ref().map(PodShape::of).transpose()?;
    let shape = shape.unwrap_or_default();
    pod_on(version, &shape, &pod.metadata, pod.status.as_ref())
}

pub(crate) fn pod_on(
    version: KubernetesVersion,
    shape: &PodShape,
    metadata: &ObjectMeta,
    status: Option<&PodStatus>,
) -> Result<Footprint, FieldError> {
    let labels = labels_of(metadata);
    let Some(status) = status else {
        return Ok(shape.footprint(labels));
    };
    let peak = resize::container_peak(shape, metadata, status, version)?;
    let mut footprint = shape.footprint_at(peak, labels);
    footprint.placement.note_status(status);
    if let (Traits::Pod(traits), Some(class)) = (&mut footprint.cost.traits, &status.qos_class) {
        traits.best_effort = class == "BestEffort";
    }
    if has_finished(status) {
        footprint.cost = footprint.cost.finished();
    } else {
        footprint.charged_until = end_of_grace(metadata);
    }
    Ok(footprint)
}

pub(crate) fn has_finished(status: &PodStatus) -> bool {
    matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
}

/// Kubernetes adds the grace period to `deletionTimestamp`, although that already includes it once.
fn end_of_grace(metadata: &ObjectMeta) -> Option<Timestamp> {
    let grace = SignedDuration::from_secs(metadata.deletion_grace_period_seconds?);
    let deleted = metadata.deletion_timestamp.as_ref()?;
    deleted.0.checked_add(grace).ok()
}
