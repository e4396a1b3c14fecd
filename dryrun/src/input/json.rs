//! Documents in JSON, which serde_json reads faster than a YAML parser would.

use serde::de::DeserializeSeed;

use crate::yaml::Syntax;

/// Reads any number of values, one after another, each with its own `seed`.
pub(super) fn read<'a, S: DeserializeSeed<'a>>(
    text: &'a str,
    seed: impl Fn() -> S,
) -> Result<Vec<S::Value>, Syntax> {
    let syntax = |error: serde_json::Error| {
        let lines_before = text
            .split_inclusive('\n')
            .take(error.line().saturating_sub(1));
        // Its position counts from the start of this document, not of the file.
        let position = format!(" at line {} column {}", error.line(), error.column());
        let message = format!(
            "invalid JSON: {}",
            error.to_string().trim_end_matches(&position)
        );
        Syntax {
            offset: lines_before.map(str::len).sum(),
            message,
        }
    };
    let mut values = Vec::new();
    let mut json = serde_json::Deserializer::from_str(text);
    while json.end().is_err() {
        values.push(seed().deserialize(&mut json).map_err(syntax)?);
    }
    Ok(values)
}

/// Where each of the first so many keys and scalars starts, in text that has been read.
pub(super) fn scalar_offsets(text: &str, most: usize) -> Vec<usize> {
    let is_between = |byte: u8| byte.is_ascii_whitespace() || b"{}[],:".contains(&byte);
    let mut offsets = Vec::new();
    let mut bytes = text.bytes().enumerate();
    while offsets.len() < most
        && let Some((offset, first)) = bytes.find(|(_, byte)| !is_between(*byte))
    {
        offsets.push(offset);
        while let Some((_, byte)) = bytes.next() {
            match (first, byte) {
                (b'"', b'"') => break,
                (b'"', b'\\') => _ = bytes.next(),
                (b'"', _) => {}
                _ if is_between(byte) => break,
                _ => {}
            }
        }
    }
    offsets
}
