//! One entry of a Meter's `fields`, and what it reads of an object.

use std::fmt;

use smol_str::{SmolStr, ToSmolStr, format_smolstr};

use super::document::{Budget, Defect, Fault, Node};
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
    /// The sum over the items, as far as their fields can be read.
    pub amount: Exact,
    pub unspecified: Option<Box<Unspecified>>,
}

/// The items of an object that cannot be charged.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Unspecified {
    /// The first field at fault, with its defect, as a refusal words it.
    pub field: SmolStr,
    /// How much more those items would be charged if each field at fault were 1.
    pub extent: Exact,
    /// Of the values at fault. It is zero if they are only missing.
    pub digest: u64,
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
    /// Why another version of a core kind is refused.
    pub const ONLY_V1: &str = "must be v1 for a kind without a group";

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
        if resource.group().is_empty() && version != "v1" {
            return Err(FieldError::new("version", Self::ONLY_V1));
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

    /// The paths of the fields whose change can change its charge. An item that comes to exist is
    /// charged its defaults, although none of its factors has changed.
    pub fn watched_paths(&self) -> Vec<FieldPath> {
        if self.each.steps().is_empty() {
            return self.paths().collect();
        }
        vec![self.each.clone()]
    }

    /// Every path that it follows, from the object.
    fn paths(&self) -> impl Iterator<Item = FieldPath> {
        let factors = self.factors.iter();
        factors.map(|factor| self.each.join(&factor.path))
    }

    pub(super) fn read(&self, object: &Node) -> Reading {
        let mut reading = Reading::default();
        let mut add = |item: Result<&Node, Fault>, budget: &mut Budget| match item {
            Ok(item) => self.add_item(item, budget, &mut reading),
            Err(fault) if fault.defect == Defect::Missing => {}
            Err(fault) => reading.note(fault, || self.each.clone()),
        };
        object.select(self.each.steps(), &mut Budget(Node::MOST_ITEMS), &mut add);
        reading
    }

    /// A field at fault counts as 0 in the item's charge.
    fn add_item(&self, item: &Node, budget: &mut Budget, reading: &mut Reading) {
        let mut factors = Vec::with_capacity(self.factors.len());
        for factor in &self.factors {
            let (mut sum, mut faults) = (Quantity::ZERO, 0);
            let mut add = |field: Result<&Node, Fault>, _: &mut Budget| match factor.value(field) {
                Ok(value) => sum = sum + value,
                Err(fault) => {
                    faults += 1;
                    reading.note(fault, || self.each.join(&factor.path));
                }
            };
            item.select(factor.path.steps(), budget, &mut add);
            factors.push((sum, faults));
        }
        let charge = Exact::product(factors.iter().map(|(sum, _)| *sum));
        reading.amount += &charge;
        if let Some(unspecified) = &mut reading.unspecified
            && factors.iter().any(|(_, faults)| *faults > 0)
        {
            let with_ones = factors
                .iter()
                .map(|(sum, faults)| *sum + Quantity::from(*faults));
            unspecified.extent += &Exact::product(with_ones).excess_over(&charge);
        }
    }
}

impl Factor {
    fn value(&self, field: Result<&Node, Fault>) -> Result<Quantity, Fault> {
        match field {
            Ok(field) => field.quantity(),
            Err(fault) if fault.defect == Defect::Missing => self.default.ok_or(fault),
            Err(fault) => Err(fault),
        }
    }
}

impl Reading {
    fn note(&mut self, fault: Fault, path: impl FnOnce() -> FieldPath) {
        let first = || Unspecified {
            field: describe(&path(), fault.defect),
            extent: Exact::default(),
            digest: 0,
        };
        let unspecified = self.unspecified.get_or_insert_with(|| first().into());
        unspecified.digest = unspecified.digest.wrapping_add(fault.digest);
    }

    /// The field that an object must specify to be admitted. An object may be older than the Meter,
    /// so an update of it is refused only if it may ask for more than the `old` version did, uncharged.
    pub(crate) fn must_specify(&self, old: Option<&Self>) -> Option<&SmolStr> {
        let now = self.unspecified.as_ref()?;
        let Some(before) = old.and_then(|old| old.unspecified.as_ref()) else {
            return Some(&now.field);
        };
        // An operator may well understand `10GB`, and then `9000GB` too.
        let has_other_values = now.digest != 0 && now.digest != before.digest;
        (has_other_values || now.extent.exceeds(&before.extent)).then_some(&now.field)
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
