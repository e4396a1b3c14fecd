//! Consistent lists, which find the stored objects that no reservation accounts for.
//!
//! Such objects come from before the quota or a namespace's joining, and from a replica that died.

use std::collections::BTreeMap;
use std::time::Instant;

use kquota_evaluators::{Epoch, GroupResource};

use crate::rules::{REVIEW, Rule, retry_pause};

#[derive(Default)]
pub(super) struct ConsistentLists(BTreeMap<GroupResource, Lists>);

#[derive(Default)]
struct Lists {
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

pub(super) struct NewList {
    /// It skips the namespaces that the quota had by this epoch.
    pub since: Option<Epoch>,
}

impl ConsistentLists {
    pub(super) fn is_busy(&self) -> bool {
        self.0.values().any(|lists| lists.running.is_some())
    }

    /// Seed: whether every namespace that the quota has in this epoch has been listed.
    pub(super) fn covers(&self, kind: &GroupResource, epoch: Epoch) -> bool {
        let Some(done) = self.done(kind) else {
            return false;
        };
        done.epoch == epoch || !Rule::SeedOnNewEpoch.applies()
    }

    /// Seed: whether they have all been listed at `time` or later.
    pub(super) fn covers_since(&self, kind: &GroupResource, epoch: Epoch, time: Instant) -> bool {
        if !Rule::SeedBeforeRemoving.applies() {
            return true;
        }
        self.done(kind)
            .is_some_and(|done| done.epoch == epoch && done.from >= time)
    }

    /// Starts a list if one is needed for `epoch`, or for what was stored before `after`.
    pub(super) fn start(
        &mut self,
        kind: &GroupResource,
        epoch: Epoch,
        after: Option<Instant>,
        now: Instant,
    ) -> Option<NewList> {
        let is_covered = match after {
            Some(after) => self.covers_since(kind, epoch, after),
            None => self.covers(kind, epoch),
        };
        if is_covered {
            return None;
        }
        let lists = self.0.entry(kind.clone()).or_default();
        if lists.running.is_some() || lists.retry_at.is_some_and(|at| now < at) {
            return None;
        }
        // The namespaces of an earlier list can be skipped, if that was recent enough.
        let earlier = lists
            .done
            .filter(|done| after.is_none_or(|after| done.from >= after));
        let from = earlier.map_or(now, |done| done.from);
        lists.running = Some(Listing {
            epoch,
            from,
            for_request: after.is_none(),
        });
        Some(NewList {
            since: earlier.map(|done| done.epoch),
        })
    }

    pub(super) fn finish(&mut self, kind: &GroupResource, succeeded: bool, now: Instant) {
        let Some(lists) = self.0.get_mut(kind) else {
            return;
        };
        let Some(listing) = lists.running.take() else {
            return;
        };
        if succeeded {
            lists.done = Some(listing);
            lists.failures = 0;
            return;
        }
        let pause = retry_pause(lists.failures);
        lists.retry_at = Some(
            now + if listing.for_request {
                pause
            } else {
                pause.max(REVIEW)
            },
        );
        lists.failures = lists.failures.saturating_add(1);
    }

    pub(super) fn forget(&mut self) {
        for lists in self.0.values_mut() {
            lists.done = None;
        }
    }

    fn done(&self, kind: &GroupResource) -> Option<Listing> {
        self.0.get(kind)?.done
    }
}
