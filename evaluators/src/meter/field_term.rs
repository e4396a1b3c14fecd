//! One entry of a Meter's `fields`, and what it reads of an object.

use std::fmt;

use smol_str::{SmolStr, ToSmolStr, format_smolstr};

use super::document::{Budget, Defect, Node};
use super::path::FieldPath;
use crate::quantity::exact::Exact;
use crate::{FieldError, GroupResource, Quantity};

/// For each item of an object, the product of some fields.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldTerm {
    resource: GroupResource,
    version: SmolStr,
    each: FieldPath,
    factors: Vec<Factor>,
}

/// One entry of `multiply`. If its path has `[*]`, it is the sum of all that the path leads to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Factor {
    /// From the item to the field.
    pub path: FieldPath,
    /// What a missing field counts as. Without it, the field must be there.
    pub default: Option<Quantity>,
}

/// What one term has read of one object. Nothing else of the object's fields is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Reading {
    /// The sum over the items that have all their fields.
    pub amount: Exact,
    pub unspecified: Option<Box<Unspecified>>,
}

/// The items of an object that cannot be charged.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Unspecified {
    /// The first field at fault, with its defect, as a refusal words it.
    pub field: SmolStr,
    /// What those items would be charged if each field at fault were 1.
    pub extent: Exact,
}

impl FieldTerm {
    /// The most entries of `multiply`.
    pub const MOST_FACTORS: usize = 4;
    /// Why a path into `status` is refused.
    pub const NO_STATUS: &str = "must not lead into status, which reports what has happened \
        already; use a field of spec";
    /// Why Secrets are refused.
    pub const NO_SECRETS: &str =
        "the fields of Secrets are never read; to count Secrets, put a weight on count/secrets";

    /// The error names the field at fault, from the term.
    pub fn new(
        resource: GroupResource,
        version: &str,
        each: FieldPath,
        factors: Vec<Factor>,
    ) -> Result<Self, FieldError> {
        if resource == GroupResource::SECRETS {
            return Err(FieldError::new("resource", Self::NO_SECRETS));
        }
        if !(1..=Self::MOST_FACTORS).contains(&factors.len()) {
            let reason = format!("must have from 1 to {} paths", Self::MOST_FACTORS);
            return Err(FieldError::new("multiply", reason));
        }
        if each.reaches_status() {
            return Err(FieldError::new("each", Self::NO_STATUS));
        }
        let reaches_status = |factor: &Factor| each.join(&factor.path).reaches_status();
        if let Some(index) = factors.iter().position(reaches_status) {
            let field = format!("multiply[{index}].path");
            return Err(FieldError::new(field, Self::NO_STATUS));
        }
        Ok(Self {
            resource,
            version: version.into(),
            each,
            factors,
        })
    }

    /// The kind whose objects it reads.
    pub fn resource(&self) -> &GroupResource {
        &self.resource
    }

    /// The API version in which its paths hold.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Every path that it follows, from the object.
    pub fn paths(&self) -> impl Iterator<Item = FieldPath> {
        let factors = self.factors.iter();
        factors.map(|factor| self.each.join(&factor.path))
    }

    pub(super) fn read(&self, object: &Node) -> Reading {
        let mut reading = Reading::default();
        let mut add = |item: Result<&Node, Defect>, budget: &mut Budget| match item {
            Ok(item) => self.add_item(item, budget, &mut reading),
            Err(Defect::Missing) => {}
            Err(defect) => reading.note(&self.each, defect, &Exact::of(Quantity::ONE)),
        };
        object.select(self.each.steps(), &mut Budget(Node::MOST_ITEMS), &mut add);
        reading
    }

    fn add_item(&self, item: &Node, budget: &mut Budget, reading: &mut Reading) {
        let mut product = Exact::of(Quantity::ONE);
        let mut fault = None;
        for factor in &self.factors {
            let value = factor.value(item, budget).unwrap_or_else(|defect| {
                fault.get_or_insert((&factor.path, defect));
                Quantity::ONE
            });
            product = product.times(value);
        }
        match fault {
            None => reading.amount += &product,
            Some((path, defect)) => reading.note(&self.each.join(path), defect, &product),
        }
    }
}

impl Factor {
    fn value(&self, item: &Node, budget: &mut Budget) -> Result<Quantity, Defect> {
        let mut sum = Ok(Quantity::ZERO);
        let mut add = |field: Result<&Node, Defect>, _: &mut Budget| {
            let value = match field {
                Err(Defect::Missing) => self.default.ok_or(Defect::Missing),
                field => field.and_then(Node::quantity),
            };
            sum = sum.and_then(|sum| Ok(sum + value?));
        };
        item.select(self.path.steps(), budget, &mut add);
        sum
    }
}

impl Reading {
    fn note(&mut self, path: &FieldPath, defect: Defect, extent: &Exact) {
        let first = || Unspecified {
            field: describe(path, defect),
            extent: Exact::default(),
        };
        let unspecified = self.unspecified.get_or_insert_with(|| first().into());
        unspecified.extent += extent;
    }

    /// The field that an object must specify to be admitted. An object may be older than the Meter,
    /// so an update of it is refused only if it leaves more uncharged than the `old` version did.
    pub(super) fn must_specify(&self, old: Option<&Self>) -> Option<&SmolStr> {
        let unspecified = self.unspecified.as_ref()?;
        let before = old.and_then(|old| old.unspecified.as_ref());
        let is_worse = before.is_none_or(|before| unspecified.extent.exceeds(&before.extent));
        is_worse.then_some(&unspecified.field)
    }
}

/// What follows `must specify` in a refusal.
fn describe(path: &FieldPath, defect: Defect) -> SmolStr {
    match defect {
        Defect::Missing => path.to_smolstr(),
        Defect::Negative => format_smolstr!("{path} as zero or more"),
        Defect::NoQuantity => format_smolstr!("{path} as a quantity"),
        Defect::WrongShape => format_smolstr!("{path} in that shape"),
        Defect::TooManyItems => {
            format_smolstr!("{path} in at most {} items", Node::MOST_ITEMS)
        }
    }
}

/// `spec.storage.size x spec.instances`.
impl fmt::Display for FieldTerm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths: Vec<_> = self.paths().map(|path| path.to_string()).collect();
        f.write_str(&paths.join(" x "))
    }
}
