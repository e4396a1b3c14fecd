//! The spec of a ClusterQuota as it is written, and its conversion to a checked [`Quota`].

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ScopeSelector;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kquota_evaluators::{
    Enforcement, FailurePolicy, FieldError, KubernetesVersion, Member, NAMESPACE_NAME_LABEL, Quota,
    QuotaKind, QuotaName, QuotaSpec, ResourceList, Scope, Selector,
};
use kube::CustomResource;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::node_pool::NodePoolSpec;
use super::schema;
use super::shares::{SharesSpec, floor_rules};
use super::status::Status;
use crate::common_schema::amounts;

/// One set of limits for all the namespaces that the selector matches, taken together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "kquota.dev",
    version = "v1alpha1",
    kind = "ClusterQuota",
    shortname = "cquota",
    status = "Status"
)]
#[kube(doc = "A resource quota for all the namespaces that it selects.")]
#[kube(
    printcolumn = r#"{"name": "Enforcement", "type": "string", "jsonPath": ".spec.enforcement"}"#
)]
#[kube(
    printcolumn = r#"{"name": "Namespaces", "type": "integer", "jsonPath": ".status.namespaceCount"}"#
)]
#[kube(printcolumn = r#"{"name": "Fullest", "type": "string", "jsonPath": ".status.fullest"}"#)]
#[kube(
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].status"}"#
)]
#[kube(
    printcolumn = r#"{"name": "Exceeded", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Exceeded')].status"}"#
)]
#[kube(
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules()))]
pub struct ClusterQuotaSpec {
    /// The namespaces that the quota covers. The empty selector matches every namespace.
    #[schemars(schema_with = "schema::label_selector")]
    pub namespace_selector: LabelSelector,
    /// Counts only objects with matching labels. Authors control their labels, so use it inside a wider quota.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::label_selector")]
    pub object_selector: Option<LabelSelector>,
    /// The limit for each resource, under the names that ResourceQuota uses, or as meter/NAME for a Meter.
    #[schemars(schema_with = "amounts")]
    pub hard: BTreeMap<String, QuantityText>,
    /// How far the pods that replace a workload's pods may take usage past hard, and past a member's cap, while the old ones still run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "amounts")]
    pub surge: Option<BTreeMap<String, QuantityText>>,
    /// Counts only objects that match all of these scopes, as in ResourceQuota.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::scopes")]
    pub scopes: Option<Vec<String>>,
    /// Counts only objects that match all of these scope expressions, as in ResourceQuota.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::scope_selector")]
    pub scope_selector: Option<ScopeSelector>,
    /// What happens to a request that does not fit: Deny refuses it, Warn admits it with a warning to the client,
    /// and Audit admits it with an audit annotation.
    #[serde(default)]
    pub enforcement: Enforcement,
    /// What happens to requests under a Deny quota while kquota is down: Fail refuses them, and Ignore admits them,
    /// which can take the quota past its limits. Warn and Audit always admit them.
    #[serde(default)]
    pub failure_policy: FailurePolicy,
    /// Warns the client whose request takes usage above this percentage of a limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100), extend("format" = "int32"))]
    pub warn_at: Option<u8>,
    /// Divides the quota among members. Each may have a floor and a cap, and any may use what is nobody's floor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) shares: Option<SharesSpec>,
    /// Counts only the pods that are on these nodes, or could land there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) node_pool: Option<NodePoolSpec>,
}

impl ClusterQuotaSpec {
    /// Checks the spec, and gives the quota as it counts in this version of Kubernetes. The error
    /// names the field at fault.
    pub fn to_quota(&self, name: &str, version: KubernetesVersion) -> Result<Quota, FieldError> {
        let name = QuotaName {
            kind: QuotaKind::ClusterQuota,
            namespace: None,
            name: name.into(),
        };
        let selector = |selector, field| Selector::new(selector).map_err(|it| it.under(field));
        let namespaces = selector(&self.namespace_selector, "spec.namespaceSelector")?;
        if self.warn_at.is_some_and(|it| !(1..=100).contains(&it)) {
            let reason = "must be a percentage from 1 to 100";
            return Err(FieldError::new("spec.warnAt", reason));
        }
        let objects = match &self.object_selector {
            Some(objects) => selector(objects, "spec.objectSelector")?,
            None => Selector::default(),
        };
        let spec = QuotaSpec {
            namespaces: Some(namespaces),
            objects,
            pool: self
                .node_pool
                .as_ref()
                .map(NodePoolSpec::to_pool)
                .transpose()?,
            shares: self
                .shares
                .as_ref()
                .map(SharesSpec::to_shares)
                .transpose()?,
            scopes: Scope::all(self.scopes.as_deref(), self.scope_selector.as_ref())?,
            hard: ResourceList::parse_limits(Some(&self.hard), "spec.hard")?,
            surge: ResourceList::parse_limits(self.surge.as_ref(), "spec.surge")?,
            enforcement: self.enforcement,
            failure_policy: self.failure_policy,
            warn_at: self.warn_at,
        };
        Ok(Quota::new(name, spec, version))
    }

    /// A spec that gives the same verdicts in one of the quota's namespaces, and names no other
    /// namespace or member.
    #[must_use]
    pub fn for_namespace(&self, namespace: &str, member: &Member) -> Self {
        let only_this = BTreeMap::from([(NAMESPACE_NAME_LABEL.into(), namespace.into())]);
        Self {
            namespace_selector: LabelSelector {
                match_labels: Some(only_this),
                match_expressions: None,
            },
            object_selector: self.object_selector.clone(),
            hard: self.hard.clone(),
            surge: self.surge.clone(),
            scopes: self.scopes.clone(),
            scope_selector: self.scope_selector.clone(),
            shares: self.shares.as_ref().map(|shares| shares.for_member(member)),
            node_pool: self.node_pool.clone(),
            enforcement: self.enforcement,
            failure_policy: self.failure_policy,
            warn_at: self.warn_at,
        }
    }
}

fn rules() -> Vec<Schema> {
    schema::scope_rules()
        .into_iter()
        .chain(floor_rules())
        .collect()
}
