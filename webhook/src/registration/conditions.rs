//! A webhook's match conditions. Those that others have added are kept.

use k8s_openapi::api::admissionregistration::v1::{MatchCondition, ValidatingWebhook};

pub(super) fn get<'w>(webhook: &'w ValidatingWebhook, name: &str) -> Option<&'w str> {
    let mut conditions = webhook.match_conditions.iter().flatten();
    let found = conditions.find(|condition| condition.name == name)?;
    Some(&found.expression)
}

/// A condition that is there already keeps its place.
pub(super) fn set(webhook: &mut ValidatingWebhook, name: &str, expression: String) {
    let conditions = webhook.match_conditions.get_or_insert_default();
    match conditions.iter_mut().find(|stored| stored.name == name) {
        Some(stored) => stored.expression = expression,
        None => conditions.push(MatchCondition {
            name: name.into(),
            expression,
        }),
    }
}
