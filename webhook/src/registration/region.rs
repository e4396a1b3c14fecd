//! Sets of namespaces, described by their labels.
//!
//! A webhook has one label selector, which can only say "and". The namespaces of several quotas
//! therefore take several selectors, and those must not overlap: a request that is sent twice is
//! given room twice.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use kquota_evaluators::{Labels, NAMESPACE_NAME_LABEL};
use smol_str::SmolStr;

/// Subtracting one set from another can give several. Past this many sets the work is given up.
const MOST_SETS: usize = 256;

/// The value of one label; `None` for a namespace that lacks it.
type Value = Option<SmolStr>;

/// The values that one label may have.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Values {
    Only(BTreeSet<Value>),
    AllBut(BTreeSet<Value>),
}

static ANY: Values = Values::AllBut(BTreeSet::new());

impl Values {
    fn of(requirement: &LabelSelectorRequirement) -> Self {
        let listed = requirement
            .values
            .iter()
            .flatten()
            .map(|value| Some(value.into()))
            .collect();
        match requirement.operator.as_str() {
            "In" => Self::Only(listed),
            "NotIn" => Self::AllBut(listed),
            "Exists" => Self::AllBut([None].into()),
            _ => Self::Only([None].into()),
        }
    }

    fn contains(&self, value: &Value) -> bool {
        match self {
            Self::Only(values) => values.contains(value),
            Self::AllBut(values) => !values.contains(value),
        }
    }

    fn and(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Only(a), Self::Only(b)) => Self::Only(a & b),
            (Self::Only(a), Self::AllBut(b)) | (Self::AllBut(b), Self::Only(a)) => {
                Self::Only(a - b)
            }
            (Self::AllBut(a), Self::AllBut(b)) => Self::AllBut(a | b),
        }
    }

    fn without(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Only(a), Self::Only(b)) | (Self::AllBut(b), Self::AllBut(a)) => {
                Self::Only(a - b)
            }
            (Self::Only(a), Self::AllBut(b)) => Self::Only(a & b),
            (Self::AllBut(a), Self::Only(b)) => Self::AllBut(a | b),
        }
    }

    fn add(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::Only(a), Self::Only(b)) => a.extend(b),
            (Self::Only(a), Self::AllBut(b)) => *self = Self::AllBut(&b - a),
            (Self::AllBut(a), Self::Only(b)) => a.retain(|value| !b.contains(value)),
            (Self::AllBut(a), Self::AllBut(b)) => a.retain(|value| b.contains(value)),
        }
    }

    fn is_empty(&self) -> bool {
        matches!(self, Self::Only(values) if values.is_empty())
    }

    /// About how many bytes a selector takes to list them.
    fn size(&self) -> usize {
        let (Self::Only(values) | Self::AllBut(values)) = self;
        let listed = values.iter().flatten();
        listed.map(|value| value.len() + r#""","#.len()).sum()
    }

    /// A selector cannot say "absent, or one of these", so that is two parts.
    fn expressible_parts(self) -> Vec<Self> {
        match self {
            Self::Only(mut values) if values.len() > 1 && values.contains(&None) => {
                values.remove(&None);
                vec![Self::Only([None].into()), Self::Only(values)]
            }
            values if values.is_empty() => Vec::new(),
            values => vec![values],
        }
    }

    fn requirements(&self, key: &str) -> Vec<LabelSelectorRequirement> {
        let (values, if_absent, if_listed) = match self {
            Self::Only(values) => (values, "DoesNotExist", "In"),
            Self::AllBut(values) => (values, "Exists", "NotIn"),
        };
        let mut requirements = Vec::new();
        if values.contains(&None) {
            requirements.push(LabelSelectorRequirement {
                key: key.into(),
                operator: if_absent.into(),
                values: None,
            });
        }
        let listed: Vec<_> = values.iter().flatten().map(ToString::to_string).collect();
        if !listed.is_empty() {
            requirements.push(LabelSelectorRequirement {
                key: key.into(),
                operator: if_listed.into(),
                values: Some(listed),
            });
        }
        requirements
    }
}

/// The namespaces that one selector matches. The default is all of them, and none is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NamespaceSet(BTreeMap<SmolStr, Values>);

impl NamespaceSet {
    /// `None` if the requirements contradict each other.
    pub(super) fn of(
        requirements: impl IntoIterator<Item = LabelSelectorRequirement>,
    ) -> Option<Self> {
        Self::default().and(requirements)
    }

    /// The namespaces of this set that also meet the requirements, if there can be any.
    pub(super) fn and(
        mut self,
        requirements: impl IntoIterator<Item = LabelSelectorRequirement>,
    ) -> Option<Self> {
        for requirement in requirements {
            let values = Values::of(&requirement);
            // No namespace has such a label, and the API server would refuse the whole
            // configuration for its key.
            if !is_label_key(&requirement.key) {
                if values.contains(&None) {
                    continue;
                }
                return None;
            }
            let values = self.values(&requirement.key).and(&values);
            if values.is_empty() {
                return None;
            }
            self = self.with(&requirement.key, values);
        }
        Some(self)
    }

    pub(super) fn requirements(&self) -> impl Iterator<Item = LabelSelectorRequirement> {
        self.0
            .iter()
            .flat_map(|(key, values)| values.requirements(key))
    }

    pub(super) fn matches(&self, labels: &Labels) -> bool {
        self.0
            .iter()
            .all(|(key, values)| values.contains(&labels.get(key).map(Into::into)))
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        other
            .0
            .iter()
            .all(|(key, values)| !self.values(key).and(values).is_empty())
    }

    /// A set that contains this one, and tests one label at most.
    pub(super) fn on_one_label(&self) -> Self {
        let narrowest = self
            .0
            .iter()
            .find(|(_, values)| matches!(values, Values::Only(_)));
        let other_than_name = self.0.iter().find(|(key, _)| *key != NAMESPACE_NAME_LABEL);
        let kept = narrowest
            .or(other_than_name)
            .map(|(key, values)| (key.clone(), values.clone()));
        Self(kept.into_iter().collect())
    }

    /// About how many bytes it takes as a selector.
    pub(super) fn size(&self) -> usize {
        let tests = self.0.iter();
        tests.map(|(key, values)| key.len() + values.size()).sum()
    }

    /// A set that contains this one, and lists at most `bytes` of values. In place of the longest
    /// lists it asks only that the label exists, or nothing.
    pub(super) fn cut_to(&self, mut bytes: usize) -> Self {
        let mut tests: Vec<_> = self.0.iter().collect();
        tests.sort_by_cached_key(|(_, values)| values.size());
        let mut set = Self::default();
        for (key, values) in tests {
            if let Some(left) = bytes.checked_sub(values.size()) {
                bytes = left;
                set = set.with(key, values.clone());
            } else if !values.contains(&None) && key != NAMESPACE_NAME_LABEL {
                set = set.with(key, Values::AllBut([None].into()));
            }
        }
        set
    }

    /// Whether `others` together match all that this does. It is false if that takes too much work
    /// to tell.
    pub(super) fn is_within<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> bool {
        self.without_all(others).is_some_and(|rest| rest.is_empty())
    }

    fn values(&self, key: &str) -> &Values {
        self.0.get(key).unwrap_or(&ANY)
    }

    fn with(mut self, key: &str, values: Values) -> Self {
        if values == ANY {
            self.0.remove(key);
        } else {
            self.0.insert(key.into(), values);
        }
        self
    }

    /// This set less `other`, as sets that do not overlap. Each of them passes `other`'s tests up
    /// to one label, and fails that label's test.
    fn without(&self, other: &Self) -> Vec<Self> {
        if !self.overlaps(other) {
            return vec![self.clone()];
        }
        let mut rest = Vec::new();
        let mut passing = self.clone();
        for (key, values) in &other.0 {
            for failing in passing.values(key).without(values).expressible_parts() {
                rest.push(passing.clone().with(key, failing));
            }
            let both = passing.values(key).and(values);
            passing = passing.with(key, both);
        }
        rest
    }

    fn without_all<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> Option<Vec<Self>> {
        let mut rest = vec![self.clone()];
        for other in others {
            rest = rest.iter().flat_map(|set| set.without(other)).collect();
            if rest.len() > MOST_SETS {
                return None;
            }
        }
        Some(rest)
    }
}

/// The CRD checks all of a key but the parts of its prefix, as in `example..com/team`.
fn is_label_key(key: &str) -> bool {
    let Some((prefix, _)) = key.split_once('/') else {
        return true;
    };
    prefix
        .split('.')
        .all(|part| !part.is_empty() && !part.starts_with('-') && !part.ends_with('-'))
}

/// Sets that do not overlap, and match what any of `included` does and none of `excluded`. `None`
/// if that takes too many.
pub(super) fn disjoint(
    included: Vec<NamespaceSet>,
    excluded: &[NamespaceSet],
) -> Option<Vec<NamespaceSet>> {
    let mut included = merged(included);
    // Subtracting a set that tests one label adds no set, so those go first.
    included.sort_by_key(|set| set.0.len());
    let mut region = Vec::new();
    for set in included {
        let new = set.without_all(excluded.iter().chain(&region))?;
        region.extend(new);
        if region.len() > MOST_SETS {
            return None;
        }
    }
    Some(merged(region))
}

/// Joins sets that differ in one label: `team=a` and `team=b` become `team In (a, b)`.
fn merged(mut sets: Vec<NamespaceSet>) -> Vec<NamespaceSet> {
    loop {
        let before = sets.len();
        let keys: BTreeSet<_> = sets.iter().flat_map(|set| set.0.keys().cloned()).collect();
        if keys.len() > MOST_SETS {
            return sets;
        }
        for key in keys {
            sets = merged_on(&key, sets);
        }
        if sets.len() >= before {
            return sets;
        }
    }
}

fn merged_on(key: &str, sets: Vec<NamespaceSet>) -> Vec<NamespaceSet> {
    let mut by_other_labels = BTreeMap::<NamespaceSet, Values>::new();
    for mut set in sets {
        let values = set.0.remove(key).unwrap_or(ANY.clone());
        by_other_labels
            .entry(set)
            .or_insert(Values::Only(BTreeSet::new()))
            .add(values);
    }
    let mut merged = Vec::new();
    for (others, values) in by_other_labels {
        merged.extend(
            values
                .expressible_parts()
                .into_iter()
                .map(|part| others.clone().with(key, part)),
        );
    }
    merged
}
