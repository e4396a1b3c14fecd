//! What tells one object from another.

use std::fmt;

use kquota_evaluators::GroupKind;
use serde::Serialize;

use super::kinds;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Id {
    #[serde(skip)]
    pub group: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl Id {
    pub(crate) fn group_kind(&self) -> GroupKind {
        GroupKind::new(&self.group, &self.kind)
    }

    /// Empty for a cluster-scoped object.
    pub(crate) fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    /// Another object in the same namespace. A built-in kind needs no `api_version`.
    pub(crate) fn sibling(&self, api_version: &str, kind: &str, name: &str) -> Self {
        let written = api_version.split_once('/').map_or("", |(group, _)| group);
        // Only a custom group has a dot, and may have a kind of the same name as a built-in one.
        let group = match kinds::builtin_by_kind(kind) {
            Some(builtin) if !written.contains('.') => builtin.kind.group(),
            _ => written,
        };
        Self {
            group: group.into(),
            kind: kind.into(),
            namespace: self.namespace.clone(),
            name: name.into(),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}
