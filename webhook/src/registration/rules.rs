//! Which kinds of request the API server sends to kquota.
//!
//! Creates and updates are two webhooks, because only updates need a costly match condition.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, ValidatingWebhook};
use kquota_controller::Interest;
use kquota_evaluators::GroupResource;
use kquota_evaluators::cost::Evaluator;

use super::raising;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    Create,
    Update,
}

impl Operation {
    /// The name of its webhook in a configuration's entry: `create.kquota.dev`, then
    /// `2.create.kquota.dev`.
    pub(super) fn webhook_name(self, entry: usize) -> String {
        let name = match self {
            Self::Create => "create.kquota.dev",
            Self::Update => "update.kquota.dev",
        };
        if entry == 0 {
            name.into()
        } else {
            format!("{}.{name}", entry + 1)
        }
    }
}

/// The one subresource that the first release lists in its kind's rule. That release knows a kind's
/// rule only in that exact form, so every other subresource has a rule of its own.
const IN_ITS_KINDS_RULE: &str = "resize";
const STATUS: &str = "status";

pub(super) type Interests = BTreeMap<GroupResource, Interest>;

/// One rule for each kind that the webhook must see.
pub(super) fn for_webhook(webhook: Operation, interests: &Interests) -> Vec<RuleWithOperations> {
    interests
        .iter()
        .filter_map(|(kind, interest)| rule(webhook, kind, interest))
        .collect()
}

/// The rules that the first release does not know, and would remove.
pub(super) fn later_rules(webhook: Operation, interests: &Interests) -> Vec<RuleWithOperations> {
    let mut rules = Vec::new();
    for (kind, interest) in interests {
        let mut own = Vec::from_iter(rule(webhook, kind, interest));
        let known_to_first_release = own.len();
        if webhook == Operation::Update {
            let mut resources = Vec::new();
            if own.is_empty() && kind.has_evaluator() {
                resources.push(kind.resource().to_owned());
            }
            let subresources = raising_subresources(kind).iter();
            let is_listed = |name: &str| {
                name == IN_ITS_KINDS_RULE || (name == STATUS && *interest != Interest::NO_LABEL)
            };
            let further = subresources.filter(|name| !is_listed(name));
            resources.extend(further.map(|name| format!("{}/{name}", kind.resource())));
            if !resources.is_empty() {
                own.push(rule_on(kind, "UPDATE", resources));
            }
        }
        rules.extend(
            own.iter()
                .filter_map(|rule| at_earlier_versions(kind, rule)),
        );
        rules.extend(own.into_iter().skip(known_to_first_release));
    }
    rules
}

/// The same rule for a cluster that does not serve the version which that names.
fn at_earlier_versions(
    kind: &GroupResource,
    rule: &RuleWithOperations,
) -> Option<RuleWithOperations> {
    let versions = kind.evaluator()?.earlier_versions();
    (!versions.is_empty()).then(|| RuleWithOperations {
        api_versions: Some(versions.iter().map(ToString::to_string).collect()),
        ..rule.clone()
    })
}

fn raising_subresources(kind: &GroupResource) -> &'static [&'static str] {
    kind.evaluator()
        .map_or(&[], Evaluator::raising_subresources)
}

/// `None` if no such request can raise a charge.
fn rule(
    webhook: Operation,
    kind: &GroupResource,
    interest: &Interest,
) -> Option<RuleWithOperations> {
    let name = kind.resource();
    let mut resources = vec![name.to_owned()];
    if webhook == Operation::Create {
        return Some(rule_on(kind, "CREATE", resources));
    }
    if *interest != Interest::NO_LABEL {
        // A write to the status can change labels too.
        resources.push(format!("{name}/{STATUS}"));
    } else if !kind.has_evaluator() || *kind == GroupResource::RESOURCE_CLAIMS {
        // The first release has no rule for updates of claims, so theirs is among the later ones.
        return None;
    }
    if raising_subresources(kind).contains(&IN_ITS_KINDS_RULE) {
        resources.push(format!("{name}/{IN_ITS_KINDS_RULE}"));
    }
    Some(rule_on(kind, "UPDATE", resources))
}

fn rule_on(kind: &GroupResource, operation: &str, resources: Vec<String>) -> RuleWithOperations {
    // The API server converts an object to the version that its evaluator reads. Metadata is alike
    // in all versions.
    let version = kind.evaluator().map_or("*", Evaluator::version);
    RuleWithOperations {
        api_groups: Some(vec![kind.group().into()]),
        api_versions: Some(vec![version.into()]),
        operations: Some(vec![operation.into()]),
        resources: Some(resources),
        scope: Some("Namespaced".into()),
    }
}

/// What stored webhooks intercept: the inverse of [`for_webhook`].
pub(super) fn intercepted(create: &ValidatingWebhook, update: &ValidatingWebhook) -> Interests {
    let has_rules = |kind: &GroupResource, interest: &Interest| {
        [(Operation::Create, create), (Operation::Update, update)]
            .into_iter()
            .all(|(operation, webhook)| {
                let stored = webhook.rules.as_deref().unwrap_or_default();
                rule(operation, kind, interest).is_none_or(|rule| stored.contains(&rule))
            })
    };
    let covered = |stored: &RuleWithOperations| {
        let kind = GroupResource::new(
            stored.api_groups.as_ref()?.first()?,
            stored.resources.as_ref()?.first()?,
        );
        let interest = [raising::labels(update, &kind), Interest::NO_LABEL]
            .into_iter()
            .find(|interest| has_rules(&kind, interest))?;
        Some((kind, interest))
    };
    create.rules.iter().flatten().filter_map(covered).collect()
}

#[cfg(test)]
mod tests {
    use kquota_evaluators::cost::EVALUATORS;

    use super::*;
    use crate::registration::conditions;

    const SECRETS: GroupResource = GroupResource::from_static("secrets");

    fn resources(rules: Vec<RuleWithOperations>) -> String {
        let names: Vec<_> = rules
            .into_iter()
            .flat_map(|rule| rule.resources.unwrap())
            .collect();
        names.join(" ")
    }

    fn webhook(operation: Operation, interests: &Interests) -> ValidatingWebhook {
        let mut webhook = ValidatingWebhook {
            rules: Some(for_webhook(operation, interests)),
            ..ValidatingWebhook::default()
        };
        conditions::set(&mut webhook, raising::NAME, raising::condition(interests));
        webhook
    }

    #[test]
    fn only_the_updates_that_can_raise_a_charge_are_sent() {
        let cases = [
            (GroupResource::PODS, Interest::NO_LABEL, "pods pods/resize"),
            (
                GroupResource::PODS,
                Interest::AnyLabel,
                "pods pods/status pods/resize",
            ),
            (GroupResource::SERVICES, Interest::NO_LABEL, "services"),
            (
                GroupResource::VOLUME_CLAIMS,
                Interest::NO_LABEL,
                "persistentvolumeclaims",
            ),
            (GroupResource::RESOURCE_CLAIMS, Interest::NO_LABEL, ""),
            (SECRETS, Interest::NO_LABEL, ""),
            (SECRETS, Interest::AnyLabel, "secrets secrets/status"),
        ];
        for (kind, interest, want) in cases {
            let interests = Interests::from([(kind.clone(), interest.clone())]);
            assert_eq!(
                resources(for_webhook(Operation::Create, &interests)),
                kind.resource()
            );
            assert_eq!(
                resources(for_webhook(Operation::Update, &interests)),
                want,
                "{kind}, {interest:?}"
            );
        }
    }

    #[test]
    fn stored_rules_read_back_as_what_they_were_made_for() {
        let keys = Interest::Labels(["tier".into(), "a\"\n|| b".into()].into());
        for interest in [Interest::NO_LABEL, keys, Interest::AnyLabel] {
            let kinds = EVALUATORS.iter().map(Evaluator::resource).chain([SECRETS]);
            let interests: Interests = kinds.map(|kind| (kind, interest.clone())).collect();
            let create = webhook(Operation::Create, &interests);
            assert_eq!(
                intercepted(&create, &webhook(Operation::Update, &interests)),
                interests
            );
        }
    }

    #[test]
    fn a_kind_that_has_lost_its_rule_for_updates_is_not_intercepted() {
        let interests = Interests::from([
            (GroupResource::PODS, Interest::NO_LABEL),
            (SECRETS, Interest::NO_LABEL),
        ]);
        let found = intercepted(
            &webhook(Operation::Create, &interests),
            &ValidatingWebhook::default(),
        );
        assert_eq!(found, Interests::from([(SECRETS, Interest::NO_LABEL)]));
    }
}
