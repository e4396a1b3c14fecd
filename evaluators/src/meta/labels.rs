//! Labels, and the selectors that match them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde::{Deserialize, Deserializer};
use smol_str::SmolStr;

use crate::FieldError;

/// The label that the API server gives every namespace, with the namespace's name as its value.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// An object's labels, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Box<[(SmolStr, SmolStr)]>);

impl Labels {
    /// The value of one label.
    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self
            .0
            .binary_search_by(|(candidate, _)| candidate.as_str().cmp(key))
            .ok()?;
        self.0.get(index).map(|(_, value)| value.as_str())
    }

    /// Keys and values, in order of key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

impl<K: Into<SmolStr>, V: Into<SmolStr>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let sorted: BTreeMap<_, _> = pairs
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        Self(sorted.into_iter().collect())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let labels = Option::<BTreeMap<SmolStr, SmolStr>>::deserialize(deserializer)?;
        Ok(Self(labels.into_iter().flatten().collect()))
    }
}

/// One of the four operators, with its values. Label selectors and scope selectors share them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
}

impl Test {
    pub(crate) fn new(operator: &str, values: Option<&[String]>) -> Result<Self, FieldError> {
        match (operator, values.unwrap_or_default()) {
            ("In" | "NotIn", []) => Err(FieldError::new(
                "values",
                format!("{operator} needs at least one value"),
            )),
            ("In", values) => Ok(Self::In(values.to_vec())),
            ("NotIn", values) => Ok(Self::NotIn(values.to_vec())),
            ("Exists", []) => Ok(Self::Exists),
            ("DoesNotExist", []) => Ok(Self::DoesNotExist),
            ("Exists" | "DoesNotExist", _) => Err(FieldError::new(
                "values",
                format!("{operator} takes no values"),
            )),
            _ => Err(FieldError::new(
                "operator",
                format!("{operator:?} is not an operator; use In, NotIn, Exists or DoesNotExist"),
            )),
        }
    }

    /// Those of which the label must have one. It is empty if the test names none such.
    pub(crate) fn wanted_values(&self) -> &[String] {
        match self {
            Self::In(values) => values,
            Self::NotIn(_) | Self::Exists | Self::DoesNotExist => &[],
        }
    }

    pub(crate) fn passes(&self, value: Option<&str>) -> bool {
        let listed = |values: &[String]| {
            values
                .iter()
                .any(|candidate| Some(candidate.as_str()) == value)
        };
        match self {
            Self::In(values) => listed(values),
            Self::NotIn(values) => !listed(values),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
        }
    }
}

/// A checked label selector. The empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<(String, Test)>);

impl Selector {
    /// The error names the requirement at fault.
    pub fn new(selector: &LabelSelector) -> Result<Self, FieldError> {
        let pairs = selector.match_labels.iter().flatten();
        let mut terms: Vec<_> = pairs
            .map(|(key, value)| (key.clone(), Test::In(vec![value.clone()])))
            .collect();
        for (index, term) in selector.match_expressions.iter().flatten().enumerate() {
            let test = Test::new(&term.operator, term.values.as_deref());
            terms.push((
                term.key.clone(),
                test.map_err(|error| error.under(format!("matchExpressions[{index}]")))?,
            ));
        }
        Ok(Self(terms))
    }

    /// Whether the labels meet every requirement.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0
            .iter()
            .all(|(key, test)| test.passes(labels.get(key)))
    }

    /// Whether it has no requirement.
    pub fn matches_everything(&self) -> bool {
        self.0.is_empty()
    }

    /// The selector as `matchExpressions`.
    pub fn requirements(&self) -> impl Iterator<Item = LabelSelectorRequirement> {
        self.0.iter().map(|(key, test)| {
            let (operator, values) = match test {
                Test::In(values) => ("In", Some(values.clone())),
                Test::NotIn(values) => ("NotIn", Some(values.clone())),
                Test::Exists => ("Exists", None),
                Test::DoesNotExist => ("DoesNotExist", None),
            };
            LabelSelectorRequirement {
                key: key.clone(),
                operator: operator.into(),
                values,
            }
        })
    }

    /// The labels that it tests.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_str())
    }

    /// The requirements that only an object with that label meets.
    pub(crate) fn demands(&self) -> impl Iterator<Item = (&str, &Test)> {
        let all = self.0.iter().map(|(key, test)| (key.as_str(), test));
        all.filter(|(_, test)| !test.passes(None))
    }
}

/// Whether a letter may stand in a label's value, or in either part of its key.
pub fn is_label_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_.".contains(letter)
}
