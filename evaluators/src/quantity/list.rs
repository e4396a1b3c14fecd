//! Amounts of several resources.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::iter::Sum;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::packed::Packed;
use crate::{FieldError, Quantity, ResourceName};

/// Quantities by resource name, in name order. An entry of zero is not the same as no entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResourceList(Vec<(ResourceName, Packed)>);

static NONE: ResourceList = ResourceList(Vec::new());

impl ResourceList {
    /// An empty list to borrow.
    pub fn none() -> &'static Self {
        &NONE
    }

    /// Reads a list of the API, rounding each value up to `1m` as the API server's defaulting does.
    pub fn parse(
        list: Option<&BTreeMap<String, QuantityText>>,
        field: &str,
    ) -> Result<Self, FieldError> {
        let entry = |(name, text): (&String, &QuantityText)| match text.0.parse::<Quantity>() {
            Ok(quantity) => Ok((name.as_str().into(), quantity.ceil_to_milli())),
            Err(error) => Err(FieldError::new(format!("{field}.{name}"), error)),
        };
        list.into_iter().flatten().map(entry).collect()
    }

    /// As [`ResourceList::parse`], for limits, which cannot be negative.
    pub fn parse_limits(
        list: Option<&BTreeMap<String, QuantityText>>,
        field: &str,
    ) -> Result<Self, FieldError> {
        let limits = Self::parse(list, field)?;
        if let Some((name, _)) = limits.iter().find(|(_, amount)| *amount < Quantity::ZERO) {
            let reason = "must be greater than or equal to 0";
            return Err(FieldError::new(format!("{field}.{name}"), reason));
        }
        Ok(limits)
    }

    /// The entry for `name`. An entry of zero is not the same as none.
    pub fn get(&self, name: &ResourceName) -> Option<Quantity> {
        let index = self.position(0, name).ok()?;
        Some(self.0[index].1.get())
    }

    /// As [`ResourceList::get`], for names that are asked for in order. That is faster where most of
    /// them are here.
    pub(crate) fn in_order(&self) -> impl FnMut(&ResourceName) -> Option<Quantity> {
        let mut next = 0;
        move |name| {
            let found = self.position(next, name);
            next = found.map_or_else(|later| later, |index| index + 1);
            Some(self.0[found.ok()?].1.get())
        }
    }

    /// The entry for `name`, or zero.
    pub fn amount(&self, name: &ResourceName) -> Quantity {
        self.get(name).unwrap_or_default()
    }

    /// The entries, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&ResourceName, Quantity)> {
        self.0.iter().map(|(name, quantity)| (name, quantity.get()))
    }

    /// The names, in order.
    pub fn names(&self) -> impl Iterator<Item = &ResourceName> {
        self.0.iter().map(|(name, _)| name)
    }

    /// Whether it has no entry, not even of zero.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the entry, or replaces it.
    pub fn set(&mut self, name: &ResourceName, quantity: Quantity) {
        self.update(0, name, |_| quantity);
    }

    /// Drops the entries for which `keep` is false.
    pub fn retain(&mut self, mut keep: impl FnMut(&ResourceName, Quantity) -> bool) {
        self.0.retain(|(name, quantity)| keep(name, quantity.get()));
    }

    /// Adds `other` name by name, taking a missing entry for zero.
    pub fn add(&mut self, other: &Self) {
        if self.is_empty() {
            *self = other.clone();
            return;
        }
        self.merge(other, |old, more| old + more);
    }

    /// Takes `other` away, and drops every entry that is left with nothing.
    pub fn subtract(&mut self, other: &Self) {
        let mut of_other = other.in_order();
        self.0.retain_mut(|(name, quantity)| {
            let rest = quantity.get() - of_other(name).unwrap_or_default();
            *quantity = rest.into();
            rest.is_positive()
        });
    }

    /// What this has beyond `other`: `max(0, self - other)`, without the zeros.
    pub fn beyond(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.subtract(other);
        rest
    }

    /// What this has in common with `other`: `min(self, other)`, without the zeros.
    pub fn within(&self, other: &Self) -> Self {
        self.beyond(&self.beyond(other))
    }

    /// The entries whose names `other` has too.
    pub fn only_in(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.retain(|name, _| other.get(name).is_some());
        rest
    }

    /// This and `other` together.
    pub fn plus(&self, other: &Self) -> Self {
        let mut sum = self.clone();
        sum.add(other);
        sum
    }

    /// Raises each entry to at least that of `other`.
    pub fn raise_to(&mut self, other: &Self) {
        self.merge(other, |old, floor| if old >= floor { old } else { floor });
    }

    /// Lowers each entry to at most that of `other`, and takes those that only `other` has.
    pub fn lower_to(&mut self, other: &Self) {
        self.merge(other, |old, most| if old <= most { old } else { most });
    }

    /// Takes from `defaults` the entries that this lacks.
    pub fn fill_from(&mut self, defaults: &Self) {
        self.merge(defaults, |old, _| old);
    }

    /// The sum of `count` of these.
    pub fn times(&self, count: u64) -> Self {
        self.map(|_, quantity| quantity.times(count))
    }

    /// The same names, each with the quantity that `change` gives it.
    pub fn map(&self, mut change: impl FnMut(&ResourceName, Quantity) -> Quantity) -> Self {
        Self(
            self.iter()
                .map(|(name, quantity)| (name.clone(), change(name, quantity).into()))
                .collect(),
        )
    }

    /// Whether there is enough here for every entry of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        let mut own = self.in_order();
        other
            .iter()
            .all(|(name, quantity)| own(name).unwrap_or_default() >= quantity)
    }

    /// Where a name is or belongs, if that is at `start` or after it.
    fn position(&self, start: usize, name: &ResourceName) -> Result<usize, usize> {
        let rest = self.0.get(start..).unwrap_or_default();
        if rest.first().is_some_and(|(first, _)| first == name) {
            return Ok(start);
        }
        let found = rest.binary_search_by(|(candidate, _)| candidate.cmp(name));
        found
            .map(|index| start + index)
            .map_err(|index| start + index)
    }

    /// Takes the entries that only `other` has, and combines those that both have.
    fn merge(&mut self, other: &Self, combine: impl Fn(Quantity, Quantity) -> Quantity) {
        let mut next = 0;
        for (name, new) in other.iter() {
            next = 1 + self.update(next, name, |old| old.map_or(new, |old| combine(old, new)));
        }
    }

    /// Sets an entry that is or belongs at `start` or after it, and returns its index.
    fn update(
        &mut self,
        start: usize,
        name: &ResourceName,
        value: impl FnOnce(Option<Quantity>) -> Quantity,
    ) -> usize {
        match self.position(start, name) {
            Ok(index) => {
                self.0[index].1 = value(Some(self.0[index].1.get())).into();
                index
            }
            Err(index) => {
                // Lists are short, and many are kept, so none has room to spare.
                self.0.reserve_exact(1);
                self.0.insert(index, (name.clone(), value(None).into()));
                index
            }
        }
    }
}

/// The largest part of any limit that `used` takes, in millionths. It ranks the users of a quota.
pub fn largest_fraction(used: &ResourceList, hard: &ResourceList) -> u64 {
    let in_use = used.iter().filter(|(_, amount)| !amount.is_zero());
    in_use
        .filter_map(|(name, amount)| Some(amount.times(1_000_000).holds(hard.get(name)?)))
        .max()
        .unwrap_or(0)
}

impl FromIterator<(ResourceName, Quantity)> for ResourceList {
    fn from_iter<I: IntoIterator<Item = (ResourceName, Quantity)>>(entries: I) -> Self {
        let pack = |(name, quantity): (ResourceName, Quantity)| (name, quantity.into());
        let mut entries: Vec<_> = entries.into_iter().map(pack).collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        entries.shrink_to_fit();
        Self(entries)
    }
}

impl<'a> Sum<&'a Self> for ResourceList {
    fn sum<I: Iterator<Item = &'a Self>>(lists: I) -> Self {
        let mut total = Self::default();
        for list in lists {
            total.add(list);
        }
        total
    }
}

/// `a=1,b=2`, as in Kubernetes' refusals.
impl fmt::Display for ResourceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for (name, value) in self.iter() {
            write!(f, "{separator}{name}={value}")?;
            separator = ",";
        }
        Ok(())
    }
}

impl Serialize for ResourceList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for ResourceList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(BTreeMap::deserialize(deserializer)?.into_iter().collect())
    }
}

impl JsonSchema for ResourceList {
    fn schema_name() -> Cow<'static, str> {
        "ResourceList".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        BTreeMap::<String, String>::json_schema(generator)
    }
}
