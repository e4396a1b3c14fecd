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
    /// The template or the kustomization that a tool made it from, where `file` is only a pipe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl Place {
    pub(crate) fn new(file: Arc<str>, line: usize) -> Self {
        Self {
            file,
            line,
            source: None,
        }
    }
}

fn as_text<S: serde::Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text)
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        match &self.source {
            Some(source) => write!(f, " ({source})"),
            None => Ok(()),
        }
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
    NoNamespace,
    MissingRight,
    NoQuota,
    StaleUsage,
    NotCounted,
    HistoryShort,
    Estimated,
    InvalidGrant,
    FitsByGrant,
    NoGrant,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Something that the check did not see. It makes the run incomplete.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Gap {
    pub what: String,
    /// What `--allow-uncounted` takes to accept it.
    pub kind: String,
    #[serde(flatten)]
    pub place: Option<Place>,
    /// What would make the check see it.
    #[serde(skip)]
    pub cure: Option<String>,
}

impl Gap {
    pub(crate) fn new(kind: impl fmt::Display, what: impl fmt::Display) -> Self {
        Self {
            what: what.to_string(),
            kind: kind.to_string(),
            place: None,
            cure: None,
        }
    }

    pub(crate) fn at(self, place: Option<Place>) -> Self {
        Self { place, ..self }
    }

    pub(crate) fn cured_by(self, cure: impl Into<String>) -> Self {
        Self {
            cure: Some(cure.into()),
            ..self
        }
    }

    /// The finding that reports it, with `why` it is not seen.
    pub(crate) fn because(self, why: &str) -> Finding {
        let mut message = format!("{}: {why}", self.what);
        if let Some(cure) = &self.cure {
            message = format!("{message}; {cure}");
        }
        let place = self.place.clone();
        Finding::new(Severity::Note, Reason::NotCounted, place, message).leaving_out(self)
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
    /// In a few words, for the last line.
    #[serde(skip)]
    pub(crate) brief: Option<String>,
    /// What the check did not see, if this makes the run incomplete.
    #[serde(skip)]
    pub(crate) uncounted: Vec<Gap>,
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
            brief: None,
            uncounted: Vec::new(),
        }
    }

    /// Has it make the run incomplete.
    pub(crate) fn leaving_out(mut self, gap: Gap) -> Self {
        self.uncounted.push(gap);
        self
    }

    pub(crate) fn in_brief(self, brief: String) -> Self {
        Self {
            brief: Some(brief),
            ..self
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
