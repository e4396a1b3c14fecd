//! The members of a quota: the teams or namespaces among which it is shared.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// Those of a quota's namespaces that have one value of the label `spec.shares.by`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Member(SmolStr);

/// No label can have this value.
static UNLABELLED: Member = Member(SmolStr::new_static("(none)"));

impl Member {
    /// The namespaces that lack the label, and all those of a quota without shares.
    pub fn unlabelled() -> &'static Self {
        &UNLABELLED
    }

    /// In place of members that are not named, such as those that a tenant is not told of. No label
    /// can have this value either.
    pub fn other() -> Self {
        "(other)".into()
    }

    /// The value of the label, or `(none)`.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Member {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
