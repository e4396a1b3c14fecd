//! One term of a required node affinity, and what it says of a node's labels.

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm};
use smol_str::SmolStr;

use crate::Labels;
use crate::meta::labels::Test;

/// Each value of a list is tried against the whole term, so a longer list is taken to pin nothing.
const MOST_TRIED: usize = 64;

/// Requirements that must all hold. The empty term holds for every node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Term(Vec<(SmolStr, Operator)>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Operator {
    OfSet(Test),
    Above(i64),
    Below(i64),
}

static ANY: Term = Term(Vec::new());

impl Term {
    pub(super) fn any() -> &'static Self {
        &ANY
    }

    /// When in doubt, charge: a requirement that cannot be read is left out, and so rules out no
    /// node.
    pub(super) fn of(term: &NodeSelectorTerm) -> Self {
        let read = |requirement: &NodeSelectorRequirement| {
            Some((requirement.key.as_str().into(), Operator::of(requirement)?))
        };
        let expressions = term.match_expressions.iter().flatten();
        Self(expressions.filter_map(read).collect())
    }

    /// Whether a node with this value of `key` can match.
    pub(crate) fn allows(&self, key: &str, value: Option<&str>) -> bool {
        self.on(key).all(|operator| operator.passes(value))
    }

    /// Whether only a node with this value of `key` can match.
    pub(crate) fn demands(&self, key: &str, value: &str) -> bool {
        // Only a list can tell: between `Gt 7` and `Lt 9` lie both `8` and `08`.
        let listed = self.on(key).find_map(|operator| match operator {
            Operator::OfSet(Test::In(values)) if values.len() <= MOST_TRIED => Some(values),
            _ => None,
        });
        let Some(listed) = listed else {
            return false;
        };
        let mut others = listed.iter().filter(|other| *other != value);
        !others.any(|other| self.allows(key, Some(other)))
    }

    /// Whether a node that has just these labels matches.
    pub(crate) fn matches(&self, node: &Labels) -> bool {
        let mut requirements = self.0.iter();
        requirements.all(|(key, operator)| operator.passes(node.get(key)))
    }

    fn on(&self, key: &str) -> impl Iterator<Item = &Operator> {
        let on_key = self.0.iter().filter(move |(own, _)| own == key);
        on_key.map(|(_, operator)| operator)
    }
}

impl Operator {
    fn of(requirement: &NodeSelectorRequirement) -> Option<Self> {
        let values = requirement.values.as_deref();
        match (requirement.operator.as_str(), values) {
            ("Gt", Some([bound])) => bound.parse().ok().map(Self::Above),
            ("Lt", Some([bound])) => bound.parse().ok().map(Self::Below),
            (operator, _) => Test::new(operator, values).ok().map(Self::OfSet),
        }
    }

    fn passes(&self, value: Option<&str>) -> bool {
        let number = || value?.parse::<i64>().ok();
        match self {
            Self::OfSet(test) => test.passes(value),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

/// The one node that a term's `matchFields` allow, if they name one. `NotIn` rules out no pool,
/// which may gain other nodes.
pub(super) fn named_node(term: &NodeSelectorTerm) -> Option<&str> {
    let mut fields = term.match_fields.iter().flatten();
    fields.find_map(|field| {
        match (
            field.key.as_str(),
            field.operator.as_str(),
            field.values.as_deref(),
        ) {
            ("metadata.name", "In", Some([name])) => Some(name.as_str()),
            _ => None,
        }
    })
}

/// The scheduler takes a term that says nothing to match no node.
pub(super) fn is_blank(term: &NodeSelectorTerm) -> bool {
    let mut requirements = term.match_expressions.iter().chain(&term.match_fields);
    requirements.all(Vec::is_empty)
}
