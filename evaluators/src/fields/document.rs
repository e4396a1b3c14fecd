//! An object's JSON, decoded only where a path leads.
//!
//! A tenant can nest the rest deeper than any decoder goes, and must not hide a field by that. Each
//! part is decoded once, however many paths lead through it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::path::Step;
use crate::Quantity;

/// No quantity in a Meter's own spec is longer.
const LONGEST_QUANTITY: usize = 64;

/// Why a field gives no quantity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Defect {
    Missing,
    Negative,
    NoQuantity,
    /// The path takes a name of a list, or an index of a map, or either of a plain value.
    WrongShape,
    TooManyItems,
}

/// A defect, with a digest of the value that has it. That is zero for a missing one.
#[derive(Clone, Copy)]
pub(super) struct Fault {
    pub defect: Defect,
    pub digest: u64,
}

impl Fault {
    const MISSING: Self = Self {
        defect: Defect::Missing,
        digest: 0,
    };
}

/// How many more items `[*]` may lead to.
pub(super) struct Budget(pub usize);

/// A field's name, which is copied only if it has an escape.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// One value of the JSON.
pub(super) struct Node<'a> {
    text: &'a str,
    children: OnceCell<Children<'a>>,
}

enum Children<'a> {
    Fields(Vec<(Name<'a>, Node<'a>)>),
    /// No more than an index or a budget can reach, and one.
    Items(Vec<Node<'a>>),
    None,
}

impl<'a> Node<'a> {
    /// The most items that one term may read of one object.
    pub(super) const MOST_ITEMS: usize = 1_000;

    pub(super) fn new(json: &'a RawValue) -> Self {
        Self {
            text: json.get(),
            children: OnceCell::new(),
        }
    }

    /// Gives `take` each value that the steps lead to, and a fault wherever they end early.
    pub(super) fn select(
        &self,
        steps: &[Step],
        budget: &mut Budget,
        take: &mut dyn FnMut(Result<&Self, Fault>, &mut Budget),
    ) {
        if self.text == "null" {
            return take(Err(Fault::MISSING), budget);
        }
        let Some((step, rest)) = steps.split_first() else {
            return take(Ok(self), budget);
        };
        let child = match (step, self.children()) {
            (Step::Name(name), Children::Fields(fields)) => {
                let found = fields.iter().find(|(own, _)| own.0 == name.as_str());
                found.map(|(_, child)| child)
            }
            (Step::Index(index), Children::Items(items)) => items.get(*index),
            (Step::All, Children::Fields(fields)) => {
                return self.select_in_each(
                    fields.iter().map(|(_, child)| child),
                    rest,
                    budget,
                    take,
                );
            }
            (Step::All, Children::Items(items)) => {
                return self.select_in_each(items.iter(), rest, budget, take);
            }
            _ => return take(Err(self.fault(Defect::WrongShape)), budget),
        };
        match child {
            Some(child) => child.select(rest, budget, take),
            None => take(Err(Fault::MISSING), budget),
        }
    }

    fn select_in_each<'n>(
        &self,
        items: impl Iterator<Item = &'n Self>,
        steps: &[Step],
        budget: &mut Budget,
        take: &mut dyn FnMut(Result<&Self, Fault>, &mut Budget),
    ) where
        'a: 'n,
    {
        for item in items {
            let Some(left) = budget.0.checked_sub(1) else {
                return take(Err(self.fault(Defect::TooManyItems)), budget);
            };
            budget.0 = left;
            item.select(steps, budget, take);
        }
    }

    /// A number is read from its text, so that no float comes between.
    pub(super) fn quantity(&self) -> Result<Quantity, Fault> {
        if self.text.len() > LONGEST_QUANTITY + 2 {
            return Err(self.fault(Defect::NoQuantity));
        }
        // A quantity has no letter that JSON would escape.
        let text = self
            .text
            .strip_prefix('"')
            .and_then(|text| text.strip_suffix('"'));
        let text = text.unwrap_or(self.text);
        // Kubernetes reads "Gi" and "." as zero, and an operator may read them as anything.
        let has_digit = text.bytes().any(|byte| byte.is_ascii_digit());
        match text.parse() {
            Ok(quantity) if quantity < Quantity::ZERO => Err(self.fault(Defect::Negative)),
            Ok(quantity) if has_digit => Ok(quantity),
            _ => Err(self.fault(Defect::NoQuantity)),
        }
    }

    fn fault(&self, defect: Defect) -> Fault {
        let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(self.text);
        Fault { defect, digest }
    }

    fn children(&self) -> &Children<'a> {
        self.children.get_or_init(|| {
            let mut json = serde_json::Deserializer::from_str(self.text);
            json.deserialize_any(ChildrenVisitor)
                .unwrap_or(Children::None)
        })
    }
}

struct ChildrenVisitor;

impl<'a> Visitor<'a> for ChildrenVisitor {
    type Value = Children<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map or a list")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Children<'a>, M::Error> {
        let mut fields = Vec::new();
        while let Some((name, json)) = map.next_entry()? {
            fields.push((name, Node::new(json)));
        }
        Ok(Children::Fields(fields))
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut list: S) -> Result<Children<'a>, S::Error> {
        let mut items = Vec::new();
        while items.len() <= Node::MOST_ITEMS
            && let Some(json) = list.next_element()?
        {
            items.push(Node::new(json));
        }
        while let Some(IgnoredAny) = list.next_element()? {}
        Ok(Children::Items(items))
    }
}
