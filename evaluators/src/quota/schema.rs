//! The pieces that several fields of the ClusterQuota's schema are made of.

use schemars::{Schema, SchemaGenerator, json_schema};

const QUANTITY: &str =
    r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$";
const NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const PREFIX: &str = "([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?";

pub(crate) fn label_key_pattern() -> String {
    format!("^{PREFIX}{NAME}$")
}

pub(crate) fn label_value_pattern() -> String {
    format!("^({NAME})?$")
}

/// At most so many labels.
pub(crate) fn labels(most: usize) -> Schema {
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

pub(crate) fn label_value() -> Schema {
    json_schema!({"type": "string", "maxLength": 63, "pattern": label_value_pattern()})
}

/// A quantity for each of some resources.
pub(crate) fn amounts(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 256,
        "additionalProperties": {
            "x-kubernetes-int-or-string": true,
            "pattern": QUANTITY,
            "maxLength": 64,
            "minimum": 0,
        },
    })
}
