//! A parsed document: the JSON that kubectl would send, and where each part of it stands in the text.
//!
//! The parsers lend out a scalar as a slice of the text wherever they can. That slice's address gives its position,
//! and the characters around it show whether it was quoted.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor,
};
use serde_json::{Map, Value};

use crate::yaml::{MAX_DEPTH, number, plain_scalar};

/// Aliases may make a document this many times as large, and may add at most so many bytes.
const ALIAS_FACTOR: usize = 100;
const ALIAS_BYTES: usize = 4 << 20;
/// What a node counts for beside its text.
const NODE_BYTES: usize = 4;

pub struct Node<'a> {
    pub value: Value,
    pub marks: Marks<'a>,
}

/// Positions, in the shape of the value.
#[derive(Default)]
pub struct Marks<'a> {
    /// Of the key in a mapping; otherwise of the first scalar inside.
    pub offset: Option<usize>,
    key: Cow<'a, str>,
    pub children: Vec<Marks<'a>>,
    /// Whether this key was given before in the same mapping.
    repeated: bool,
}

impl Marks<'_> {
    /// The position of a field such as `spec.containers[0].name`, or of the nearest one above it.
    pub fn find(&self, field: &str) -> Option<usize> {
        let field = field.trim_start_matches('.');
        let step = match field.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((index, rest)) => index.parse().ok().and_then(|index: usize| Some((self.children.get(index)?, rest))),
            None => self.children.iter().rev().filter(|child| !child.key.is_empty()).find_map(|child| {
                let rest =
                    field.strip_prefix(&*child.key).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
                Some((child, rest))
            }),
        };
        step.and_then(|(child, rest)| child.find(rest)).or(self.offset)
    }

    pub fn child(&self, key: &str) -> Option<&Self> {
        self.children.iter().rev().find(|child| child.key == key)
    }

    /// The keys that were given twice, each with its depth below here and its position.
    pub fn repeats(&self, depth: usize, found: &mut Vec<(String, usize, Option<usize>)>) {
        for child in &self.children {
            found.extend(child.repeated.then(|| (child.key.to_string(), depth, child.offset)));
            child.repeats(depth + 1, found);
        }
    }
}

pub struct Reader<'a> {
    text: &'a str,
    budget: Cell<usize>,
}

#[derive(Clone, Copy)]
pub struct Seed<'r, 'a> {
    reader: &'r Reader<'a>,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Self {
        let unaliased = (text.len() + 1) * (NODE_BYTES + 1);
        Self { text, budget: Cell::new(unaliased + (text.len() * ALIAS_FACTOR).min(ALIAS_BYTES)) }
    }

    pub fn seed(&self) -> Seed<'_, 'a> {
        Seed { reader: self, depth: 0 }
    }
}

impl<'a> Seed<'_, 'a> {
    fn node<E: Error>(self, value: Value, marks: Marks<'a>) -> Result<Node<'a>, E> {
        let left = self.reader.budget.get().checked_sub(NODE_BYTES + value.as_str().map_or(0, str::len));
        let too_large = || {
            E::custom(format!(
                "aliases expand this document more than {ALIAS_FACTOR} times, or by more than {} MiB",
                ALIAS_BYTES >> 20
            ))
        };
        self.reader.budget.set(left.ok_or_else(too_large)?);
        Ok(Node { value, marks })
    }

    fn leaf<E: Error>(self, value: impl Into<Value>) -> Result<Node<'a>, E> {
        self.node(value.into(), Marks::default())
    }

    fn inner<E: Error>(self) -> Result<Self, E> {
        if self.depth >= MAX_DEPTH {
            return Err(E::custom(format!("nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }

    fn parent<E: Error>(self, value: Value, children: Vec<Marks<'a>>) -> Result<Node<'a>, E> {
        self.node(value, Marks { offset: children.iter().find_map(|child| child.offset), children, ..Marks::default() })
    }
}

impl<'a> DeserializeSeed<'a> for Seed<'_, 'a> {
    type Value = Node<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Node<'a>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Seed<'_, 'a> {
    type Value = Node<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E: Error>(self) -> Result<Node<'a>, E> {
        self.leaf(Value::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Node<'a>, E> {
        self.leaf(Value::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Node<'a>, E> {
        self.leaf(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Node<'a>, E> {
        self.leaf(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Node<'a>, E> {
        self.leaf(value)
    }

    fn visit_i128<E: Error>(self, value: i128) -> Result<Node<'a>, E> {
        self.visit_f64(value as f64)
    }

    fn visit_u128<E: Error>(self, value: u128) -> Result<Node<'a>, E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Node<'a>, E> {
        self.leaf(number(value).ok_or_else(|| E::custom("JSON has no infinity or NaN; quote it"))?)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Node<'a>, E> {
        self.leaf(value)
    }

    fn visit_borrowed_str<E: Error>(self, word: &'a str) -> Result<Node<'a>, E> {
        let offset = word.as_ptr().addr().wrapping_sub(self.reader.text.as_ptr().addr());
        let before = self.reader.text.get(..offset);
        let bare = before.is_some_and(|before| !before.ends_with(['"', '\'']) && !before.trim_end().ends_with("!!str"));
        let (value, key) = match bare.then(|| plain_scalar(word)).flatten() {
            Some(value) => (value, ""),
            None => (word.into(), word),
        };
        self.node(value, Marks { offset: before.map(str::len), key: key.into(), ..Marks::default() })
    }

    /// A tag of the author's own, which kubectl ignores.
    fn visit_enum<A: EnumAccess<'a>>(self, tagged: A) -> Result<Node<'a>, A::Error> {
        tagged.variant::<IgnoredAny>()?.1.newtype_variant_seed(self.inner()?)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Node<'a>, A::Error> {
        let (inner, mut values, mut children) = (self.inner()?, Vec::new(), Vec::new());
        while let Some(Node { value, marks }) = items.next_element_seed(inner)? {
            values.push(value);
            children.push(Marks { key: "".into(), ..marks });
        }
        self.parent(values.into(), children)
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<Node<'a>, A::Error> {
        let (inner, mut map, mut children, mut merged) = (self.inner()?, Map::new(), Vec::new(), false);
        while let Some(key) = entries.next_key_seed(inner)? {
            let name = match key.value {
                Value::String(name) => name,
                scalar @ (Value::Bool(_) | Value::Number(_)) => scalar.to_string(),
                _ => return Err(A::Error::custom("a key must be a string")),
            };
            let Node { value, marks } = entries.next_value_seed(inner)?;
            if name != "<<" {
                let (offset, key) =
                    (key.marks.offset, if key.marks.key.is_empty() { name.clone().into() } else { key.marks.key });
                children.push(Marks {
                    offset,
                    key,
                    children: marks.children,
                    repeated: map.insert(name, value).is_some() && !merged,
                });
                continue;
            }
            // In kubectl a merge replaces the keys above it, and of several mappings the first wins.
            let sources = match value {
                Value::Array(sources) => sources.into_iter().zip(marks.children).rev().collect(),
                source => vec![(source, marks)],
            };
            for (source, marks) in sources {
                let Value::Object(source) = source else { return Err(A::Error::custom("<< can merge only mappings")) };
                map.extend(source);
                children.extend(marks.children);
            }
            merged = true;
        }
        self.parent(map.into(), children)
    }
}
