//! Which requests for one kind can raise a charge, beside a create and the updates that the kind's
//! evaluator names.

use std::collections::BTreeSet;

use kquota_evaluators::{GroupResource, Limit, Quota};

/// The most fields that are told apart for one kind. The API server compares each on every update.
const MOST_FIELDS: usize = 64;
/// The most label keys that are told apart for one kind. The API server looks at each on every
/// update.
const MOST_LABELS: usize = 64;

/// The labels of a kind's objects that quotas select by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchedLabels {
    /// The labels with these keys, of which there may be none.
    Labels(BTreeSet<String>),
    /// Too many to tell apart.
    AnyLabel,
}

impl WatchedLabels {
    /// No quota selects by label.
    pub const NO_LABEL: Self = Self::Labels(BTreeSet::new());

    /// What this quota needs to see.
    pub fn of(quota: &Quota) -> Self {
        let requirements = quota.object_selector().requirements();
        Self::of_keys(requirements.map(|requirement| requirement.key).collect())
    }

    fn of_keys(keys: BTreeSet<String>) -> Self {
        if keys.len() > MOST_LABELS {
            return Self::AnyLabel;
        }
        Self::Labels(keys)
    }

    /// Whether all that `other` needs to see is seen with this.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::AnyLabel, _) => true,
            (Self::Labels(_), Self::AnyLabel) => false,
            (Self::Labels(own), Self::Labels(others)) => own.is_superset(others),
        }
    }

    /// The labels that either of the two watches.
    #[must_use]
    pub fn with(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Labels(own), Self::Labels(others)) => Self::of_keys(own | others),
            _ => Self::AnyLabel,
        }
    }
}

/// What the webhook must see of one kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interest {
    /// The labels whose changes it must see.
    pub labels: WatchedLabels,
    /// `None` unless a Meter reads fields of the kind.
    pub fields: Option<WatchedFields>,
}

/// The fields of a kind's objects that Meters read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchedFields {
    /// The API version in which objects must be sent.
    pub version: String,
    /// Each field as the names that lead to it.
    pub paths: BTreeSet<Vec<String>>,
}

impl Interest {
    /// No label and no field matters.
    pub const NONE: Self = Self {
        labels: WatchedLabels::NO_LABEL,
        fields: None,
    };

    /// What this quota needs to see of a kind.
    pub fn of(quota: &Quota, resource: &GroupResource) -> Self {
        let terms: Vec<_> = quota
            .limits_on(resource)
            .flat_map(Limit::field_terms)
            .collect();
        let paths = terms.iter().flat_map(|term| term.watched_paths());
        let paths = paths.map(|path| path.leading_names().map(Into::into).collect());
        let paths = paths.collect();
        Self {
            labels: WatchedLabels::of(quota),
            fields: terms
                .first()
                .map(|term| WatchedFields::new(term.version(), paths)),
        }
    }

    /// Whether all that `other` needs to see is seen with this.
    pub fn covers(&self, other: &Self) -> bool {
        let covers_fields = match (&self.fields, &other.fields) {
            (_, None) => true,
            (None, Some(_)) => false,
            (Some(own), Some(other)) => own.covers(other),
        };
        covers_fields && self.labels.covers(&other.labels)
    }

    /// What either of the two needs to see. They must agree on the version.
    #[must_use]
    pub fn with(&self, other: &Self) -> Self {
        let fields = match (&self.fields, &other.fields) {
            (Some(own), Some(other)) => {
                Some(WatchedFields::new(&own.version, &own.paths | &other.paths))
            }
            (own, other) => own.as_ref().or(other.as_ref()).cloned(),
        };
        Self {
            labels: self.labels.with(&other.labels),
            fields,
        }
    }

    /// An interest in the same changes and perhaps more, whose labels and fields take about `bytes` each.
    #[must_use]
    pub fn cut_to(&self, bytes: usize) -> Self {
        let mut cut = self.clone();
        if let WatchedLabels::Labels(keys) = &self.labels
            && keys.iter().map(String::len).sum::<usize>() > bytes
        {
            cut.labels = WatchedLabels::AnyLabel;
        }
        if let Some(fields) = &mut cut.fields
            && fields
                .paths
                .iter()
                .flatten()
                .map(String::len)
                .sum::<usize>()
                > bytes
        {
            fields.paths = outermost(&fields.paths);
        }
        cut
    }
}

impl From<WatchedLabels> for Interest {
    fn from(labels: WatchedLabels) -> Self {
        Self {
            labels,
            fields: None,
        }
    }
}

impl WatchedFields {
    fn new(version: &str, mut paths: BTreeSet<Vec<String>>) -> Self {
        if paths.len() > MOST_FIELDS {
            paths = outermost(&paths);
        }
        Self {
            version: version.into(),
            paths,
        }
    }

    /// Whether any of them is in `metadata`, which a write to the status can change too.
    pub fn reach_metadata(&self) -> bool {
        let mut paths = self.paths.iter();
        paths.any(|path| path.first().is_none_or(|name| name == "metadata"))
    }

    fn covers(&self, other: &Self) -> bool {
        let is_seen = |path: &Vec<String>| self.paths.iter().any(|own| path.starts_with(own));
        self.version == other.version && other.paths.iter().all(is_seen)
    }
}

/// The fields that hold these, such as `spec`. Neither the status nor the resource version is in them,
/// so a kubelet's writes still do not depend on kquota.
fn outermost(paths: &BTreeSet<Vec<String>>) -> BTreeSet<Vec<String>> {
    let cut = |path: &Vec<String>| {
        let is_in_metadata = path.first().is_some_and(|name| name == "metadata");
        let depth = if is_in_metadata { 2 } else { 1 };
        path.iter().take(depth).cloned().collect()
    };
    paths.iter().map(cut).collect()
}
