//! What selects a namespace.

use kquota_evaluators::Labels;

/// The labels and annotations of a namespace.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct NamespaceMarks {
    pub labels: Labels,
    pub annotations: Labels,
}

impl NamespaceMarks {
    /// Applying a Namespace leaves the marks that others have given it.
    pub(crate) fn apply(&mut self, labels: &Labels, annotations: &Labels) {
        self.labels = self.labels.iter().chain(labels.iter()).collect();
        self.annotations = self.annotations.iter().chain(annotations.iter()).collect();
    }
}
