//! How a part of a replica says that it is not ready.

use std::sync::Arc;

use parking_lot::Mutex;

/// One thing that a replica needs before it can decide.
#[derive(Clone)]
pub struct Readiness(Arc<Mutex<Option<String>>>);

impl Readiness {
    /// `missing` is the reason why the check does not pass at first.
    pub fn new(missing: Option<&str>) -> Self {
        Self(Arc::new(Mutex::new(missing.map(Into::into))))
    }

    /// Why the check does not pass, if it does not.
    pub fn missing(&self) -> Option<String> {
        self.0.lock().clone()
    }

    /// Gives the reason why it is missing, or `None` once it is there.
    pub fn set(&self, missing: Option<String>) {
        let mut known = self.0.lock();
        if let Some(reason) = &missing
            && *known != missing
        {
            tracing::warn!(reason, "not ready");
        }
        *known = missing;
    }
}
