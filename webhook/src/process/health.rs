//! Whether a replica can decide, and if not, why.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kquota_controller::{Cache, Handle, Reason};
use kquota_evaluators::GroupResource;
use parking_lot::Mutex;

use crate::readiness::Readiness;

pub(super) struct Health {
    handle: Handle,
    needs: Mutex<Vec<Readiness>>,
    /// Whether every kind has been counted since the replica started, or last lost the API server.
    has_caught_up: AtomicBool,
}

impl Health {
    pub(super) fn new(handle: Handle) -> Arc<Self> {
        Arc::new(Self {
            handle,
            needs: Mutex::default(),
            has_caught_up: AtomicBool::new(false),
        })
    }

    pub(super) fn need(&self, missing: Option<&str>) -> Readiness {
        let readiness = Readiness::new(missing);
        self.needs.lock().push(readiness.clone());
        readiness
    }

    /// Why the replica is not ready; empty if it is.
    pub(super) fn missing(&self) -> Vec<String> {
        let mut missing = Vec::from_iter(self.cache_missing());
        missing.extend(self.needs.lock().iter().filter_map(Readiness::missing));
        missing
    }

    /// Whether the replica does not even know which quotas apply, and so can decide nothing.
    pub(super) fn is_blind(&self) -> bool {
        self.handle.read().unready().is_some()
    }

    fn cache_missing(&self) -> Option<String> {
        let cache = self.handle.read();
        if let Some(reason) = cache.unready() {
            self.has_caught_up.store(false, Ordering::Relaxed);
            return Some(reason);
        }
        if self.has_caught_up.load(Ordering::Relaxed) {
            return None;
        }
        let missing = missing_to_catch_up(&cache);
        if missing.is_none() {
            self.has_caught_up.store(true, Ordering::Relaxed);
        }
        missing
    }
}

/// These keep a replica from turning ready, and never turn it unready. A quota on a new kind, or a
/// deleted CRD, must not make every replica unready at once.
fn missing_to_catch_up(cache: &Cache) -> Option<String> {
    if cache.lacks_definition() {
        return Some(format!(
            "{}: {}",
            GroupResource::CLUSTER_QUOTAS,
            Reason::NotServed
        ));
    }
    let (kind, reason) = cache.awaited_kind()?;
    Some(format!("{kind}: {reason}"))
}
