//! Consistent lists, which find the stored objects that no reservation accounts for.
//!
//! Such objects were stored before the quota existed, or before their namespace joined it, or were
//! admitted by a replica that died. The highest version in a list raises `seen`, so that every
//! replica must count those objects before it takes more room.

use std::collections::BTreeMap;
use std::time::Instant;

use kquota_evaluators::{Epoch, GroupResource, Rule};

use super::message::ListScope;
use super::timing::{REVIEW, retry_pause};

#[derive(Default)]
pub(super) struct ConsistentLists {
    by_resource: BTreeMap<GroupResource, Lists>,
    /// Whether a ledger of the quota has been deleted.
    has_lost_ledger: bool,
}

#[derive(Default)]
struct Lists {
    done: Option<List>,
    running: Option<List>,
    /// Whether the ledger was deleted after the running list began.
    is_running_too_early: bool,
    retry_at: Option<Instant>,
    failures: u32,
}

#[derive(Clone, Copy)]
struct List {
    epoch: Epoch,
    /// Every namespace that the quota has in that epoch was listed at this time or later, or joined
    /// empty after it. `None` if lists that were made for other quotas may have stood in.
    from: Option<Instant>,
    /// Whether a request waits for the list, so that a failure is retried sooner.
    is_for_request: bool,
}

impl List {
    fn is_from(self, time: Instant) -> bool {
        self.from.is_some_and(|from| from >= time)
    }
}

impl ConsistentLists {
    pub(super) fn is_busy(&self) -> bool {
        self.by_resource.values().any(|it| it.running.is_some())
    }

    /// Whether every namespace that may have brought objects into this epoch has been listed.
    pub(super) fn covers(&self, resource: &GroupResource, epoch: Epoch) -> bool {
        let Some(done) = self.done(resource) else {
            return false;
        };
        done.epoch == epoch || !Rule::ListOnNewEpoch.applies()
    }

    /// Whether every namespace that the quota has in this epoch was listed at `time` or later, or
    /// joined empty after that list began.
    pub(super) fn covers_since(
        &self,
        resource: &GroupResource,
        epoch: Epoch,
        time: Instant,
    ) -> bool {
        if !Rule::ListBeforeRemoving.applies() {
            return true;
        }
        let done = self.done(resource);
        done.is_some_and(|done| done.epoch == epoch && done.is_from(time))
    }

    /// Starts a list if one is needed for `epoch`, or for what was stored before the time `after`.
    pub(super) fn start(
        &mut self,
        resource: &GroupResource,
        epoch: Epoch,
        after: Option<Instant>,
        now: Instant,
    ) -> Option<ListScope> {
        let is_covered = match after {
            Some(after) => self.covers_since(resource, epoch, after),
            None => self.covers(resource, epoch),
        };
        if is_covered {
            return None;
        }
        let lists = self.by_resource.entry(resource.clone()).or_default();
        if lists.running.is_some() || lists.retry_at.is_some_and(|at| now < at) {
            return None;
        }
        let is_recent = |done: &List| after.is_none_or(|after| done.is_from(after));
        let (scope, from) = match lists.done.filter(is_recent) {
            // A namespace that is not in the earlier list joined after it. So any list that covers
            // that namespace is later than the earlier list too.
            Some(earlier) => (ListScope::Unlisted, earlier.from),
            // Never over: a list that was made for another quota can be older than what a dead
            // replica admitted, or than what a deleted ledger had seen.
            None if after.is_some() || self.has_lost_ledger => (ListScope::All, Some(now)),
            None => (ListScope::Unlisted, None),
        };
        lists.running = Some(List {
            epoch,
            from,
            is_for_request: after.is_none(),
        });
        Some(scope)
    }

    pub(super) fn finish(&mut self, resource: &GroupResource, succeeded: bool, now: Instant) {
        let Some(lists) = self.by_resource.get_mut(resource) else {
            return;
        };
        let Some(list) = lists.running.take() else {
            return;
        };
        let was_too_early = std::mem::take(&mut lists.is_running_too_early);
        if succeeded {
            lists.done = (!was_too_early).then_some(list);
            lists.failures = 0;
            return;
        }
        let mut pause = retry_pause(lists.failures);
        if !list.is_for_request {
            pause = pause.max(REVIEW);
        }
        lists.retry_at = Some(now + pause);
        lists.failures = lists.failures.saturating_add(1);
    }

    /// Voids every list, because the ledger has been deleted.
    pub(super) fn forget(&mut self) {
        for lists in self.by_resource.values_mut() {
            lists.done = None;
            lists.is_running_too_early = lists.running.is_some();
        }
        self.has_lost_ledger = true;
    }

    fn done(&self, resource: &GroupResource) -> Option<List> {
        self.by_resource.get(resource)?.done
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

        assert_eq!(lists.start(pods, epoch, None, now), Some(ListScope::All));
        lists.finish(pods, true, now);
        assert!(lists.covers(pods, epoch));
    }
}
