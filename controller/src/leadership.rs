//! Whether this replica may act as the leader.

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Leadership {
    /// A time, not a flag: whoever would clear a flag may be stuck in a call, or frozen.
    until: Mutex<Option<Instant>>,
    announced: watch::Sender<bool>,
}

impl Leadership {
    pub(crate) fn is_leading(&self) -> bool {
        self.until().is_some_and(|until| Instant::now() < until)
    }

    pub(crate) fn until(&self) -> Option<Instant> {
        *self.until.lock()
    }

    /// Returns whether that began or ended this replica's lead.
    pub(crate) fn set(&self, until: Option<Instant>) -> bool {
        *self.until.lock() = until;
        let is_leading = self.is_leading();
        self.announced
            .send_if_modified(|known| std::mem::replace(known, is_leading) != is_leading)
    }

    pub(crate) fn changes(&self) -> watch::Receiver<bool> {
        self.announced.subscribe()
    }
}

/// Whether a replica holds the Lease.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It does.
    Leader,
    /// Another does, or none.
    Follower,
}
