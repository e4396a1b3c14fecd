//! One reason why a quota is not ready, kept apart from the words of its condition.

/// How many namespaces a condition's message names.
const NAMED_NAMESPACES: usize = 5;

/// Why a quota is not ready.
#[derive(Debug, PartialEq)]
pub(crate) struct Problem {
    /// The reason of the Ready condition.
    pub reason: &'static str,
    /// What is wrong, in words that name no namespace. Tenants may read them.
    pub summary: String,
    /// The namespaces that the problem is limited to, in order. Only the quota's owner is told.
    pub namespaces: Vec<String>,
    /// Whether some of the usage is unknown because of it.
    pub hides_usage: bool,
}

impl Problem {
    pub(crate) fn uncounted(reason: &'static str, summary: String) -> Self {
        Self {
            reason,
            summary,
            namespaces: Vec::new(),
            hides_usage: true,
        }
    }

    pub(crate) fn unenforced(reason: &'static str, summary: String) -> Self {
        Self {
            reason,
            summary,
            namespaces: Vec::new(),
            hides_usage: false,
        }
    }

    /// The whole message, for the quota's own status.
    pub(crate) fn message(&self) -> String {
        let Self {
            summary,
            namespaces,
            ..
        } = self;
        if namespaces.is_empty() {
            return summary.clone();
        }
        let named = namespaces.iter().take(NAMED_NAMESPACES).map(String::as_str);
        format!(
            "{summary}, so nothing is enforced in {} of the quota's namespaces: {}",
            namespaces.len(),
            Vec::from_iter(named).join(", ")
        )
    }
}
