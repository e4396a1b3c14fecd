//! Goes over an object before it is decoded: checks every quantity where it stands, and settles
//! what `null` means.

use std::fmt::Write;

use kquota_evaluators::{FieldError, Quantity, ResourceName};
use serde_json::Value;

use super::variables;
use crate::finding::Severity;

/// The fields that hold a map of quantities, in the kinds that are decoded whole.
const LISTS: [&str; 11] = [
    "requests",
    "limits",
    "hard",
    "floor",
    "overhead",
    "podFixed",
    "min",
    "max",
    "default",
    "defaultRequest",
    "maxLimitRequestRatio",
];
/// The fields that hold the author's own keys, whatever those are called.
const TEXT_MAPS: [&str; 5] = [
    "labels",
    "annotations",
    "matchLabels",
    "nodeSelector",
    "parameters",
];

/// Returns what is wrong with its quantities.
pub(super) fn check(object: &mut Value) -> Vec<(Severity, FieldError)> {
    let mut walk = Walk::default();
    walk.value(object);
    walk.problems
}

#[derive(Default)]
struct Walk {
    /// Of the value being visited.
    path: String,
    problems: Vec<(Severity, FieldError)>,
}

impl Walk {
    fn value(&mut self, value: &mut Value) {
        let length = self.path.len();
        match value {
            Value::Array(items) => {
                for (index, item) in items
                    .iter_mut()
                    .enumerate()
                    .filter(|(_, item)| item.is_object())
                {
                    let _ = write!(self.path, "[{index}]");
                    self.value(item);
                    self.path.truncate(length);
                }
                items.retain(|item| !item.is_null());
            }
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                for (key, field) in fields
                    .iter_mut()
                    .filter(|(_, field)| field.is_object() || field.is_array())
                {
                    self.path.extend([if length == 0 { "" } else { "." }, key]);
                    self.field(key, field);
                    self.path.truncate(length);
                }
            }
            _ => {}
        }
    }

    fn field(&mut self, key: &str, field: &mut Value) {
        // A member may have any name, such as `default`, and only then come its lists.
        let parent = self.path.strip_suffix(key).unwrap_or_default();
        if parent == "spec.shares." || parent == "spec.shares.members." {
            return self.value(field);
        }
        match field {
            Value::Object(map) if TEXT_MAPS.contains(&key) => {
                for text in map.values_mut().filter(|text| text.is_null()) {
                    *text = "".into();
                }
            }
            // A RuntimeClass's `overhead` holds its list one level down.
            Value::Object(list) if LISTS.contains(&key) && !list.contains_key("podFixed") => {
                for (name, amount) in list {
                    if let Some((severity, reason)) =
                        quantity(name, amount, key == "maxLimitRequestRatio")
                    {
                        self.problems.push((
                            severity,
                            FieldError {
                                field: format!("{}.{name}", self.path),
                                reason,
                            },
                        ));
                    }
                }
            }
            _ => self.value(field),
        }
    }
}

/// Leaves a string that parses, so that one bad quantity is reported once.
fn quantity(name: &str, amount: &mut Value, is_ratio: bool) -> Option<(Severity, String)> {
    let text = match std::mem::replace(amount, "0".into()) {
        Value::String(text) => text,
        Value::Null => {
            return Some((
                Severity::Warning,
                "has no value, which counts as 0; set one or remove the line".into(),
            ));
        }
        other => other.to_string(),
    };
    let value = match text.parse::<Quantity>() {
        Ok(value) => value,
        Err(_) if let Some(cause) = variables::unfilled(&text) => {
            return Some((Severity::Error, cause.into()));
        }
        Err(error) => return Some((Severity::Error, error.to_string())),
    };
    let in_bytes = !is_ratio
        && (name.ends_with("memory")
            || name.ends_with("storage")
            || ResourceName::from(name).is_huge_pages());
    let warning = match text.strip_suffix('m') {
        Some(number) if in_bytes && value.is_positive() && value < Quantity::from(1 << 20) => Some(
            format!("{text:?} is in thousandths of a byte; you probably mean {number}Mi"),
        ),
        _ if name.ends_with("cpu") && text.ends_with(['M', 'G', 'i']) => Some(format!(
            "{text:?} is not a sensible number of CPUs; use a form like 500m or 2"
        )),
        _ => None,
    };
    *amount = text.into();
    warning.map(|warning| (Severity::Warning, warning))
}
