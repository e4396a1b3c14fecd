//! One rule: what it is for, and what it gives.

use std::sync::Arc;

use kquota_evaluators::{FieldError, GroupKind};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::expression::{Allowance, Scope};
use super::form::Form;
use super::spelling;
use crate::finding::Place;
use crate::input::{kinds, signs, typed};

/// What expressions can name of an object or a pod.
const FIELDS: [&str; 6] = [
    "apiVersion",
    "kind",
    "metadata",
    "namespace",
    "spec",
    "status",
];

#[derive(Clone)]
pub(crate) struct Rule {
    pub(super) subject: Subject,
    /// `None` for a built-in one.
    pub place: Option<Place>,
    pub is_namespaced: bool,
    /// The labels and annotations that ask for a sidecar, or that a built-in object must have.
    pub(super) marks: Vec<String>,
    /// The paths of the fields in `spec` that it accounts for. `None` stands for all.
    understands: Option<Vec<String>>,
    values: Value,
    /// `None` for kinds that make nothing.
    then: Option<Arc<Form>>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Subject {
    /// Without `kinds`, all of the group's.
    Kinds {
        group: String,
        kinds: Vec<String>,
    },
    Sidecar(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule, with `group` or `sidecar`")]
struct Written {
    group: Option<String>,
    #[serde(default)]
    kinds: Vec<String>,
    #[serde(default)]
    scope: KindScope,
    sidecar: Option<String>,
    #[serde(default)]
    marks: Vec<String>,
    understands: Option<Vec<String>>,
    #[serde(default)]
    values: Value,
    #[serde(default)]
    then: Value,
}

#[derive(Default, PartialEq, Deserialize)]
enum KindScope {
    #[default]
    Namespaced,
    Cluster,
}

impl Rule {
    /// One that has only `values` is the last of the `earlier` rules for its subject, with those.
    pub(super) fn read(
        rule: &Value,
        place: Option<Place>,
        earlier: &[Self],
    ) -> Result<Self, FieldError> {
        let written: Written = typed::decode(rule, "", drop)?;
        let subject = Subject::of(written.group, written.kinds, written.sidecar)?;
        if written.then.is_null() && !written.values.is_null() {
            let Some(base) = earlier.iter().rfind(|rule| rule.subject.includes(&subject)) else {
                return Err(FieldError::new(
                    "values",
                    "no earlier rule is for the same thing; add `then`",
                ));
            };
            return Ok(Self {
                subject,
                place,
                values: written.values,
                is_namespaced: base.is_namespaced && written.scope == KindScope::Namespaced,
                ..base.clone()
            });
        }
        if let Subject::Kinds { group, .. } = &subject
            && kinds::is_builtin_group(group)
            && written.marks.is_empty()
        {
            let reason = "this group is built in, so a rule for it needs `marks`";
            return Err(FieldError::new("group", reason));
        }
        // A test reads the built-in rules as a user's, so that no run pays for checking them.
        match &subject {
            _ if place.is_none() => {}
            Subject::Kinds { .. } => spelling::check_rule_for_kind(&written.then)?,
            Subject::Sidecar(_) => spelling::check_rule_for_sidecar(&written.then)?,
        }
        let then = match &written.then {
            Value::Null => None,
            then => Some(Form::compile(then, "then", &[&FIELDS[..], &["values"]].concat())?.into()),
        };
        Ok(Self {
            subject,
            place,
            is_namespaced: written.scope == KindScope::Namespaced,
            marks: written.marks,
            understands: written.understands,
            values: written.values,
            then,
        })
    }

    pub(super) fn is_for(&self, kind: &GroupKind) -> bool {
        let Subject::Kinds { group, kinds } = &self.subject else {
            return false;
        };
        group == kind.group() && (kinds.is_empty() || kinds.iter().any(|own| own == kind.kind()))
    }

    /// Whether its kinds make anything, so that more than their metadata matters.
    pub(crate) fn has_effect(&self) -> bool {
        self.then.is_some()
    }

    /// Whether an object with this metadata has one of its marks.
    pub(super) fn is_marked_in(&self, metadata: &Value) -> bool {
        let has =
            |key| !metadata["labels"][key].is_null() || !metadata["annotations"][key].is_null();
        self.marks.iter().any(has)
    }

    /// The path of a field that may hold pods or storage, and that it does not account for.
    pub(crate) fn overlooked_field(&self, spec: &Value) -> Option<String> {
        let understood: Vec<_> = self
            .understands
            .as_ref()?
            .iter()
            .map(String::as_str)
            .collect();
        signs::first_field(spec, &understood)
    }

    /// Whether its kinds bear on other objects, and so on a release that has none of them.
    pub(crate) fn affects_others(&self) -> bool {
        self.gives("scales") || self.gives("resizes") || self.gives("quota")
    }

    /// Whether it may give a quota. One for a built-in kind, which has `marks`, is taken to.
    pub(crate) fn sets_limits(&self) -> bool {
        self.gives("quota") || self.gives("quotas") || !self.marks.is_empty()
    }

    /// Whether pods may be running for its kinds.
    pub(crate) fn makes_pods(&self) -> bool {
        self.gives("workloads")
    }

    fn gives(&self, field: &str) -> bool {
        self.then.as_ref().is_some_and(|then| then.has_field(field))
    }

    /// What it gives where expressions can name the fields of `object`.
    pub(crate) fn apply<T: DeserializeOwned + Default>(&self, object: &Value) -> Result<T, String> {
        let Some(then) = &self.then else {
            return Ok(T::default());
        };
        let mut scope = Scope::default();
        for name in FIELDS {
            scope.set(name, &object[name]);
        }
        scope.set("values", &self.values);
        match then.evaluate(&scope, &mut Allowance::default())? {
            Value::Null => Ok(T::default()),
            outcome => typed::decode(&outcome, "", drop).map_err(|error| error.to_string()),
        }
    }
}

impl Subject {
    fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Kinds { group, kinds },
                Self::Kinds {
                    group: same,
                    kinds: fewer,
                },
            ) if !fewer.is_empty() => {
                group == same && fewer.iter().all(|kind| kinds.contains(kind))
            }
            _ => self == other,
        }
    }

    fn of(
        group: Option<String>,
        kinds: Vec<String>,
        sidecar: Option<String>,
    ) -> Result<Self, FieldError> {
        match (group, sidecar) {
            (None, Some(sidecar)) => Ok(Self::Sidecar(sidecar)),
            (Some(group), None) if group.contains('/') => Err(FieldError::new(
                "group",
                "leave out the version, which plays no part",
            )),
            (Some(group), None) => Ok(Self::Kinds { group, kinds }),
            _ => Err(FieldError::new(
                "group",
                "a rule has either `group` or `sidecar`",
            )),
        }
    }
}
