//! Decodes JSON into a Kubernetes type, and says in an author's words what does not fit.

use std::fmt::Write;

use kquota_evaluators::FieldError;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

use super::variables;

pub(super) const UNKNOWN_FIELD: &str =
    "unknown field, which has no effect; check its spelling and indentation";

/// `root` is where `value` stands in its object. Fields that `T` does not have are given to
/// `unknown`.
pub(super) fn decode<T: DeserializeOwned>(
    value: &Value,
    root: &str,
    mut unknown: impl FnMut(FieldError),
) -> Result<T, FieldError> {
    let mut ignored = |path: serde_ignored::Path| {
        let mut field = root.to_owned();
        write_path(&path, &mut field);
        unknown(FieldError {
            field: field.trim_start_matches('.').into(),
            reason: UNKNOWN_FIELD.into(),
        });
    };
    tracked(value, &mut ignored).map_err(|error| FieldError {
        field: format!("{root}.{}", error.path()).trim_matches('.').into(),
        reason: explain::<T>(value, error.path(), error.inner()),
    })
}

/// `ignored` is `dyn` so that all kinds share one deserializer type. With a type for each closure,
/// the decoder of a pod would be compiled again for every kind that holds one.
fn tracked<T: DeserializeOwned>(
    value: &Value,
    mut ignored: &mut dyn FnMut(serde_ignored::Path),
) -> Result<T, serde_path_to_error::Error<serde_json::Error>> {
    serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut ignored))
}

fn explain<T: DeserializeOwned>(whole: &Value, path: &Path, error: &serde_json::Error) -> String {
    let pointer = pointer_to(path);
    match whole.pointer(&pointer) {
        Some(Value::String(text)) if let Some(cause) = variables::unfilled(text) => cause.into(),
        Some(Value::Bool(_) | Value::Number(_)) if takes_only_text::<T>(whole, &pointer) => {
            format!("{error}; put it in quotes")
        }
        _ => error
            .to_string()
            .replace("i32", "a whole number up to 2147483647")
            .replace("i64", "a whole number"),
    }
}

/// serde tells what a field expects only in words, so this tries it with a string and with a
/// number.
fn takes_only_text<T: DeserializeOwned>(whole: &Value, pointer: &str) -> bool {
    let takes = |trial: Value| {
        let mut whole = whole.clone();
        if let Some(field) = whole.pointer_mut(pointer) {
            *field = trial;
        }
        let error = tracked::<T>(&whole, &mut |_| {}).err();
        error.is_none_or(|error| pointer_to(error.path()) != pointer)
    };
    takes("some text".into()) && !takes(0.into())
}

/// The path as a JSON pointer.
fn pointer_to(path: &Path) -> String {
    let step = |segment: &Segment| match segment {
        Segment::Seq { index } => format!("/{index}"),
        named => format!(
            "/{}",
            named.to_string().replace('~', "~0").replace('/', "~1")
        ),
    };
    path.iter().map(step).collect()
}

fn write_path(path: &serde_ignored::Path, field: &mut String) {
    use serde_ignored::Path;
    match path {
        Path::Root => {}
        Path::Seq { parent, index } => {
            write_path(parent, field);
            let _ = write!(field, "[{index}]");
        }
        Path::Map { parent, key } => {
            write_path(parent, field);
            field.extend([".", key]);
        }
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => {
            write_path(parent, field);
        }
    }
}
