//! The labels and annotations that ask for a sidecar, where no rule says what it is.

use std::sync::LazyLock;

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::input::documents;

/// A test shows that the file is read.
static PATTERNS: LazyLock<Patterns<WildMatch>> = LazyLock::new(|| {
    let written = read(include_str!("../../../rules/marks.yaml")).unwrap_or_default();
    let compile = |patterns: Vec<String>| patterns.iter().map(|it| WildMatch::new(it)).collect();
    Patterns {
        injecting: compile(written.injecting),
        harmless: compile(written.harmless),
        off: written.off,
    }
});

#[derive(Default, Deserialize)]
struct Patterns<P> {
    injecting: Vec<P>,
    harmless: Vec<P>,
    #[serde(rename = "offValues")]
    off: Vec<String>,
}

fn read(text: &str) -> Option<Patterns<String>> {
    let (nodes, _) = documents::split(text).next()?.parse().ok()?;
    Patterns::deserialize(&nodes.first()?.value).ok()
}

pub(super) fn asks_for_a_sidecar(key: &str, value: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let is_among = |patterns: &[WildMatch]| patterns.iter().any(|pattern| pattern.matches(&key));
    let is_off = || {
        PATTERNS
            .off
            .iter()
            .any(|off| off.eq_ignore_ascii_case(value))
    };
    is_among(&PATTERNS.injecting) && !is_among(&PATTERNS.harmless) && !is_off()
}
