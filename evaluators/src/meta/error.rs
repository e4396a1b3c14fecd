//! What is wrong with an object, and where.

/// A field whose value cannot be evaluated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {reason}")]
pub struct FieldError {
    /// The path from the object's root, such as `spec.hard.memory`.
    pub field: String,
    /// What is wrong with the value, for a person to read.
    pub reason: String,
}

impl FieldError {
    /// `field` is a path such as `spec.hard.cpu`.
    pub fn new(field: impl Into<String>, reason: impl ToString) -> Self {
        Self {
            field: field.into(),
            reason: reason.to_string(),
        }
    }

    /// The same error, for a field that stands below `parent`.
    #[must_use]
    pub fn under(self, parent: impl std::fmt::Display) -> Self {
        Self {
            field: format!("{parent}.{}", self.field),
            ..self
        }
    }
}
