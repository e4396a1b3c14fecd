//! Placeholders that another tool fills in: Helm's `{{ }}`, and Flux's `${NAME}`.

use kquota_evaluators::FieldError;
use serde_json::Value;

pub(super) const UNRENDERED: &str =
    "an unrendered {{ }} template; render it first, as in: helm template . | kquota check -";
const UNSUBSTITUTED: &str = "a ${ } variable that is not filled in; substitute it first, as in: \
    flux envsubst < FILE | kquota check -";

/// No value in these fields is charged, and some are for a shell to substitute.
const LEFT_ALONE: [&str; 12] = [
    "annotations",
    "args",
    "command",
    "data",
    "env",
    "image",
    "labels",
    "matchLabels",
    "nodeSelector",
    "selector",
    "status",
    "values",
];

/// What to say of a value that is wrong, if that is because it holds a placeholder.
pub(super) fn unfilled(text: &str) -> Option<&'static str> {
    if text.contains("{{") {
        return Some(UNRENDERED);
    }
    text.contains("${").then_some(UNSUBSTITUTED)
}

/// Replaces each `${NAME:=default}` with its default, as Flux does for a variable that is not set.
/// Returns a warning for each field that it changes.
pub(super) fn take_defaults(object: &mut Value) -> Vec<FieldError> {
    let mut taken = Vec::new();
    fill(object, "", &mut taken);
    taken
}

fn fill(value: &mut Value, path: &str, taken: &mut Vec<FieldError>) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                fill(item, &format!("{path}[{index}]"), taken);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                if !LEFT_ALONE.contains(&key.as_str()) {
                    fill(field, &format!("{path}.{key}"), taken);
                }
            }
        }
        Value::String(text) => {
            let filled = with_defaults(text);
            if filled == *text {
                return;
            }
            let reason = format!(
                "{text} is taken at its default of {filled}; to use the cluster's value, run flux \
                 envsubst first"
            );
            taken.push(FieldError::new(path.trim_start_matches('.'), reason));
            // Flux substitutes in the text of the YAML, so a number or a flag gets its type.
            let is_name = path.ends_with(".name") || path.ends_with(".namespace");
            *value = match filled.parse() {
                Ok(scalar @ (Value::Number(_) | Value::Bool(_))) if !is_name => scalar,
                _ => filled.into(),
            };
        }
        _ => {}
    }
}

fn with_defaults(text: &str) -> String {
    let mut parts = text.split("${");
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_escaped = filled.ends_with('$');
        let variable = part.split_once('}');
        match variable.and_then(|(inside, rest)| Some((default_of(inside)?, rest))) {
            Some((default, rest)) if !is_escaped => filled.extend([default, rest]),
            _ => filled.extend(["${", part]),
        }
    }
    filled
}

fn default_of(variable: &str) -> Option<&str> {
    let operation = variable.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || it == '_');
    let mut operators = [":=", ":-", "="].iter();
    let default = operators.find_map(|operator| operation.strip_prefix(operator))?;
    Some(default.trim_matches(['"', '\'']))
}
