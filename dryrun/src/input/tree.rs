//! A parsed document: the JSON that kubectl would send, and where each part of it stands in the
//! text.
//!
//! The parsers tell no positions, so a position is the number of a scalar in the order of reading.
//! The document turns that into a line, for the few that are asked about.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, IgnoredAny, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};
use serde_json::{Map, Value};

use crate::yaml::{MAX_DEPTH, MAX_VALUES, depends_on_version, number, too_many_values};

/// Aliases may make a document this many times as large, and may add at most so many bytes.
const ALIAS_FACTOR: usize = 100;
const ALIAS_BYTES: usize = 4 << 20;
/// What a node counts for beside its text.
const NODE_BYTES: usize = 4;

pub(super) struct Node<'a> {
    pub value: Value,
    pub marks: Marks<'a>,
}

/// A key or a value that is no collection, by how many were read before it.
#[derive(Clone, Copy)]
pub(super) struct Scalar(pub usize);

/// A key that was given before in the same mapping.
pub(super) struct Repeat {
    pub key: String,
    pub is_top_level: bool,
    pub at: Option<Scalar>,
}

/// Positions, in the shape of the value.
#[derive(Default)]
pub(super) struct Marks<'a> {
    /// Of the key in a mapping; otherwise of the first scalar inside.
    pub at: Option<Scalar>,
    key: Cow<'a, str>,
    pub children: Vec<Marks<'a>>,
    /// Whether this key was given before in the same mapping.
    repeated: bool,
}

impl Node<'_> {
    pub(super) fn into_owned(self) -> Node<'static> {
        Node {
            value: self.value,
            marks: self.marks.into_owned(),
        }
    }
}

impl Marks<'_> {
    fn into_owned(self) -> Marks<'static> {
        let children = self.children.into_iter().map(Marks::into_owned).collect();
        Marks {
            at: self.at,
            key: self.key.into_owned().into(),
            children,
            repeated: self.repeated,
        }
    }

    /// The position of a field such as `spec.containers[0].name`, or of the nearest one above it.
    pub(super) fn find(&self, field: &str) -> Option<Scalar> {
        let below = self.step_towards(field.trim_start_matches('.'));
        below.and_then(|(child, rest)| child.find(rest)).or(self.at)
    }

    /// The child that a field's path starts with, and the rest of the path. A key may have dots of
    /// its own.
    fn step_towards<'f>(&self, field: &'f str) -> Option<(&Self, &'f str)> {
        if let Some((index, rest)) = field
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
        {
            return Some((self.children.get(index.parse::<usize>().ok()?)?, rest));
        }
        self.children.iter().rev().find_map(|child| {
            let rest = field.strip_prefix(&*child.key)?;
            let is_whole_key =
                !child.key.is_empty() && (rest.is_empty() || rest.starts_with(['.', '[']));
            is_whole_key.then_some((child, rest))
        })
    }

    pub(super) fn child(&self, key: &str) -> Option<&Self> {
        self.children.iter().rev().find(|child| child.key == key)
    }

    /// The keys that were given twice, at any depth.
    pub(super) fn repeats(&self) -> Vec<Repeat> {
        let mut found = Vec::new();
        for child in &self.children {
            if child.repeated {
                found.push(Repeat {
                    key: child.key.to_string(),
                    is_top_level: true,
                    at: child.at,
                });
            }
            for deeper in child.repeats() {
                found.push(Repeat {
                    is_top_level: false,
                    ..deeper
                });
            }
        }
        found
    }
}

/// The state of one reading of a document.
pub(super) struct Reader {
    /// How many more bytes the document may expand to.
    budget: Cell<usize>,
    values: Cell<usize>,
    scalars: Cell<usize>,
    depends_on_version: Cell<bool>,
}

#[derive(Clone, Copy)]
pub(super) struct Seed<'r> {
    reader: &'r Reader,
    depth: usize,
}

impl Reader {
    pub(super) fn new(text: &str) -> Self {
        let unaliased = (text.len() + 1) * (NODE_BYTES + 1);
        let budget = unaliased + (text.len() * ALIAS_FACTOR).min(ALIAS_BYTES);
        Self {
            budget: Cell::new(budget),
            values: Cell::new(0),
            scalars: Cell::new(0),
            depends_on_version: Cell::new(false),
        }
    }

    pub(super) fn seed(&self) -> Seed<'_> {
        Seed {
            reader: self,
            depth: 0,
        }
    }

    /// Whether it has read a string that kubectl takes for something else, unless it is quoted.
    pub(super) fn may_differ_from_kubectl(&self) -> bool {
        self.depends_on_version.get()
    }
}

impl Seed<'_> {
    fn node<E: Error>(self, value: Value, marks: Marks<'_>) -> Result<Node<'_>, E> {
        let size = NODE_BYTES + value.as_str().map_or(0, str::len);
        let Some(left) = self.reader.budget.get().checked_sub(size) else {
            let mib = ALIAS_BYTES >> 20;
            let message = format!(
                "aliases expand this document more than {ALIAS_FACTOR} times, or by more than \
                 {mib} MiB"
            );
            return Err(E::custom(message));
        };
        self.reader.budget.set(left);
        self.reader.values.update(|values| values + 1);
        if self.reader.values.get() > MAX_VALUES {
            return Err(E::custom(too_many_values()));
        }
        Ok(Node { value, marks })
    }

    fn leaf<'a, E: Error>(self, value: impl Into<Value>) -> Result<Node<'a>, E> {
        let value = value.into();
        let scalar = Scalar(self.reader.scalars.get());
        self.reader.scalars.set(scalar.0 + 1);
        if value.as_str().is_some_and(depends_on_version) {
            self.reader.depends_on_version.set(true);
        }
        // A null may be nothing at all in the text.
        let at = (!value.is_null()).then_some(scalar);
        self.node(
            value,
            Marks {
                at,
                ..Marks::default()
            },
        )
    }

    fn inner<E: Error>(self) -> Result<Self, E> {
        if self.depth >= MAX_DEPTH {
            return Err(E::custom(format!(
                "nested more than {MAX_DEPTH} levels deep"
            )));
        }
        Ok(Self {
            depth: self.depth + 1,
            ..self
        })
    }

    fn parent<E: Error>(self, value: Value, children: Vec<Marks<'_>>) -> Result<Node<'_>, E> {
        let at = children.iter().find_map(|child| child.at);
        self.node(
            value,
            Marks {
                at,
                children,
                ..Marks::default()
            },
        )
    }
}

impl<'a> DeserializeSeed<'a> for Seed<'_> {
    type Value = Node<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Node<'a>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Seed<'_> {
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
        let mut node = self.leaf(word)?;
        // Should it be a key, its marks need no copy of it.
        node.marks.key = word.into();
        Ok(node)
    }

    /// A tag of the author's own, which kubectl ignores.
    fn visit_enum<A: EnumAccess<'a>>(self, tagged: A) -> Result<Node<'a>, A::Error> {
        tagged
            .variant::<IgnoredAny>()?
            .1
            .newtype_variant_seed(self.inner()?)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Node<'a>, A::Error> {
        let inner = self.inner()?;
        let mut values = Vec::new();
        let mut children = Vec::new();
        while let Some(Node { value, marks }) = items.next_element_seed(inner)? {
            values.push(value);
            children.push(Marks {
                key: "".into(),
                ..marks
            });
        }
        self.parent(values.into(), children)
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<Node<'a>, A::Error> {
        let inner = self.inner()?;
        let mut map = Map::new();
        let mut children = Vec::new();
        let mut merged = false;
        while let Some(key) = entries.next_key_seed(inner)? {
            let name = match key.value {
                Value::String(name) => name,
                scalar @ (Value::Bool(_) | Value::Number(_)) => scalar.to_string(),
                _ => return Err(A::Error::custom("a key must be a string")),
            };
            let Node { value, marks } = entries.next_value_seed(inner)?;
            if name != "<<" {
                let at = key.marks.at;
                let key = if key.marks.key.is_empty() {
                    name.clone().into()
                } else {
                    key.marks.key
                };
                // After a merge, giving a key again is how one overrides it.
                let repeated = map.insert(name, value).is_some() && !merged;
                children.push(Marks {
                    at,
                    key,
                    children: marks.children,
                    repeated,
                });
                continue;
            }
            // In kubectl a merge replaces the keys above it, and of several mappings the first
            // wins.
            let sources = match value {
                Value::Array(sources) => sources.into_iter().zip(marks.children).rev().collect(),
                source => vec![(source, marks)],
            };
            for (source, marks) in sources {
                let Value::Object(source) = source else {
                    return Err(A::Error::custom("<< can merge only mappings"));
                };
                map.extend(source);
                children.extend(marks.children);
            }
            merged = true;
        }
        self.parent(map.into(), children)
    }
}
