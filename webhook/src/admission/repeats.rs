//! Finds the creates that Kubernetes' controllers repeat, when their caches lack what they have just
//! made.
//!
//! The API server checks a name only after admission. If such a create were admitted, it would hold
//! room for 40 s, and pass for the next pod of its workload. If it were refused, it would count
//! against a team that has lost nothing.

use std::time::{Duration, Instant};

use kquota_controller::Handle;
use kquota_evaluators::GroupResource;
use tokio::sync::Semaphore;
use tokio::time::timeout_at;

use super::review::Write;

/// The rest of a controller's time is left for the ledger.
const READ_WAIT: Duration = Duration::from_millis(500);
/// A tenant can have a controller send many creates at once.
const READS_AT_ONCE: usize = 8;

pub(super) struct Repeats {
    handle: Handle,
    reads: Semaphore,
}

impl Repeats {
    pub(super) fn new(handle: Handle) -> Self {
        Self {
            handle,
            reads: Semaphore::new(READS_AT_ONCE),
        }
    }

    /// Whether a controller creates an object that exists. kquota's cache can lack it too, so only a
    /// consistent read tells. Without that read, the create is taken for a new one.
    pub(super) async fn is_repeat(&self, write: &Write, deadline: Instant) -> bool {
        if !may_be_repeat(write) {
            return false;
        }
        let Ok(_permit) = self.reads.try_acquire() else {
            return false;
        };
        let deadline = deadline.min(Instant::now() + READ_WAIT);
        let read = timeout_at(deadline.into(), self.handle.read_object(&write.object));
        matches!(read.await, Ok(Ok(Some(_))))
    }
}

fn may_be_repeat(write: &Write) -> bool {
    let has_random_name =
        write.object.resource == GroupResource::PODS && write.workload.kind != "StatefulSet";
    write.sender.is_controller() && write.old.is_none() && !has_random_name
}
