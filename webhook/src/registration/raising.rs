//! The match condition for the updates that can raise a charge.
//!
//! No other update depends on kquota being up: not a kubelet's status, the removal of a finalizer,
//! or the relabelling with which a database fails over. The condition has one alternative a line,
//! so that a replica can read back which labels it covers.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;
use kquota_controller::Interest;
use kquota_evaluators::GroupResource;
use serde_json::json;

use super::conditions;

pub(super) const NAME: &str = "may-raise-a-charge";
const OR: &str = "\n|| ";
const ANY_LABEL_CHANGED: &str = "object.metadata.?labels != oldObject.metadata.?labels";
/// Follows a list of keys.
const ONE_CHANGED: &str =
    ".exists(key, object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])";

pub(super) fn condition<'i>(
    interests: impl IntoIterator<Item = (&'i GroupResource, &'i Interest)>,
) -> String {
    let mut alternatives = Vec::new();
    for (kind, interest) in interests {
        let of_kind = for_kind(kind);
        if let Some(evaluator) = kind.evaluator() {
            alternatives.push(format!("{of_kind}({})", evaluator.raising_condition()));
        }
        match interest {
            Interest::Labels(keys) if keys.is_empty() => {}
            // A list of strings is written alike in JSON and in CEL.
            Interest::Labels(keys) => {
                alternatives.push(format!("{of_kind}{}{ONE_CHANGED}", json!(keys)));
            }
            Interest::AnyLabel => alternatives.push(format!("{of_kind}{ANY_LABEL_CHANGED}")),
        }
    }
    if alternatives.is_empty() {
        return "false".into();
    }
    alternatives.join(OR)
}

/// The labels of a kind that a stored webhook is called for: the inverse of [`condition`].
pub(super) fn labels(webhook: &ValidatingWebhook, kind: &GroupResource) -> Interest {
    let of_kind = for_kind(kind);
    let read = |alternative: &str| match alternative.strip_prefix(&of_kind)? {
        ANY_LABEL_CHANGED => Some(Interest::AnyLabel),
        other => serde_json::from_str(other.strip_suffix(ONE_CHANGED)?)
            .ok()
            .map(Interest::Labels),
    };
    let stored = conditions::get(webhook, NAME).unwrap_or_default();
    let found = stored.split(OR).find_map(read);
    found.unwrap_or(Interest::NO_LABEL)
}

fn for_kind(kind: &GroupResource) -> String {
    let (resource, group) = (json!(kind.resource()), json!(kind.group()));
    format!("request.resource.resource == {resource} && request.resource.group == {group} && ")
}
