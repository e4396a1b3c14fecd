//! What any stage of a check can have to tell the user.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// Where something stands in the input.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Place {
    #[serde(serialize_with = "as_text")]
    pub file: Arc<str>,
    pub line: usize,
}

fn as_text<S: serde::Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text)
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Which of the input's manifests. It tells apart two that give the same object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Position(pub usize);

/// Only an error fails a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It fails the run.
    Error,
    /// It may do harm, but does not fail the run.
    Warning,
    /// It explains the result.
    Note,
}

/// What sort of finding it is. Outputs give it as a CamelCase word, which programs may rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Reason {
    Input,
    Skipped,
    Refused,
    PodsRefused,
    RolloutStuck,
    RolloutSlow,
    Short,
    MustSpecify,
    AutoscaledShort,
    NearLimit,
    UnknownResource,
    NoQuota,
    StaleUsage,
    NotCounted,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// One thing to tell the user.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub(crate) severity: Severity,
    pub(crate) reason: Reason,
    #[serde(flatten)]
    pub(crate) place: Option<Place>,
    pub(crate) message: String,
    /// The object that it is about.
    #[serde(skip)]
    pub(crate) object: Option<Position>,
}

impl Finding {
    pub(crate) fn new(
        severity: Severity,
        reason: Reason,
        place: Option<Place>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            severity,
            reason,
            place,
            message: message.into(),
            object: None,
        }
    }

    /// How much it matters.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// Whether it is about how a file is written, and not about what it would do.
    pub fn is_about_input(&self) -> bool {
        matches!(self.reason, Reason::Input | Reason::Skipped)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}
