//! The spec of `kquota.dev/v1alpha1 ClusterQuota`, with the schema that validates it at
//! `kubectl apply`.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ScopeSelector;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{schema, scope};
use crate::Member;
use crate::quota::pool::NodePoolSpec;
use crate::quota::shares_spec::{NAMESPACE_NAME, SharesSpec, floor_rules};

/// One budget, shared by every namespace that the selector matches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules()))]
#[non_exhaustive]
pub struct ClusterQuotaSpec {
    /// The namespaces that share the budget. The empty selector matches every namespace.
    #[schemars(schema_with = "label_selector")]
    pub namespace_selector: LabelSelector,
    /// Counts only objects with matching labels. Authors control their labels, so use it inside a wider quota.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "label_selector")]
    pub object_selector: Option<LabelSelector>,
    /// The limit for each resource, under the names that ResourceQuota uses.
    #[schemars(schema_with = "schema::amounts")]
    pub hard: BTreeMap<String, QuantityText>,
    /// Counts only objects that match all of these scopes, as in ResourceQuota.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "scopes")]
    pub scopes: Option<Vec<String>>,
    /// Counts only objects that match all of these scope expressions, as in ResourceQuota.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "scope_selector")]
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
    /// Divides the budget among members. Each may have a floor and a cap, and what is nobody's floor is shared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) shares: Option<SharesSpec>,
    /// Counts only the pods that are on these nodes, or could land there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) node_pool: Option<NodePoolSpec>,
}

impl ClusterQuotaSpec {
    /// A spec that gives the same verdicts in one of the quota's namespaces, and names no other
    /// namespace or member.
    #[must_use]
    pub fn for_namespace(&self, namespace: &str, member: &Member) -> Self {
        let only_this = BTreeMap::from([(NAMESPACE_NAME.into(), namespace.into())]);
        Self {
            namespace_selector: LabelSelector {
                match_labels: Some(only_this),
                match_expressions: None,
            },
            object_selector: self.object_selector.clone(),
            hard: self.hard.clone(),
            scopes: self.scopes.clone(),
            scope_selector: self.scope_selector.clone(),
            shares: self.shares.as_ref().map(|shares| shares.for_member(member)),
            node_pool: self.node_pool.clone(),
            ..*self
        }
    }
}

/// What happens to a request that does not fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(
    missing_docs,
    reason = "a comment on a variant would change the schema of the CRD"
)]
pub enum Enforcement {
    #[default]
    Deny,
    Warn,
    Audit,
}

/// What happens to a request that kquota cannot decide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
#[expect(
    missing_docs,
    reason = "a comment on a variant would change the schema of the CRD"
)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

fn rules() -> Vec<Schema> {
    scope_rules().into_iter().chain(floor_rules()).collect()
}

/// Refuses, as Kubernetes does, a standard name that a scope can never select. The Ready condition
/// names any other.
fn scope_rules() -> Vec<Schema> {
    let of_pods: Vec<_> = scope::NAMES
        .into_iter()
        .filter(|name| *name != "VolumeAttributesClass")
        .collect();
    let unscoped = [
        "services",
        "services.loadbalancers",
        "services.nodeports",
        "configmaps",
        "secrets",
        "replicationcontrollers",
        "resourcequotas",
    ];
    let rule = |scopes: &[&str], names: &[&[&str]]| {
        let rule = format!(
            "!(has(self.scopes) && self.scopes.exists(s, s in {scopes:?}) \
             || has(self.scopeSelector) && has(self.scopeSelector.matchExpressions) \
             && self.scopeSelector.matchExpressions.exists(e, e.scopeName in {scopes:?})) \
             || !{:?}.exists(name, name in self.hard)",
            names.concat()
        );
        json_schema!({
            "rule": rule,
            "message": "unsupported scope applied to resource",
            "fieldPath": ".hard",
        })
    };
    vec![
        rule(
            &of_pods,
            &[&unscoped, &["persistentvolumeclaims", "requests.storage"]],
        ),
        rule(&["BestEffort"], &[&scope::CPU_AND_MEMORY]),
        rule(
            &["VolumeAttributesClass"],
            &[&unscoped, &["pods"], &scope::CPU_AND_MEMORY],
        ),
    ]
}

fn scopes(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "maxItems": 16,
        "items": {"type": "string", "enum": scope::NAMES},
        "x-kubernetes-validations": [{
            "rule": "!('Terminating' in self && 'NotTerminating' in self) && !('BestEffort' in \
                self && 'NotBestEffort' in self)",
            "message": "conflicting scopes",
        }],
    })
}

fn scope_selector(_: &mut SchemaGenerator) -> Schema {
    let subject =
        json_schema!({"type": "string", "enum": scope::NAMES, "description": "The scope to test."});
    let value = json_schema!({"type": "string", "maxLength": 253});
    let both = |scope: &str| {
        format!(
            "!(self.exists(e, e.scopeName == '{scope}') && self.exists(e, e.scopeName == \
             'Not{scope}'))"
        )
    };
    let mut terms = expressions("scopeName", subject, value);
    let rules = json_schema!({"x-kubernetes-validations": [
        {
            "rule": "self.all(e, e.operator == 'Exists' || e.scopeName in ['PriorityClass', \
                'VolumeAttributesClass'])",
            "message": "only PriorityClass and VolumeAttributesClass take an operator other than \
                Exists",
        },
        {
            "rule": format!("{} && {}", both("Terminating"), both("BestEffort")),
            "message": "conflicting scopes",
        },
    ]});
    terms
        .ensure_object()
        .extend(rules.as_object().cloned().unwrap_or_default());
    json_schema!({"type": "object", "properties": {"matchExpressions": terms}})
}

fn label_selector(_: &mut SchemaGenerator) -> Schema {
    let mut labels = schema::labels(64);
    let description = "Labels that must all be present with these values.";
    labels.insert("description".into(), description.into());
    let subject = json_schema!({
        "type": "string",
        "maxLength": 317,
        "pattern": schema::label_key_pattern(),
        "description": "The label to test.",
    });
    json_schema!({
        "type": "object",
        "x-kubernetes-map-type": "atomic",
        "properties": {
            "matchLabels": labels,
            "matchExpressions": expressions("key", subject, schema::label_value()),
        },
    })
}

fn expressions(subject_field: &str, subject: Schema, value: Schema) -> Schema {
    json_schema!({
        "description": "Expressions that must all hold.",
        "type": "array",
        "maxItems": 64,
        "items": {
            "type": "object",
            "required": [subject_field, "operator"],
            "properties": {
                subject_field: subject,
                "operator": {
                    "type": "string",
                    "enum": ["In", "NotIn", "Exists", "DoesNotExist"],
                    "description": "The test.",
                },
                "values": {
                    "type": "array",
                    // A namespace selector is copied into the webhooks' configuration.
                    "maxItems": 1000,
                    "items": value,
                    "description": "The values for In and NotIn.",
                },
            },
            "x-kubernetes-validations": [{
                "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) \
                    && size(self.values) > 0)",
                "message": "In and NotIn need values; Exists and DoesNotExist take none",
            }],
        },
    })
}
