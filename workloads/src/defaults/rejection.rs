//! Why the API server refuses an object, in its words.

use std::collections::HashSet;
use std::fmt;

use kquota_evaluators::{GroupKind, GroupResource, Refusal};

/// Why the API server refuses to store an object.
#[derive(Clone, Debug)]
pub enum Rejection {
    /// By its validation.
    Invalid(String),
    /// By an admission plugin.
    Forbidden(String),
    /// It names a PriorityClass or a RuntimeClass that does not exist.
    UnknownClass(String),
}

impl Rejection {
    /// The API server's answer to the create.
    pub fn message(&self, kind: &GroupKind, resource: &GroupResource, name: &str) -> String {
        match self {
            Self::Invalid(reason) => format!("{kind} {name:?} is invalid: {reason}"),
            Self::Forbidden(reason) | Self::UnknownClass(reason) => {
                resource.forbidden(name, reason)
            }
        }
    }
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        Self::Forbidden(refusal.to_string())
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(reason) => write!(f, "invalid: {reason}"),
            Self::Forbidden(reason) | Self::UnknownClass(reason) => f.write_str(reason),
        }
    }
}

/// Fails if there is any reason. Several make one message, as Kubernetes joins them.
pub(super) fn unless_any(
    mut reasons: Vec<String>,
    rejection: fn(String) -> Rejection,
) -> Result<(), Rejection> {
    let mut seen = HashSet::new();
    reasons.retain(|reason| seen.insert(reason.clone()));
    match &reasons[..] {
        [] => Ok(()),
        [reason] => Err(rejection(reason.clone())),
        several => Err(rejection(format!("[{}]", several.join(", ")))),
    }
}
