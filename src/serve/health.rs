//! Whether a replica can decide, and if not, why.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kquota_controller::{Cache, Handle, SyncProblem};
use kquota_evaluators::GroupResource;
use kquota_webhook::Readiness;
use parking_lot::Mutex;

/// How long a replica waits for its other watches, once those of namespaces and quotas are back
/// from an outage. It covers a call that times out (10 s) and the longest backoff (8 s). The
/// wait must end, or one broken kind would keep every replica out of the Service.
const RECOVERY: Duration = Duration::from_secs(20);

pub(super) struct Health {
    handle: Handle,
    checks: Mutex<Vec<Readiness>>,
    started: AtomicBool,
}

impl Health {
    pub(super) fn new(handle: Handle) -> Arc<Self> {
        Arc::new(Self {
            handle,
            checks: Mutex::default(),
            started: AtomicBool::new(false),
        })
    }

    /// Adds checks that must pass for the replica to be ready.
    pub(super) fn require(&self, checks: impl IntoIterator<Item = Readiness>) {
        self.checks.lock().extend(checks);
    }

    /// Why the replica is not ready; empty if it is.
    pub(super) fn missing(&self) -> Vec<String> {
        let mut missing = Vec::from_iter(self.cache_missing());
        missing.extend(self.checks.lock().iter().filter_map(Readiness::missing));
        missing
    }

    /// Whether the replica does not even know which quotas apply, and so can decide nothing.
    pub(super) fn is_blind(&self) -> bool {
        self.handle.read().unready().is_some()
    }

    fn cache_missing(&self) -> Option<String> {
        let cache = self.handle.read();
        if let Some(reason) = cache.unready() {
            return Some(reason);
        }
        if self.started.load(Ordering::Relaxed) {
            return missing_after_outage(&cache);
        }
        let missing = missing_at_start(&cache);
        if missing.is_none() {
            self.started.store(true, Ordering::Relaxed);
        }
        missing
    }
}

/// The checks that count only at start-up. A quota on a new resource, or a deleted CRD, must not
/// make every replica unready at once.
fn missing_at_start(cache: &Cache) -> Option<String> {
    if cache.lacks_definition() {
        return Some(format!(
            "{}: {}",
            GroupResource::CLUSTER_QUOTAS,
            SyncProblem::NotServed
        ));
    }
    cache
        .still_listing()
        .map(|kind| format!("{kind}: {}", SyncProblem::Listing))
}

/// A replica that joined the Service before it counts pods again would refuse pods that fit.
fn missing_after_outage(cache: &Cache) -> Option<String> {
    if cache.unchanged_for(None) >= RECOVERY {
        return None;
    }
    let recovering = cache.still_recovering()?;
    Some(format!("{}: {}", recovering.resource, recovering.reason))
}
