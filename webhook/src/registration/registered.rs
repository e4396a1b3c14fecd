//! Reads what the stored webhook configurations intercept.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kquota_evaluators::{GroupResource, Labels, NAMESPACE_NAME_LABEL};

use super::region::NamespaceSet;
use super::routing::{MOST_PAIRS, Routing, WebhookPair};
use super::rules::{self, Operation};

/// Both configurations, as the API server has them.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Registered {
    /// The webhook pairs as kquota wrote them.
    pub routing: Routing,
    narrowed: Vec<Narrowed>,
    /// The CA bundle, if every webhook that fails closed has the same.
    pub bundle: String,
}

/// A webhook pair whose selector something else has added to.
#[derive(Clone, PartialEq)]
struct Narrowed {
    pair: WebhookPair,
    /// `None` if the additions match no namespace.
    additions: Option<NamespaceSet>,
}

impl Registered {
    pub(super) fn read(closed: &[ValidatingWebhook], open: &[ValidatingWebhook]) -> Self {
        let mut stored = Self::default();
        stored.routing.closed = stored.read_pairs(closed);
        stored.routing.open = stored.read_pairs(open);

        let mut bundles = closed.iter().filter(|webhook| is_own(webhook)).map(bundle);
        let first = bundles.next().unwrap_or_default();
        if bundles.all(|other| other == first) {
            stored.bundle = first;
        }
        stored
    }

    fn read_pairs(&mut self, webhooks: &[ValidatingWebhook]) -> Vec<WebhookPair> {
        let mut pairs = Vec::new();
        for index in 0..MOST_PAIRS {
            let Some(create) = find(webhooks, &Operation::Create.webhook_name(index)) else {
                continue;
            };
            let Some(update) = find(webhooks, &Operation::Update.webhook_name(index)) else {
                continue;
            };
            let (own, additions) = split_selector(create);
            let Some(namespaces) = NamespaceSet::of(own) else {
                continue;
            };
            let pair = WebhookPair {
                namespaces,
                interests: rules::intercepted(create, update),
            };
            if pair.interests.is_empty() {
                continue;
            }
            let mut additions = requirements(additions);
            additions.extend(requirements(split_selector(update).1));
            if !additions.is_empty() {
                self.narrowed.push(Narrowed {
                    pair: pair.clone(),
                    additions: NamespaceSet::of(additions),
                });
            }
            pairs.push(pair);
        }
        pairs
    }

    /// Whether an addition to a selector keeps this namespace's requests from kquota.
    pub(super) fn leaves_out(&self, resource: &GroupResource, namespace: &Labels) -> bool {
        self.narrowed.iter().any(|Narrowed { pair, additions }| {
            let is_meant =
                pair.interests.contains_key(resource) && pair.namespaces.matches(namespace);
            is_meant
                && !additions
                    .as_ref()
                    .is_some_and(|additions| additions.matches(namespace))
        })
    }
}

pub(super) fn find<'a>(
    webhooks: &'a [ValidatingWebhook],
    name: &str,
) -> Option<&'a ValidatingWebhook> {
    webhooks.iter().find(|webhook| webhook.name == name)
}

pub(super) fn is_own(webhook: &ValidatingWebhook) -> bool {
    webhook.name.ends_with(".kquota.dev")
}

pub(super) fn bundle(webhook: &ValidatingWebhook) -> String {
    webhook
        .client_config
        .ca_bundle
        .as_ref()
        .map(|pem| String::from_utf8_lossy(&pem.0).into())
        .unwrap_or_default()
}

/// Whether this is the requirement that exempts namespaces, which kquota writes last.
pub(super) fn is_exemption(requirement: &LabelSelectorRequirement) -> bool {
    let mut values = requirement.values.iter().flatten();
    requirement.key == NAMESPACE_NAME_LABEL
        && requirement.operator == "NotIn"
        && values.any(|name| name == "kube-system")
}

/// kquota's own requirements in a webhook's selector, and what others have added after them.
///
/// AKS adds some to every webhook, and again whenever they are removed, so they are kept and
/// reported. A selector without the exemption was replaced whole, and is kquota's to mend.
pub(super) fn split_selector(
    webhook: &ValidatingWebhook,
) -> (Vec<LabelSelectorRequirement>, LabelSelector) {
    let selector = webhook.namespace_selector.clone().unwrap_or_default();
    let mut own = selector.match_expressions.clone().unwrap_or_default();
    let Some(last) = own.iter().position(is_exemption) else {
        return (requirements(selector), LabelSelector::default());
    };
    let added = own.split_off(last + 1);
    (
        own,
        LabelSelector {
            match_expressions: Some(added),
            match_labels: selector.match_labels,
        },
    )
}

fn requirements(selector: LabelSelector) -> Vec<LabelSelectorRequirement> {
    let equals = |(key, value)| LabelSelectorRequirement {
        key,
        operator: "In".into(),
        values: Some(vec![value]),
    };
    let labels = selector.match_labels.into_iter().flatten().map(equals);
    labels
        .chain(selector.match_expressions.into_iter().flatten())
        .collect()
}
