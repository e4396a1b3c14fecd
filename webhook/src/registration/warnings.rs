//! The webhooks that only warn: which requests they get.

use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, ValidatingWebhook};
use kquota_controller::Role;
use kquota_evaluators::GroupResource;

use super::conditions;

use super::registered::find;
use crate::warnings::{SCALED, WORKLOADS};

pub(super) const OF_WORKLOADS: &str = "workloads.kquota.dev";
pub(super) const OF_QUOTAS: &str = "clusterquotas.kquota.dev";

const SPEC_CHANGED: &str = "request.operation == 'CREATE' || object.spec != oldObject.spec";
/// Nobody reads their warnings, and their few workers must not wait for kquota. Other accounts in
/// `kube-system` can be people's.
const NOT_A_CONTROLLER: &str = "!request.userInfo.username.matches('^system:(\
    kube-controller-manager|serviceaccount:kube-system:(\
    .*-controller|generic-garbage-collector|horizontal-pod-autoscaler))$')";

/// What a replica does about these webhooks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Warnings {
    Off,
    /// The webhooks stay as they are stored, and only follow the address and the CA bundle.
    Kept,
    On,
}

impl Warnings {
    /// Only the leader's flag counts, so that replicas which differ in it do not undo each other's
    /// work.
    pub(super) fn for_role(self, role: Role) -> Self {
        match role {
            Role::Leader => self,
            Role::Follower => Self::Kept,
        }
    }
}

pub(super) fn are_registered(stored: &[ValidatingWebhook]) -> bool {
    find(stored, OF_WORKLOADS).is_some()
}

/// Gives the webhook of one of the two names its rules and its conditions.
pub(super) fn aim(webhook: &mut ValidatingWebhook) {
    let mut rules = Vec::new();
    if webhook.name == OF_QUOTAS {
        let resources = [
            GroupResource::CLUSTER_QUOTAS,
            GroupResource::QUOTA_GRANTS,
            GroupResource::METERS,
        ];
        rules.extend(resources.map(|resource| rule(&resource, "", "v1alpha1", "Cluster")));
    } else {
        rules.extend(WORKLOADS.map(|(resource, _)| rule(&resource, "", "v1", "Namespaced")));
        rules.extend(SCALED.map(|(resource, _)| rule(&resource, "/scale", "v1", "Namespaced")));
    }
    webhook.rules = Some(rules);
    webhook.side_effects = "None".into();

    conditions::set(webhook, "not-a-controller", NOT_A_CONTROLLER.into());
    conditions::set(webhook, "spec-changed", SPEC_CHANGED.into());
}

fn rule(
    resource: &GroupResource,
    subresource: &str,
    version: &str,
    scope: &str,
) -> RuleWithOperations {
    RuleWithOperations {
        api_groups: Some(vec![resource.group().into()]),
        api_versions: Some(vec![version.into()]),
        operations: Some(vec!["CREATE".into(), "UPDATE".into()]),
        resources: Some(vec![format!("{}{subresource}", resource.resource())]),
        scope: Some(scope.into()),
    }
}
