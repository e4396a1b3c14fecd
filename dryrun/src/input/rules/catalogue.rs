//! All the rules of a run: the built-in ones, and then the user's.

use std::sync::{Arc, LazyLock};

use kquota_evaluators::GroupKind;
use serde_json::Value;

use super::rule::{Rule, Subject};
use crate::finding::{Finding, Place, Reason, Severity};
use crate::input::documents::{self, Language, Lines};
use crate::input::files::Files;
use crate::input::kinds;
use crate::input::source::Source;

const BUILT_IN: [(&str, &str); 7] = [
    (
        "harmless.yaml",
        include_str!("../../../rules/harmless.yaml"),
    ),
    (
        "operators.yaml",
        include_str!("../../../rules/operators.yaml"),
    ),
    (
        "autoscalers.yaml",
        include_str!("../../../rules/autoscalers.yaml"),
    ),
    ("quotas.yaml", include_str!("../../../rules/quotas.yaml")),
    ("secrets.yaml", include_str!("../../../rules/secrets.yaml")),
    (
        "renderers.yaml",
        include_str!("../../../rules/renderers.yaml"),
    ),
    (
        "sidecars.yaml",
        include_str!("../../../rules/sidecars.yaml"),
    ),
];

/// A test shows that nothing is wrong with them.
static DEFAULT: LazyLock<Rules> = LazyLock::new(|| {
    let reading = Reading {
        is_built_in: true,
        ..Reading::default()
    };
    Rules(reading.with_built_in_files().rules.into())
});

/// What operators make of custom resources, and what injectors add to pods. The default is the
/// built-in rules.
#[derive(Clone)]
pub struct Rules(Arc<[Rule]>);

impl Default for Rules {
    fn default() -> Self {
        DEFAULT.clone()
    }
}

impl Rules {
    /// The built-in rules, and then those of the sources. Of two for one thing, the later counts.
    pub fn read(sources: &[Source]) -> Result<Self, Vec<Finding>> {
        let files = Files::read(sources);
        let mut reading = Reading {
            rules: DEFAULT.0.to_vec(),
            errors: files.findings,
            is_built_in: false,
        };
        reading
            .errors
            .retain(|finding| finding.severity == Severity::Error);
        for file in &files.read {
            reading.add(&file.name, &file.text);
        }
        if !reading.errors.is_empty() {
            return Err(reading.errors);
        }
        Ok(Self(reading.rules.into()))
    }

    /// The rule for a custom kind.
    pub(crate) fn for_kind(&self, kind: &GroupKind) -> Option<&Rule> {
        if kinds::is_builtin_group(kind.group()) {
            return None;
        }
        self.0.iter().rfind(|rule| rule.is_for(kind))
    }

    /// The rules for a built-in object with this metadata. Of two with the same marks, the later
    /// counts.
    pub(crate) fn for_marks(&self, kind: &GroupKind, metadata: &Value) -> Vec<&Rule> {
        let mut rules = Vec::<&Rule>::new();
        for rule in self.0.iter() {
            if !rule.marks.is_empty() && rule.is_for(kind) && rule.is_marked_in(metadata) {
                rules.retain(|earlier| earlier.marks != rule.marks);
                rules.push(rule);
            }
        }
        rules
    }

    /// The custom kinds that rules name, each with the rule that counts for it.
    pub(crate) fn kinds(&self) -> Vec<(GroupKind, &Rule)> {
        let mut named = Vec::new();
        for rule in self.0.iter() {
            if let Subject::Kinds { group, kinds } = &rule.subject {
                named.extend(kinds.iter().map(|kind| GroupKind::new(group, kind)));
            }
        }
        let with_rule = |kind| Some((self.for_kind(&kind)?, kind));
        let ruled = named.into_iter().filter_map(with_rule);
        ruled.map(|(rule, kind)| (kind, rule)).collect()
    }

    /// The rule that counts for each sidecar, with its name.
    pub(super) fn sidecars(&self) -> Vec<(&str, &Rule)> {
        let mut sidecars = Vec::new();
        for rule in self.0.iter() {
            if let Subject::Sidecar(name) = &rule.subject {
                sidecars.retain(|(earlier, _)| earlier != name);
                sidecars.push((name.as_str(), rule));
            }
        }
        sidecars
    }
}

#[derive(Default)]
struct Reading {
    rules: Vec<Rule>,
    errors: Vec<Finding>,
    is_built_in: bool,
}

impl Reading {
    fn with_built_in_files(mut self) -> Self {
        for (name, text) in BUILT_IN {
            self.add(name, text);
        }
        self
    }

    fn add(&mut self, file: &str, text: &str) {
        let error = |line, message| {
            let place = Place::new(file.into(), line);
            Finding::new(Severity::Error, Reason::Input, Some(place), message)
        };
        let read_before = self.rules.len() + self.errors.len();
        for document in documents::split(text) {
            let (nodes, language) = match document.parse() {
                Ok(parsed) => parsed,
                Err(syntax) => {
                    let line = Lines::new(&document, Language::Yaml).line_at(syntax.offset);
                    self.errors.push(error(line, syntax.message));
                    continue;
                }
            };
            let lines = Lines::new(&document, language);
            for node in nodes.iter().filter(|node| !node.value.is_null()) {
                let start =
                    || Place::new(file.into(), lines.line_at(lines.offset_of(node.marks.at)));
                let place = (!self.is_built_in).then(start);
                match Rule::read(&node.value, place, &self.rules) {
                    Ok(rule) => self.rules.push(rule),
                    Err(wrong) => {
                        let offset = lines.offset_of(node.marks.find(&wrong.field));
                        self.errors
                            .push(error(lines.line_at(offset), wrong.to_string()));
                    }
                }
            }
        }
        if self.rules.len() + self.errors.len() == read_before {
            self.errors.push(error(1, "this file has no rule".into()));
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_built_in_rules_have_no_mistake() {
        let errors = super::Reading::default().with_built_in_files().errors;
        assert!(errors.is_empty(), "{errors:#?}");
    }
}
