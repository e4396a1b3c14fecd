//! Requests that have just waited in vain for the cache, so that later ones need not.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_evaluators::GroupResource;

use crate::Request;

/// How long a wait in vain keeps later requests from waiting too.
const STILL_BEHIND: Duration = Duration::from_secs(5);

/// For each kind, when a request last gave up, unless one has been admitted since.
#[derive(Default)]
pub(super) struct GaveUp {
    anyone: BTreeMap<GroupResource, Instant>,
    /// A user's request waits longer than a controller's, so it goes only by other users'.
    user: BTreeMap<GroupResource, Instant>,
}

impl GaveUp {
    pub(super) fn note(&mut self, request: &Request, now: Instant) {
        self.anyone.insert(request.object.kind.clone(), now);
        if !request.sender.is_controller() {
            self.user.insert(request.object.kind.clone(), now);
        }
    }

    pub(super) fn forget(&mut self, request: &Request) {
        self.anyone.remove(&request.object.kind);
        self.user.remove(&request.object.kind);
    }

    pub(super) fn has_just(&self, request: &Request, now: Instant) -> bool {
        let earlier = if request.sender.is_controller() {
            &self.anyone
        } else {
            &self.user
        };
        let gave_up = earlier.get(&request.object.kind);
        gave_up.is_some_and(|at| now < *at + STILL_BEHIND)
    }
}
