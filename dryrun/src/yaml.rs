//! The only module that knows the YAML libraries.
//!
//! serde_yaml gives the values, since its grammar is kubectl's. It is archived upstream, and may
//! have to be replaced. It tells nothing of where a scalar stands, or whether it was quoted, so
//! granit-parser is asked that when it matters.

use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle};
use serde::Serialize;
use serde::de::DeserializeSeed;
use serde_json::Value;

pub(crate) const MAX_DEPTH: usize = 100;
/// In one document, with keys and collections.
pub(crate) const MAX_VALUES: usize = 2_000_000;
/// libyaml's time grows with the square of the depth of brackets. With fewer than this many, it
/// cannot matter.
const HARMLESS_BRACKETS: usize = 2_000;

/// Text that does not parse.
pub(crate) struct Syntax {
    /// In bytes from the start of the document.
    pub offset: usize,
    pub message: String,
}

/// What YAML 1.1, which kubectl reads, makes of a bare word that YAML 1.2 leaves a string.
fn plain_scalar(word: &str) -> Option<Value> {
    match word {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => return Some(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => return Some(false.into()),
        _ if !word.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            return None;
        }
        _ if !word
            .bytes()
            .all(|byte| byte.is_ascii_digit() || b"+-._eE".contains(&byte)) =>
        {
            return None;
        }
        _ => {}
    }
    let digits = word.replace('_', "");
    let radix = if digits.trim_start_matches(['+', '-']).starts_with('0') {
        8
    } else {
        10
    };
    i64::from_str_radix(&digits, radix)
        .ok()
        .map(Value::from)
        .or_else(|| number(digits.parse().ok()?))
}

/// Whether this word, unless it is quoted, is a string to serde_yaml and something else to kubectl.
pub(crate) fn depends_on_version(word: &str) -> bool {
    plain_scalar(word).is_some() && word.parse::<serde_json::Number>().is_err()
}

/// The text with each such word spelled so that both read it alike, as `true` for `yes`. `None` if
/// it has none.
pub(crate) fn respelled(text: &str) -> Option<String> {
    let mut respelled = String::new();
    let mut copied = 0;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let Some((word, ScalarStyle::Plain)) = event.scalar() else {
            continue;
        };
        if !depends_on_version(word)
            || event
                .tag()
                .is_some_and(|tag| tag.is_yaml_core_schema_tag("str"))
        {
            continue;
        }
        let range = span.byte_range()?;
        respelled += text.get(copied..range.start)?;
        respelled += &plain_scalar(word)?.to_string();
        copied = range.end;
    }
    if copied == 0 {
        return None;
    }
    Some(respelled + text.get(copied..)?)
}

/// Where each of the first so many scalars starts, in the order in which [`read`] visits them. An
/// alias counts as all the scalars that it stands for.
///
/// Call it only for text that has been read, which bounds the aliases. It ends early at anything it
/// cannot parse.
pub(crate) fn scalar_offsets(text: &str, most: usize) -> Vec<usize> {
    let mut offsets = Vec::new();
    let mut anchored = HashMap::new();
    // For each open collection: its anchor, and its first scalar.
    let mut open = Vec::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let next = offsets.len();
        match event {
            Event::SequenceStart(..) | Event::MappingStart(..) => {
                open.push((event.anchor_id(), next));
            }
            Event::SequenceEnd | Event::MappingEnd => {
                if let Some((Some(anchor), first)) = open.pop() {
                    anchored.insert(anchor, first..next);
                }
            }
            Event::Scalar(..) => {
                offsets.push(span.start.byte_offset().unwrap_or(0));
                if let Some(anchor) = event.anchor_id() {
                    anchored.insert(anchor, next..next + 1);
                }
            }
            Event::Alias(anchor) => {
                offsets.extend_from_within(anchored.get(&anchor).cloned().unwrap_or_default());
            }
            _ => {}
        }
        if offsets.len() >= most {
            break;
        }
    }
    offsets
}

/// kubectl passes a bare number through a float, and writes it without a fraction if it has none.
pub(crate) fn number(float: f64) -> Option<Value> {
    let whole = float.to_string().parse::<i64>().ok().map(Value::from);
    whole.or_else(|| serde_json::Number::from_f64(float).map(Value::Number))
}

/// Reads each document of `text` with its own `seed`.
pub(crate) fn read<'a, S: DeserializeSeed<'a>>(
    text: &'a str,
    seed: impl Fn() -> S,
) -> Result<Vec<S::Value>, Syntax> {
    check_size(text)?;
    let syntax = |error: serde_yaml::Error| {
        let message = error.to_string().replace(
            "repetition limit exceeded",
            "aliases expand this document too far",
        );
        // The positions in the message count from the start of this document, not of the file.
        let message = message
            .split(" at line ")
            .next()
            .and_then(|text| text.split(" at position ").next());
        Syntax {
            offset: error.location().map_or(0, |location| location.index()),
            message: message.unwrap_or_default().into(),
        }
    };
    serde_yaml::Deserializer::from_str(text)
        .map(|document| seed().deserialize(document).map_err(syntax))
        .collect()
}

/// serde_yaml parses a whole document before it shows any of it. That takes it hours for a million
/// `[`, and gigabytes for ten million values. This parser keeps nothing, and stops at either limit.
/// Whatever else it objects to is left for serde_yaml, whose grammar is kubectl's.
fn check_size(text: &str) -> Result<(), Syntax> {
    let brackets = text.bytes().filter(|byte| matches!(byte, b'[' | b'{'));
    if text.len() < MAX_VALUES / 2 && brackets.count() < HARMLESS_BRACKETS {
        return Ok(());
    }
    let mut values = 0;
    for parsed in Parser::new_from_str(text) {
        match parsed {
            Ok((Event::Scalar(..) | Event::Alias(_), _)) => values += 1,
            Ok((Event::SequenceStart(..) | Event::MappingStart(..), _)) => values += 1,
            Ok(_) => {}
            Err(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) => {
                return Err(Syntax {
                    offset: error.marker().byte_offset().unwrap_or(0),
                    message: format!("nested more than {MAX_DEPTH} levels deep"),
                });
            }
            Err(_) => break,
        }
        if values > MAX_VALUES {
            let message = too_many_values();
            return Err(Syntax { offset: 0, message });
        }
    }
    Ok(())
}

pub(crate) fn too_many_values() -> String {
    format!("this document has more than {MAX_VALUES} keys and values; split it with ---")
}

/// One YAML document that kubectl reads back as `value`.
pub fn to_yaml(value: &impl Serialize) -> String {
    // serde_yaml writes YAML 1.2, and leaves bare a string such as `no` that YAML 1.1 takes for
    // something else.
    let quoted = |word: &str| {
        if depends_on_version(word) {
            format!("'{word}'")
        } else {
            word.to_owned()
        }
    };
    let line = |line: &str| {
        let (indent, rest) = line.split_at(line.len() - line.trim_start_matches([' ', '-']).len());
        match rest.split_once(": ") {
            Some((key, value)) => format!("{indent}{}: {}\n", quoted(key), quoted(value)),
            None => format!("{indent}{}\n", quoted(rest)),
        }
    };
    serde_yaml::to_string(value)
        .unwrap_or_default()
        .lines()
        .map(line)
        .collect()
}
