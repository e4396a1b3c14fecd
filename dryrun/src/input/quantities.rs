//! Goes over an object before it is decoded: checks every quantity where it stands, and settles what `null` means.

use std::fmt::Write;

use kquota_evaluators::{FieldError, Quantity, ResourceName};
use serde_json::Value;

use crate::finding::Severity;

/// The fields that hold a map of quantities, in the kinds that are decoded whole.
const LISTS: [&str; 10] = [
    "requests",
    "limits",
    "hard",
    "overhead",
    "podFixed",
    "min",
    "max",
    "default",
    "defaultRequest",
    "maxLimitRequestRatio",
];
/// The fields that hold the author's own keys, whatever those are called.
const TEXT_MAPS: [&str; 5] = ["labels", "annotations", "matchLabels", "nodeSelector", "parameters"];

pub fn check(value: &mut Value, path: &mut String, found: &mut Vec<(Severity, FieldError)>) {
    let length = path.len();
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate().filter(|(_, item)| item.is_object()) {
                let _ = write!(path, "[{index}]");
                check(item, path, found);
                path.truncate(length);
            }
            items.retain(|item| !item.is_null());
        }
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for (key, field) in fields.iter_mut().filter(|(_, field)| field.is_object() || field.is_array()) {
                path.extend([if length == 0 { "" } else { "." }, key]);
                match field {
                    Value::Object(map) if TEXT_MAPS.contains(&key.as_str()) => {
                        map.values_mut().filter(|text| text.is_null()).for_each(|text| *text = "".into());
                    }
                    Value::Object(list) if LISTS.contains(&key.as_str()) && !list.contains_key("podFixed") => {
                        for (name, amount) in list {
                            let problem = quantity(name, amount, key == "maxLimitRequestRatio");
                            found.extend(problem.map(|(severity, reason)| {
                                (severity, FieldError { field: format!("{path}.{name}"), reason })
                            }));
                        }
                    }
                    _ => check(field, path, found),
                }
                path.truncate(length);
            }
        }
        _ => {}
    }
}

/// Leaves a string that parses, so that one bad quantity is reported once.
fn quantity(name: &str, amount: &mut Value, is_ratio: bool) -> Option<(Severity, String)> {
    let text = match std::mem::replace(amount, "0".into()) {
        Value::String(text) => text,
        Value::Null => {
            return Some((Severity::Warning, "has no value, which counts as 0; set one or remove the line".into()));
        }
        other => other.to_string(),
    };
    let value = match text.parse::<Quantity>() {
        Ok(value) => value,
        Err(_) if text.contains("{{") => return Some((Severity::Error, super::documents::UNRENDERED.into())),
        Err(error) => return Some((Severity::Error, error.to_string())),
    };
    let in_bytes = !is_ratio
        && (name.ends_with("memory") || name.ends_with("storage") || ResourceName::from(name).is_huge_pages());
    let warning = match text.strip_suffix('m') {
        Some(number) if in_bytes && value.is_positive() && value < Quantity::from(1 << 20) => {
            Some(format!("{text:?} is in thousandths of a byte; you probably mean {number}Mi"))
        }
        _ if name.ends_with("cpu") && text.ends_with(['M', 'G', 'i']) => {
            Some(format!("{text:?} is not a sensible number of CPUs; use a form like 500m or 2"))
        }
        _ => None,
    };
    *amount = text.into();
    warning.map(|warning| (Severity::Warning, warning))
}
