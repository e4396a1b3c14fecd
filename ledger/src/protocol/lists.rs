//! Consistent lists, which find the stored objects that no reservation accounts for.
//!
//! Such objects come from before the quota or a namespace's joining, and from a replica that died.

use std::collections::BTreeMap;
use std::time::Instant;

use kquota_evaluators::{Epoch, GroupResource};

use crate::rules::{REVIEW, Rule, retry_pause};

#[derive(Default)]
pub(super) struct ConsistentLists {
    kinds: BTreeMap<GroupResource, Lists>,
    /// Whether a ledger of the quota has been lost.
    has_lost_ledger: bool,
}

#[derive(Default)]
struct Lists {
    done: Option<Listing>,
    running: Option<Listing>,
    /// Whether the ledger was lost after the running list began.
    is_overtaken: bool,
    retry_at: Option<Instant>,
    failures: u32,
}

#[derive(Clone, Copy)]
struct Listing {
    epoch: Epoch,
    /// Every namespace of the quota in that epoch has been listed at this time or later. `None` if
    /// lists that were made for other quotas may have stood in.
    from: Option<Instant>,
    is_fresh: bool,
    for_request: bool,
}

impl Listing {
    fn is_from(self, time: Instant) -> bool {
        self.from.is_some_and(|from| from >= time)
    }
}

pub(super) struct NewList {
    /// It skips the namespaces that the quota had by this epoch.
    pub since: Option<Epoch>,
}

impl ConsistentLists {
    pub(super) fn is_busy(&self) -> bool {
        self.kinds.values().any(|lists| lists.running.is_some())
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
            .is_some_and(|done| done.epoch == epoch && done.is_from(time))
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
        let lists = self.kinds.entry(kind.clone()).or_default();
        if lists.running.is_some() || lists.retry_at.is_some_and(|at| now < at) {
            return None;
        }
        // The namespaces of an earlier list can be skipped, if that was recent enough.
        let earlier = lists
            .done
            .filter(|done| after.is_none_or(|after| done.is_from(after)));
        // Seed: a list that was made for another quota can be older than what a dead replica
        // admitted, or a lost ledger had seen. But one that covers a namespace which joined after
        // the earlier list is later than that too.
        let is_fresh = earlier.is_none() && (after.is_some() || self.has_lost_ledger);
        let from = match earlier {
            Some(earlier) => earlier.from,
            None => is_fresh.then_some(now),
        };
        lists.running = Some(Listing {
            epoch,
            from,
            is_fresh,
            for_request: after.is_none(),
        });
        Some(NewList {
            since: earlier.map(|done| done.epoch),
        })
    }

    /// Whether the list that is running must be made now, whatever has been listed before.
    pub(super) fn must_be_fresh(&self, kind: &GroupResource) -> bool {
        let running = self.kinds.get(kind).and_then(|lists| lists.running);
        running.is_some_and(|listing| listing.is_fresh)
    }

    pub(super) fn finish(&mut self, kind: &GroupResource, succeeded: bool, now: Instant) {
        let Some(lists) = self.kinds.get_mut(kind) else {
            return;
        };
        let Some(listing) = lists.running.take() else {
            return;
        };
        let is_overtaken = std::mem::take(&mut lists.is_overtaken);
        if succeeded {
            lists.done = (!is_overtaken).then_some(listing);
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
        for lists in self.kinds.values_mut() {
            lists.done = None;
            lists.is_overtaken = lists.running.is_some();
        }
        self.has_lost_ledger = true;
    }

    fn done(&self, kind: &GroupResource) -> Option<Listing> {
        self.kinds.get(kind)?.done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_began_before_the_ledger_was_lost_is_followed_by_a_fresh_one() {
        let (pods, epoch, now) = (&GroupResource::PODS, Epoch(1), Instant::now());
        let mut lists = ConsistentLists::default();
        lists.start(pods, epoch, None, now);
        lists.forget();
        lists.finish(pods, true, now);
        assert!(!lists.covers(pods, epoch));

        lists.start(pods, epoch, None, now);
        assert!(lists.must_be_fresh(pods));
        lists.finish(pods, true, now);
        assert!(lists.covers(pods, epoch));
    }
}
