//! The part of JSONPath that a Meter may use: names, indexes and `[*]`.

use std::fmt;
use std::str::FromStr;

use smol_str::SmolStr;

use crate::meta::labels::is_label_letter;

/// The way from an object, or from an item of it, to some of its fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Name(SmolStr),
    Index(usize),
    /// Every item of a list, or every value of a map.
    All,
}

/// Text that is no path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", FieldPath::FORM)]
pub struct PathError;

impl FieldPath {
    /// The most characters of a path.
    pub const LONGEST: usize = 256;
    const MOST_STEPS: usize = 16;
    const MOST_INDEX_DIGITS: usize = 3;
    /// The paths that are read, as a regular expression for the API server.
    pub const PATTERN: &str =
        r#"^\$(\.[-\w]+|\['[-\w./]+'\]|\["[-\w./]+"\]|\[(\*|[0-9]{1,3})\]){0,16}$"#;
    /// The same in words.
    pub const FORM: &str = "must be $ and then at most 16 steps, each a name, an index below 1000 or \
        [*], as in $.spec.disks[*].size or $.spec.limits['example.com/gpu']";

    pub(super) fn steps(&self) -> &[Step] {
        &self.0
    }

    /// This path, and then `rest` from wherever this one leads.
    pub(super) fn join(&self, rest: &Self) -> Self {
        Self([self.steps(), rest.steps()].concat())
    }

    /// Whether it can lead from an object into that object's status.
    pub(super) fn reaches_status(&self) -> bool {
        match self.0.first() {
            Some(Step::Name(name)) => name == "status",
            Some(Step::All) => true,
            Some(Step::Index(_)) | None => false,
        }
    }

    /// The names that it begins with. They lead to the one field that holds all that it reaches.
    pub fn leading_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map_while(|step| match step {
            Step::Name(name) => Some(name.as_str()),
            Step::Index(_) | Step::All => None,
        })
    }
}

impl FromStr for FieldPath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let mut rest = text.strip_prefix('$').ok_or(PathError)?;
        let mut steps = Vec::new();
        while !rest.is_empty() {
            if text.len() > Self::LONGEST || steps.len() == Self::MOST_STEPS {
                return Err(PathError);
            }
            let (step, after) = first_step(rest).ok_or(PathError)?;
            steps.push(step);
            rest = after;
        }
        Ok(Self(steps))
    }
}

/// The step that `text` begins with, and the text after it.
fn first_step(text: &str) -> Option<(Step, &str)> {
    if let Some(text) = text.strip_prefix('.') {
        let end = text.find(|letter| !is_plain(letter));
        let (name, rest) = text.split_at(end.unwrap_or(text.len()));
        return (!name.is_empty()).then(|| (Step::Name(name.into()), rest));
    }
    let (inside, rest) = text.strip_prefix('[')?.split_once(']')?;
    let between = |quote| inside.strip_prefix(quote)?.strip_suffix(quote);
    let step = match between('\'').or(between('"')) {
        Some(name) => {
            let is_allowed = |letter| is_label_letter(letter) || letter == '/';
            (!name.is_empty() && name.chars().all(is_allowed)).then(|| Step::Name(name.into()))?
        }
        None if inside == "*" => Step::All,
        None => Step::Index(index(inside)?),
    };
    Some((step, rest))
}

fn index(digits: &str) -> Option<usize> {
    let are_digits = digits.bytes().all(|byte| byte.is_ascii_digit());
    if !are_digits || digits.len() > FieldPath::MOST_INDEX_DIGITS {
        return None;
    }
    digits.parse().ok()
}

/// Whether a name with this letter can stand after a dot.
fn is_plain(letter: char) -> bool {
    is_label_letter(letter) && letter != '.'
}

/// As Kubernetes names a field in its messages, without the `$.` before it: `spec.disks[*].size`.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut dot = "";
        for step in &self.0 {
            match step {
                Step::Name(name) if name.chars().all(is_plain) => write!(f, "{dot}{name}")?,
                Step::Name(name) => write!(f, "['{name}']")?,
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::All => f.write_str("[*]")?,
            }
            dot = ".";
        }
        Ok(())
    }
}
