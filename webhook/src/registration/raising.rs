//! The match condition for the updates that can raise a charge.
//!
//! No other update depends on kquota being up: not a kubelet's status, the removal of a finalizer,
//! or the relabelling with which a database fails over. The condition has one alternative a line,
//! so that a replica can read back which labels it covers.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;
use kquota_controller::WatchedLabels;
use kquota_evaluators::GroupResource;
use serde_json::json;

use super::conditions;

pub(super) const NAME: &str = "may-raise-a-charge";
const OR: &str = "\n|| ";
const ANY_LABEL_CHANGED: &str = "object.metadata.?labels != oldObject.metadata.?labels";
/// The end of a condition that starts with a list of label keys.
const ONE_CHANGED: &str =
    ".exists(key, object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])";

pub(super) fn condition<'i>(
    interests: impl IntoIterator<Item = (&'i GroupResource, &'i WatchedLabels)>,
) -> String {
    let mut alternatives = Vec::new();
    for (resource, interest) in interests {
        let of_resource = for_resource(resource);
        if let Some(evaluator) = resource.evaluator() {
            alternatives.push(format!("{of_resource}({})", evaluator.raising_condition()));
        }
        match interest {
            WatchedLabels::Labels(keys) if keys.is_empty() => {}
            // A list of strings is written alike in JSON and in CEL.
            WatchedLabels::Labels(keys) => {
                alternatives.push(format!("{of_resource}{}{ONE_CHANGED}", json!(keys)));
            }
            WatchedLabels::AnyLabel => {
                alternatives.push(format!("{of_resource}{ANY_LABEL_CHANGED}"));
            }
        }
    }
    if alternatives.is_empty() {
        return "false".into();
    }
    alternatives.join(OR)
}

/// The labels of a kind that a stored webhook is called for: the inverse of [`condition`].
pub(super) fn labels(webhook: &ValidatingWebhook, resource: &GroupResource) -> WatchedLabels {
    let of_resource = for_resource(resource);
    let read = |alternative: &str| match alternative.strip_prefix(&of_resource)? {
        ANY_LABEL_CHANGED => Some(WatchedLabels::AnyLabel),
        other => serde_json::from_str(other.strip_suffix(ONE_CHANGED)?)
            .ok()
            .map(WatchedLabels::Labels),
    };
    let stored = conditions::get(webhook, NAME).unwrap_or_default();
    let found = stored.split(OR).find_map(read);
    found.unwrap_or(WatchedLabels::NO_LABEL)
}

fn for_resource(resource: &GroupResource) -> String {
    let (resource, group) = (json!(resource.resource()), json!(resource.group()));
    format!("request.resource.resource == {resource} && request.resource.group == {group} && ")
}
