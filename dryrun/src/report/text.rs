//! Keeps the user's text from being obeyed by a terminal.

use std::fmt::Write;

use serde::Serialize;

fn is_unsafe(character: char) -> bool {
    // The ranges reorder or break the text around them; the last two are not allowed in XML.
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` with every control character written as an escape, so that a terminal shows it and does
/// not obey it.
pub fn printable(text: &str) -> String {
    escaped(text, |_| true)
}

fn escaped(text: &str, also: impl Fn(char) -> bool) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) && also(character) {
            let _ = write!(safe, "\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    safe
}

/// serde_json escapes only what JSON requires, which leaves DEL and the C1 controls.
pub(super) fn json(report: &impl Serialize) -> String {
    escaped(
        &serde_json::to_string_pretty(report).unwrap_or_default(),
        |character| character != '\n',
    ) + "\n"
}
