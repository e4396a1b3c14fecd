//! Consistent lists, which find the stored objects that no reservation accounts for.
//!
//! Such objects come from before the quota or a namespace's joining, and from a replica that died.

use std::collections::BTreeMap;
use std::time::Instant;

use kquota_evaluators::{Epoch, GroupResource};

use crate::rules::{REVIEW, Rule, retry_pause};

#[derive(Default)]
pub struct Seeds(BTreeMap<GroupResource, Seed>);

#[derive(Default)]
struct Seed {
    done: Option<Listing>,
    running: Option<Listing>,
    retry_at: Option<Instant>,
    failures: u32,
}

#[derive(Clone, Copy)]
struct Listing {
    epoch: Epoch,
    /// Every namespace of the quota in that epoch has been listed at this time or later.
    from: Instant,
    for_request: bool,
}

impl Seeds {
    pub fn is_busy(&self) -> bool {
        self.0.values().any(|seed| seed.running.is_some())
    }

    pub fn covers(&self, kind: &GroupResource, epoch: Epoch) -> bool {
        self.done(kind).is_some_and(|done| done.epoch == epoch || !Rule::SeedOnPolicyChange.applies())
    }

    pub fn covers_since(&self, kind: &GroupResource, epoch: Epoch, time: Instant) -> bool {
        self.done(kind).is_some_and(|done| done.epoch == epoch && done.from >= time)
            || !Rule::SeedBeforeRemoving.applies()
    }

    /// Starts a list if one is needed for `epoch`, or for what was stored before `after`. Returns the epoch whose
    /// namespaces it can skip.
    pub fn start(
        &mut self,
        kind: &GroupResource,
        epoch: Epoch,
        after: Option<Instant>,
        now: Instant,
    ) -> Option<Option<Epoch>> {
        if after.map_or(self.covers(kind, epoch), |after| self.covers_since(kind, epoch, after)) {
            return None;
        }
        let seed = self.0.entry(kind.clone()).or_default();
        if seed.running.is_some() || seed.retry_at > Some(now) {
            return None;
        }
        let earlier = seed.done.filter(|done| Some(done.from) >= after);
        seed.running =
            Some(Listing { epoch, from: earlier.map_or(now, |done| done.from), for_request: after.is_none() });
        Some(earlier.map(|done| done.epoch))
    }

    pub fn finish(&mut self, kind: &GroupResource, succeeded: bool, now: Instant) {
        let Some(seed) = self.0.get_mut(kind) else { return };
        let Some(listing) = seed.running.take() else { return };
        if succeeded {
            seed.done = Some(listing);
            seed.failures = 0;
            return;
        }
        let pause = retry_pause(seed.failures);
        seed.retry_at = Some(now + if listing.for_request { pause } else { pause.max(REVIEW) });
        seed.failures = seed.failures.saturating_add(1);
    }

    pub fn forget(&mut self) {
        self.0.values_mut().for_each(|seed| seed.done = None);
    }

    fn done(&self, kind: &GroupResource) -> Option<Listing> {
        self.0.get(kind)?.done
    }
}
