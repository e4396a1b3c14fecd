//! Whether overdue room has kept any request out. A holder is paused only if it has.
//!
//! The request and the holder may reach different replicas, so a replica that turns a request away
//! raises the ledger's `keptOut`.

use std::time::{Duration, Instant};

/// The count is raised once in this time at most, since that takes a write.
const REPORT_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct KeptOut {
    /// When a request was last kept out, here or elsewhere.
    latest: Option<Instant>,
    /// The count in the ledger, once the ledger has been read.
    count: Option<u64>,
    risen_at: Option<Instant>,
    is_unreported: bool,
}

impl KeptOut {
    pub(super) fn note(&mut self, now: Instant) {
        self.latest = Some(now);
        if self
            .risen_at
            .is_none_or(|risen| now >= risen + REPORT_EVERY)
        {
            self.is_unreported = true;
        }
    }

    /// Takes in the ledger's count.
    pub(super) fn observe(&mut self, count: u64, now: Instant) {
        let known = self.count.replace(count);
        if known.is_some_and(|known| count > known) {
            self.latest = Some(now);
            self.risen_at = Some(now);
            self.is_unreported = false;
        }
    }

    pub(super) fn is_unreported(&self) -> bool {
        self.is_unreported
    }

    /// The count for the next write.
    pub(super) fn count_to_write(&self) -> Option<u64> {
        let count = self.count.unwrap_or_default();
        let count = count.saturating_add(self.is_unreported.into());
        (count > 0).then_some(count)
    }

    pub(super) fn happened_within(&self, period: Duration, now: Instant) -> bool {
        self.latest
            .is_some_and(|latest| now.saturating_duration_since(latest) <= period)
    }
}
