//! The watches on nodes and DeviceClasses. Nothing counts those, but charges depend on them.

use std::time::Duration;

use kquota_evaluators::{GroupResource, Limit, Quota, Version};

use super::{Cache, Observation, Reason, Unobserved, Watch};

impl Cache {
    /// What keeps one limit's usage from being known, if anything does.
    pub fn unobserved(&self, quota: &Quota, limit: &Limit) -> Option<Unobserved<'_>> {
        for kind in quota.inputs_of(limit) {
            let watch = if kind == limit.kind {
                self.kinds.get(&kind).map(|objects| &objects.watch)
            } else {
                self.lookups.get(&kind)
            };
            if let Some(found) = unobserved(&kind, watch) {
                return Some(found);
            }
        }
        self.has_dropped_part_of(quota, limit).then(|| Unobserved {
            kind: limit.kind.clone(),
            reason: &Reason::LargeObjects,
            since: Duration::MAX,
            was_listed: true,
        })
    }

    /// What keeps a quota's usage from being known, for each limit that something does.
    pub(super) fn unobserved_of<'c>(
        &'c self,
        quota: &'c Quota,
    ) -> impl Iterator<Item = Unobserved<'c>> {
        let limits = quota.limits().iter();
        limits.filter_map(move |limit| self.unobserved(quota, limit))
    }

    pub(crate) fn start_lookup(&mut self, kind: GroupResource) {
        self.lookups.insert(kind, Watch::default());
    }

    pub(crate) fn stop_lookup(&mut self, kind: &GroupResource) {
        self.lookups.remove(kind);
        self.touch_all();
    }

    pub(crate) fn advance_lookup(&mut self, kind: &GroupResource, version: Version) {
        if let Some(watch) = self.lookups.get_mut(kind) {
            watch.advance(version);
        }
    }

    pub(crate) fn observe_lookup(&mut self, kind: &GroupResource, observation: Observation) {
        let watch = self.lookups.get_mut(kind);
        if watch.is_some_and(|watch| watch.observe(kind, observation)) {
            self.changes.interests = true;
            self.touch_all();
        }
    }
}

/// A watch that has not been started is about to be.
fn unobserved<'c>(kind: &GroupResource, watch: Option<&'c Watch>) -> Option<Unobserved<'c>> {
    let (reason, since) = match watch {
        Some(watch) => (watch.observation.reason()?, watch.since.elapsed()),
        None => (&Reason::Listing, Duration::ZERO),
    };
    Some(Unobserved {
        kind: kind.clone(),
        reason,
        since,
        was_listed: watch.is_some_and(Watch::was_listed),
    })
}

#[cfg(test)]
mod tests;
