//! The watches on nodes and DeviceClasses. Nothing counts those, but charges depend on them.

use std::time::Duration;

use kquota_evaluators::cost::DeviceClasses;
use kquota_evaluators::{GroupResource, Limit, Nodes, Quota, Version};

use super::{Cache, Observation, Reason, Unobserved, Watch};

impl Cache {
    /// What keeps one limit's usage from being known, if anything does.
    pub fn unobserved(&self, quota: &Quota, limit: &Limit) -> Option<Unobserved<'_>> {
        let counted = self.kinds.get(&limit.kind).map(|objects| &objects.watch);
        let of_lookup = |kind: GroupResource| unobserved(&kind, self.lookups.get(&kind));
        let mut found = unobserved(&limit.kind, counted);
        if quota.node_pool().is_some() {
            found = found.or_else(|| of_lookup(Nodes::KIND));
        }
        if limit.needs_device_classes() {
            found = found.or_else(|| of_lookup(DeviceClasses::KIND));
        }
        found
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
        was_listed: watch.is_some_and(|watch| watch.version > Version(0)),
    })
}

#[cfg(test)]
mod tests;
