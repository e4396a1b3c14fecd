//! Which kinds of request the API server sends to kquota.
//!
//! Creates and updates are two webhooks, because only updates need the costly match condition below.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, ValidatingWebhook};
use kquota_controller::Interest;
use kquota_evaluators::GroupResource;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Create,
    Update,
}

impl Operation {
    /// The name of its webhook in a configuration's entry: `create.kquota.dev`, then `2.create.kquota.dev`.
    pub fn webhook_name(self, entry: usize) -> String {
        let name = match self {
            Self::Create => "create.kquota.dev",
            Self::Update => "update.kquota.dev",
        };
        if entry == 0 { name.into() } else { format!("{}.{name}", entry + 1) }
    }
}

/// The updates that can raise a charge. No other depends on kquota being up: not a kubelet's status, nor the removal
/// of a finalizer. Any change to a pod's spec outdates its `Infeasible` condition, which kept a resize uncharged.
pub const CAN_RAISE_A_CHARGE: &str = "\
    (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) \
    || (request.resource.group == '' && (request.resource.resource == 'pods' \
        ? (has(request.subResource) && request.subResource == 'resize') \
            || has(object.spec.activeDeadlineSeconds) != has(oldObject.spec.activeDeadlineSeconds) \
            || (has(object.status.conditions) && object.status.conditions.exists(c, has(c.reason) && c.reason == 'Infeasible') \
                && object.spec != oldObject.spec) \
        : request.resource.resource in ['services', 'persistentvolumeclaims'] && object.spec != oldObject.spec))";

pub type Interests = BTreeMap<GroupResource, Interest>;

pub fn for_webhook(webhook: Operation, interests: &Interests) -> Vec<RuleWithOperations> {
    interests.iter().filter_map(|(kind, interest)| rule(webhook, kind, *interest)).collect()
}

/// Adding a debug container changes a pod's spec too. It has a rule of its own, which earlier releases would remove.
pub fn for_ephemeral_containers(interests: &Interests) -> Option<RuleWithOperations> {
    let pods = rule(Operation::Update, &GroupResource::PODS, *interests.get(&GroupResource::PODS)?)?;
    Some(RuleWithOperations { resources: Some(vec!["pods/ephemeralcontainers".into()]), ..pods })
}

fn rule(webhook: Operation, kind: &GroupResource, interest: Interest) -> Option<RuleWithOperations> {
    let name = kind.resource();
    let spec_matters = [GroupResource::PODS, GroupResource::SERVICES, GroupResource::VOLUME_CLAIMS].contains(kind);
    let (operation, mut resources) = match (webhook, interest) {
        (Operation::Create, _) => ("CREATE", vec![name.to_owned()]),
        (_, Interest::SpecAndLabels) => ("UPDATE", vec![name.to_owned(), format!("{name}/status")]),
        (_, Interest::Spec) if spec_matters => ("UPDATE", vec![name.to_owned()]),
        (_, Interest::Spec) => return None,
    };
    if webhook == Operation::Update && *kind == GroupResource::PODS {
        resources.push("pods/resize".into());
    }
    Some(RuleWithOperations {
        api_groups: Some(vec![kind.group().into()]),
        api_versions: Some(vec![if kind.has_evaluator() { "v1" } else { "*" }.into()]),
        operations: Some(vec![operation.into()]),
        resources: Some(resources),
        scope: Some("Namespaced".into()),
    })
}

/// What stored webhooks intercept: the inverse of [`for_webhook`].
pub fn intercepted(create: &ValidatingWebhook, update: &ValidatingWebhook) -> Interests {
    let has_rules = |kind: &GroupResource, interest: Interest| {
        [(Operation::Create, create), (Operation::Update, update)].into_iter().all(|(operation, webhook)| {
            let stored = webhook.rules.as_deref().unwrap_or_default();
            rule(operation, kind, interest).is_none_or(|rule| stored.contains(&rule))
        })
    };
    let covered = |stored: &RuleWithOperations| {
        let kind = GroupResource::new(stored.api_groups.as_ref()?.first()?, stored.resources.as_ref()?.first()?);
        let interest =
            [Interest::SpecAndLabels, Interest::Spec].into_iter().find(|interest| has_rules(&kind, *interest))?;
        Some((kind, interest))
    };
    create.rules.iter().flatten().filter_map(covered).collect()
}
