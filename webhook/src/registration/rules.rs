//! Which requests the API server sends to kquota.
//!
//! Creates and updates are two webhooks, because a match condition costs the API server time on every request that
//! the rules select, and creates need none.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, ValidatingWebhook};
use kquota_controller::{Interest, Settings};
use kquota_evaluators::GroupResource;

pub const CREATE: &str = "create.kquota.dev";
pub const UPDATE: &str = "update.kquota.dev";

/// The updates that can raise a charge. No other depends on kquota being up: not a kubelet's status, nor the removal
/// of a finalizer.
pub const CAN_RAISE_A_CHARGE: &str = "\
    (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) \
    || (request.resource.group == '' && (request.resource.resource == 'pods' \
        ? (has(request.subResource) && request.subResource == 'resize') \
            || has(object.spec.activeDeadlineSeconds) != has(oldObject.spec.activeDeadlineSeconds) \
        : request.resource.resource in ['services', 'persistentvolumeclaims'] && object.spec != oldObject.spec))";

pub type Interests = BTreeMap<GroupResource, Interest>;

/// Counted but never intercepted, so that neither kquota nor the cluster depends on kquota to start.
pub fn exempt_namespaces(settings: &Settings) -> [&str; 2] {
    ["kube-system", &settings.namespace]
}

pub fn for_webhook(webhook: &str, interests: &Interests) -> Vec<RuleWithOperations> {
    interests.iter().filter_map(|(kind, interest)| rule(webhook, kind, *interest)).collect()
}

fn rule(webhook: &str, kind: &GroupResource, interest: Interest) -> Option<RuleWithOperations> {
    let name = kind.resource();
    let spec_matters = [GroupResource::PODS, GroupResource::SERVICES, GroupResource::VOLUME_CLAIMS].contains(kind);
    let (operation, mut resources) = match (webhook, interest) {
        (CREATE, _) => ("CREATE", vec![name.to_owned()]),
        (_, Interest::SpecAndLabels) => ("UPDATE", vec![name.to_owned(), format!("{name}/status")]),
        (_, Interest::Spec) if spec_matters => ("UPDATE", vec![name.to_owned()]),
        (_, Interest::Spec) => return None,
    };
    if webhook == UPDATE && *kind == GroupResource::PODS {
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
    let has = |webhook: &ValidatingWebhook, kind: &GroupResource, interest| {
        rule(&webhook.name, kind, interest)
            .is_none_or(|rule| webhook.rules.iter().flatten().any(|stored| *stored == rule))
    };
    let covered = |stored: &RuleWithOperations| {
        let kind = GroupResource::new(stored.api_groups.as_ref()?.first()?, stored.resources.as_ref()?.first()?);
        let mut interests = [Interest::SpecAndLabels, Interest::Spec].into_iter();
        let interest = interests.find(|interest| has(create, &kind, *interest) && has(update, &kind, *interest))?;
        Some((kind, interest))
    };
    create.rules.iter().flatten().filter_map(covered).collect()
}

/// How long a rule stays after its last quota has gone.
const LINGER: Duration = Duration::from_secs(5);

/// What a replica remembers of the rules.
#[derive(Default)]
pub struct History {
    /// What the controller was last told is intercepted.
    pub published: Interests,
    unwanted_since: BTreeMap<GroupResource, Instant>,
}

impl History {
    /// The rules to have now. Any replica adds one. Only the leader takes one away, and not at once, so that a quota
    /// being replaced has no gap, and replicas whose caches differ for a moment do not undo each other's work.
    pub fn rules(&mut self, mut wanted: Interests, stored: &Interests, leading: bool) -> Interests {
        let unwanted: Vec<_> = stored.iter().filter(|(kind, interest)| wanted.get(*kind) < Some(*interest)).collect();
        let mut earlier = std::mem::take(&mut self.unwanted_since);
        for (kind, interest) in unwanted {
            let since = earlier.remove(kind).unwrap_or_else(Instant::now);
            if !leading || since.elapsed() < LINGER {
                wanted.insert(kind.clone(), *interest);
                self.unwanted_since.extend(leading.then(|| (kind.clone(), since)));
            }
        }
        wanted
    }

    pub fn has_unwanted_rules(&self) -> bool {
        !self.unwanted_since.is_empty()
    }
}
