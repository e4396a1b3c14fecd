//! The terms that are read of objects, and what is kept of an object once they have been.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::document::Node;
use super::field_term::{FieldTerm, Reading};
use crate::GroupResource;

/// The `fields` of some Meters. A term that two of them have is here once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldTerms(Arc<[Arc<FieldTerm>]>);

/// What each of some terms has read of one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Readings(Arc<[(Arc<FieldTerm>, Reading)]>);

impl FieldTerms {
    /// The terms, in an order that does not depend on their Meters.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<FieldTerm>> {
        self.0.iter()
    }

    /// Whether there is nothing to read.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a term that reads the same is among them.
    pub fn contains(&self, term: &Arc<FieldTerm>) -> bool {
        self.0.contains(term)
    }

    /// The terms for which `keep` is true.
    #[must_use]
    pub fn only(&self, keep: impl Fn(&Arc<FieldTerm>) -> bool) -> Self {
        if self.iter().all(&keep) {
            return self.clone();
        }
        Self(self.iter().filter(|term| keep(term)).cloned().collect())
    }

    /// The terms that read objects of this kind at this API version.
    #[must_use]
    pub fn of_kind(&self, resource: &GroupResource, version: &str) -> Self {
        self.only(|term| term.resource() == resource && term.version() == version)
    }

    /// Reads an object with each of the terms, whatever its kind and its version.
    pub fn read(&self, object: &RawValue) -> Readings {
        if self.is_empty() {
            return Readings::default();
        }
        let object = Node::new(object);
        let read = |term: &Arc<FieldTerm>| (term.clone(), term.read(&object));
        Readings(self.iter().map(read).collect())
    }

    /// The same for an object that has to be put together first. That is not done without a term.
    pub fn read_value(&self, object: impl FnOnce() -> Value) -> Readings {
        if self.is_empty() {
            return Readings::default();
        }
        to_raw_value(&object()).map_or(Readings::default(), |json| self.read(&json))
    }
}

impl<'t> FromIterator<&'t Arc<FieldTerm>> for FieldTerms {
    fn from_iter<I: IntoIterator<Item = &'t Arc<FieldTerm>>>(terms: I) -> Self {
        Self(BTreeSet::from_iter(terms).into_iter().cloned().collect())
    }
}

impl Readings {
    /// Whether the object was read with just these terms.
    pub fn are_of(&self, terms: &FieldTerms) -> bool {
        self.0.iter().map(|(term, _)| term).eq(terms.iter())
    }

    /// `None` if the object was not read with this term.
    pub(crate) fn get(&self, term: &Arc<FieldTerm>) -> Option<&Reading> {
        let (_, reading) = self.0.iter().find(|(own, _)| own == term)?;
        Some(reading)
    }
}

/// The objects of one kind all have the same terms, so those are left out.
impl Hash for Readings {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for (_, reading) in self.0.iter() {
            reading.hash(state);
        }
    }
}
