//! Which kinds of request the API server sends to kquota.
//!
//! Creates and updates are two webhooks, because only updates need a costly match condition.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, ValidatingWebhook};
use kquota_controller::{Interest, WatchedFields, WatchedLabels};
use kquota_evaluators::GroupResource;
use kquota_evaluators::cost::Evaluator;

use super::raising;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    Create,
    Update,
}

impl Operation {
    fn verb(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
        }
    }

    /// The name of this operation's webhook in the pair of this index: `create.kquota.dev`, then
    /// `2.create.kquota.dev`.
    pub(super) fn webhook_name(self, pair: usize) -> String {
        let name = match self {
            Self::Create => "create.kquota.dev",
            Self::Update => "update.kquota.dev",
        };
        if pair == 0 {
            name.into()
        } else {
            format!("{}.{name}", pair + 1)
        }
    }
}

pub(super) type WatchedResources = BTreeMap<GroupResource, Interest>;

/// One sort of request that a rule matches: its operation, API group, version, resource and scope.
type Match<'r> = [&'r str; 5];

/// Gives a webhook the rules for each resource that it must see. Stored rules that match exactly the
/// same requests are left as they are, which saves a write.
pub(super) fn set(
    webhook: &mut ValidatingWebhook,
    operation: Operation,
    interests: &WatchedResources,
) {
    let rules = interests.iter();
    let rules = rules.flat_map(|(resource, interest)| rules_for(operation, resource, interest));
    let rules: Vec<_> = rules.collect();
    if matches(webhook.rules.iter().flatten()) != matches(&rules) {
        webhook.rules = (!rules.is_empty()).then_some(rules);
    }
}

/// The rules for one resource. There are none if no request with this operation can raise its charge.
fn rules_for(
    operation: Operation,
    resource: &GroupResource,
    interest: &Interest,
) -> Vec<RuleWithOperations> {
    let evaluator = resource.evaluator();
    let plural = resource.resource();
    let rule = |versions: &[&str], paths| RuleWithOperations {
        api_groups: Some(vec![resource.group().into()]),
        api_versions: Some(versions.iter().map(ToString::to_string).collect()),
        operations: Some(vec![operation.verb().into()]),
        resources: Some(paths),
        scope: Some("Namespaced".into()),
    };
    // The API server converts an object to a version that the rule has. A Meter's paths hold in one,
    // an evaluator reads some, and metadata is alike in all.
    let versions = match (&interest.fields, evaluator) {
        (Some(fields), _) => vec![fields.version.as_str()],
        (None, Some(evaluator)) => evaluator.versions().collect(),
        (None, None) => vec!["*"],
    };
    let mut paths = vec![plural.to_owned()];
    if operation == Operation::Create {
        return vec![rule(&versions, paths)];
    }
    if evaluator.is_none() && *interest == Interest::NONE {
        return Vec::new();
    }

    let raising = evaluator.map_or(&[][..], Evaluator::raising_subresources);
    let mut subresources = BTreeSet::from_iter(raising);
    // A write to the status can change labels and annotations too.
    let reads_metadata = interest
        .fields
        .as_ref()
        .is_some_and(WatchedFields::reach_metadata);
    if reads_metadata || interest.labels != WatchedLabels::NO_LABEL {
        subresources.insert(&"status");
    }
    paths.extend(subresources.iter().map(|name| format!("{plural}/{name}")));
    let mut rules = vec![rule(&versions, paths)];
    // Never over: a version may have `scale` although the Meter's has not.
    if interest.fields.is_some() && evaluator.is_none() {
        rules.push(rule(&["*"], vec![format!("{plural}/scale")]));
    }
    rules
}

/// Every sort of request that these rules match.
fn matches<'r>(rules: impl IntoIterator<Item = &'r RuleWithOperations>) -> BTreeSet<Match<'r>> {
    let mut all = BTreeSet::new();
    for rule in rules {
        let scope = rule.scope.as_deref().unwrap_or_default();
        for operation in rule.operations.iter().flatten() {
            for group in rule.api_groups.iter().flatten() {
                for version in rule.api_versions.iter().flatten() {
                    for resource in rule.resources.iter().flatten() {
                        all.insert([operation.as_str(), group, version, resource, scope]);
                    }
                }
            }
        }
    }
    all
}

/// What a stored pair of webhooks intercepts: the inverse of [`set`].
pub(super) fn intercepted(
    create: &ValidatingWebhook,
    update: &ValidatingWebhook,
) -> WatchedResources {
    let creates = matches(create.rules.iter().flatten());
    let updates = matches(update.rules.iter().flatten());
    let has_rules = |resource: &GroupResource, interest: &Interest| {
        matches(&rules_for(Operation::Create, resource, interest)).is_subset(&creates)
            && matches(&rules_for(Operation::Update, resource, interest)).is_subset(&updates)
    };
    let with_interest = |[_, group, version, plural, _]: &Match| {
        let resource = GroupResource::new(group, plural);
        let interest = [
            raising::interest(update, &resource, version),
            Interest::NONE,
        ]
        .into_iter()
        .find(|interest| has_rules(&resource, interest))?;
        Some((resource, interest))
    };
    creates.iter().filter_map(with_interest).collect()
}

#[cfg(test)]
mod tests {
    use kquota_evaluators::cost::EVALUATORS;

    use super::*;
    use crate::registration::conditions;

    const SECRETS: GroupResource = GroupResource::from_static("secrets");

    fn resources(operation: Operation, interests: &WatchedResources) -> String {
        let rules = webhook(operation, interests).rules.into_iter().flatten();
        Vec::from_iter(rules.flat_map(|rule| rule.resources.unwrap())).join(" ")
    }

    fn webhook(operation: Operation, interests: &WatchedResources) -> ValidatingWebhook {
        let mut webhook = ValidatingWebhook::default();
        set(&mut webhook, operation, interests);
        conditions::set(&mut webhook, raising::NAME, raising::condition(interests));
        webhook
    }

    #[test]
    fn only_the_updates_that_can_raise_a_charge_are_sent() {
        let cases = [
            (
                GroupResource::PODS,
                WatchedLabels::NO_LABEL,
                "pods pods/ephemeralcontainers pods/resize",
            ),
            (
                GroupResource::PODS,
                WatchedLabels::AnyLabel,
                "pods pods/ephemeralcontainers pods/resize pods/status",
            ),
            (
                GroupResource::from_static("services"),
                WatchedLabels::NO_LABEL,
                "services",
            ),
            (
                GroupResource::VOLUME_CLAIMS,
                WatchedLabels::NO_LABEL,
                "persistentvolumeclaims persistentvolumeclaims/status",
            ),
            (
                GroupResource::RESOURCE_CLAIMS,
                WatchedLabels::NO_LABEL,
                "resourceclaims",
            ),
            (SECRETS, WatchedLabels::NO_LABEL, ""),
            (SECRETS, WatchedLabels::AnyLabel, "secrets secrets/status"),
        ];
        for (kind, interest, want) in cases {
            let interests = WatchedResources::from([(kind.clone(), interest.clone().into())]);
            assert_eq!(resources(Operation::Create, &interests), kind.resource());
            assert_eq!(
                resources(Operation::Update, &interests),
                want,
                "{kind}, {interest:?}"
            );
        }
    }

    #[test]
    fn stored_rules_read_back_as_what_they_were_made_for() {
        let keys = WatchedLabels::Labels(["tier".into(), "a\"\n|| b".into()].into());
        let fields = |paths: &[&[&str]]| {
            let paths = paths
                .iter()
                .map(|path| path.iter().map(ToString::to_string).collect());
            Some(WatchedFields {
                version: "v1".into(),
                paths: paths.collect(),
            })
        };
        for interest in [
            Interest::NONE,
            keys.clone().into(),
            WatchedLabels::AnyLabel.into(),
            Interest {
                labels: keys,
                fields: fields(&[&["spec", "a.b/c"], &["data"]]),
            },
            Interest {
                fields: fields(&[&[]]),
                ..Interest::NONE
            },
        ] {
            let resources = EVALUATORS.iter().map(Evaluator::resource).chain([SECRETS]);
            let interests: WatchedResources =
                resources.map(|kind| (kind, interest.clone())).collect();
            let create = webhook(Operation::Create, &interests);
            assert_eq!(
                intercepted(&create, &webhook(Operation::Update, &interests)),
                interests
            );
        }
    }

    #[test]
    fn a_kind_that_has_lost_its_rule_for_updates_is_not_intercepted() {
        let interests = WatchedResources::from([
            (GroupResource::PODS, Interest::NONE),
            (SECRETS, Interest::NONE),
        ]);
        let found = intercepted(
            &webhook(Operation::Create, &interests),
            &ValidatingWebhook::default(),
        );
        assert_eq!(found, WatchedResources::from([(SECRETS, Interest::NONE)]));
    }
}
