//! The parts of the ClusterQuota's schema that cannot be derived: selectors and scopes.

use kquota_evaluators::{CPU_AND_MEMORY, SCOPE_NAMES};
use schemars::{Schema, SchemaGenerator, json_schema};

const NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const PREFIX: &str = "([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?";

pub(super) fn label_key_pattern() -> String {
    format!("^{PREFIX}{NAME}$")
}

pub(super) fn label_value_pattern() -> String {
    format!("^({NAME})?$")
}

/// At most so many labels.
pub(super) fn labels(most: usize) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": most,
        "additionalProperties": label_value(),
        "x-kubernetes-validations": [{
            "rule": format!("self.all(k, k.matches('{}'))", label_key_pattern()),
            "message": "every key must be a label name",
        }],
    })
}

pub(super) fn label_value() -> Schema {
    json_schema!({"type": "string", "maxLength": 63, "pattern": label_value_pattern()})
}

/// Refuses, as Kubernetes does, a standard name that a scope can never select. The Ready condition
/// names any other.
pub(super) fn scope_rules() -> Vec<Schema> {
    let of_pods: Vec<_> = SCOPE_NAMES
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
        rule(&["BestEffort"], &[&CPU_AND_MEMORY]),
        rule(
            &["VolumeAttributesClass"],
            &[&unscoped, &["pods"], &CPU_AND_MEMORY],
        ),
    ]
}

pub(super) fn scopes(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "maxItems": 16,
        "items": {"type": "string", "enum": SCOPE_NAMES},
        "x-kubernetes-validations": [{
            "rule": "!('Terminating' in self && 'NotTerminating' in self) && !('BestEffort' in \
                self && 'NotBestEffort' in self)",
            "message": "conflicting scopes",
        }],
    })
}

pub(super) fn scope_selector(_: &mut SchemaGenerator) -> Schema {
    let subject =
        json_schema!({"type": "string", "enum": SCOPE_NAMES, "description": "The scope to test."});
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

pub(super) fn label_selector(_: &mut SchemaGenerator) -> Schema {
    let mut labels = labels(64);
    let description = "Labels that must all be present with these values.";
    labels.insert("description".into(), description.into());
    let subject = json_schema!({
        "type": "string",
        "maxLength": 317,
        "pattern": label_key_pattern(),
        "description": "The label to test.",
    });
    json_schema!({
        "type": "object",
        "x-kubernetes-map-type": "atomic",
        "properties": {
            "matchLabels": labels,
            "matchExpressions": expressions("key", subject, label_value()),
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
