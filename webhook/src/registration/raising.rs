//! The match condition for the updates that can raise a charge.
//!
//! No other update depends on kquota being up: not a kubelet's status, the removal of a finalizer,
//! or the relabelling with which a database fails over. The condition has one alternative a line,
//! so that a replica can read back which labels and fields it covers.

use std::collections::BTreeSet;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;
use kquota_controller::{Interest, WatchedFields, WatchedLabels};
use kquota_evaluators::GroupResource;
use serde_json::json;

use super::conditions;

pub(super) const NAME: &str = "may-raise-a-charge";
const OR: &str = "\n|| ";
const ANY_LABEL_CHANGED: &str = "object.metadata.?labels != oldObject.metadata.?labels";
/// The end of a condition that starts with a list of label keys.
const ONE_CHANGED: &str =
    ".exists(key, object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])";
/// A product of fields does not fall with the replicas, so a scale-down needs no room.
const SCALED_UP: &str = "request.?subResource == optional.of('scale') \
    && object.?spec.?replicas.orValue(0) > oldObject.?spec.?replicas.orValue(0)";
const NOT_SCALE: &str = "request.?subResource != optional.of('scale') && ";
/// The start and the end of a condition that takes the same steps into the new and the old object.
const BOTH: &str = "[[object, oldObject]";
const DIFFER: &str = "].exists(v, v[0] != v[1])";

pub(super) fn condition<'i>(
    interests: impl IntoIterator<Item = (&'i GroupResource, &'i Interest)>,
) -> String {
    let mut alternatives = Vec::new();
    for (resource, interest) in interests {
        let of_resource = for_resource(resource);
        if let Some(evaluator) = resource.evaluator() {
            alternatives.push(format!("{of_resource}({})", evaluator.raising_condition()));
        }
        if let Some(fields) = &interest.fields {
            alternatives.push(format!("{of_resource}{SCALED_UP}"));
            for path in &fields.paths {
                let steps: String = path.iter().map(|name| step_into(name)).collect();
                alternatives.push(format!("{of_resource}{NOT_SCALE}{BOTH}{steps}{DIFFER}"));
            }
        }
        match &interest.labels {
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

/// What a stored webhook is called for, of a kind whose rule has this API version: the inverse of
/// [`condition`].
pub(super) fn interest(
    webhook: &ValidatingWebhook,
    resource: &GroupResource,
    version: &str,
) -> Interest {
    let of_resource = for_resource(resource);
    let stored = conditions::get(webhook, NAME).unwrap_or_default();
    let alternatives = || {
        stored
            .split(OR)
            .filter_map(|it| it.strip_prefix(&of_resource))
    };
    let paths: BTreeSet<_> = alternatives().filter_map(read_path).collect();
    let is_scaled = alternatives().any(|it| it == SCALED_UP);
    Interest {
        labels: alternatives()
            .find_map(read_labels)
            .unwrap_or(WatchedLabels::NO_LABEL),
        fields: is_scaled.then(|| WatchedFields {
            version: version.into(),
            paths,
        }),
    }
}

fn read_labels(alternative: &str) -> Option<WatchedLabels> {
    if alternative == ANY_LABEL_CHANGED {
        return Some(WatchedLabels::AnyLabel);
    }
    let keys = serde_json::from_str(alternative.strip_suffix(ONE_CHANGED)?);
    keys.ok().map(WatchedLabels::Labels)
}

/// The CEL that takes one field of each value in a list. No name in a Meter's path has a quote.
///
/// To take a field of anything but a map would be an error, which would refuse every update of that
/// object, even the removal of its finalizer. Such a value is kept as an optional instead, which equals
/// no value that a field can have. (`optFlatMap` would be shorter, but Kubernetes 1.30 cannot chain it.)
fn step_into(name: &str) -> String {
    let of_map = format!(r#"v[?"{name}"].orValue(null)"#);
    format!(".map(v, type(v) == map ? {of_map} : v == null ? v : dyn(optional.of(v)))")
}

fn read_path(alternative: &str) -> Option<Vec<String>> {
    let steps = alternative.strip_prefix(NOT_SCALE)?.strip_prefix(BOTH)?;
    let between_quotes = steps.strip_suffix(DIFFER)?.split('"').skip(1).step_by(2);
    Some(between_quotes.map(Into::into).collect())
}

fn for_resource(resource: &GroupResource) -> String {
    let (resource, group) = (json!(resource.resource()), json!(resource.group()));
    format!("request.resource.resource == {resource} && request.resource.group == {group} && ")
}
