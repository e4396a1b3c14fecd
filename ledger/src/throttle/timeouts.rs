//! Remembers that a request has just waited in vain for the cache, so that later ones need not.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_evaluators::GroupResource;

use crate::protocol::message::Request;

/// How long a wait in vain keeps later requests from waiting too.
const STILL_BEHIND: Duration = Duration::from_secs(5);
/// How long such a later request still waits.
const SHORT_WAIT: Duration = Duration::from_millis(100);

/// For each resource, when a request last gave up, unless one has been admitted since.
#[derive(Default)]
pub(super) struct Timeouts {
    anyone: BTreeMap<GroupResource, Instant>,
    /// A user's request waits longer than a controller's, so it goes only by other users'.
    user: BTreeMap<GroupResource, Instant>,
}

impl Timeouts {
    pub(super) fn note(&mut self, request: &Request, now: Instant) {
        self.anyone.insert(request.object.resource.clone(), now);
        if !request.sender.is_controller() {
            self.user.insert(request.object.resource.clone(), now);
        }
    }

    pub(super) fn forget(&mut self, request: &Request) {
        self.anyone.remove(&request.object.resource);
        self.user.remove(&request.object.resource);
    }

    /// Whether a request has waited long enough for a cache that an earlier one gave up on.
    pub(super) fn is_in_vain(&self, request: &Request, arrived: Instant, now: Instant) -> bool {
        // A request that has had its whole wait is told only that the cache is behind.
        if now < arrived + SHORT_WAIT || now >= request.deadline {
            return false;
        }
        let earlier = if request.sender.is_controller() {
            &self.anyone
        } else {
            &self.user
        };
        let gave_up = earlier.get(&request.object.resource);
        gave_up.is_some_and(|at| now < *at + STILL_BEHIND)
    }
}
