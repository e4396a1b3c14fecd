//! Whether all that a limit depends on is synced: the resource that it counts, and any lookups. A
//! lookup is a watch on nodes, DeviceClasses or workloads, which are not counted but decide charges
//! and baselines.

use std::time::Duration;

use kquota_evaluators::{GroupResource, Limit, Quota, Rule, Version};

use super::{Cache, SyncProblem, SyncState, Unsynced, Watch};

impl Cache {
    /// What keeps one limit's usage from being known, if anything does.
    pub fn unsynced(&self, quota: &Quota, limit: &Limit) -> Option<Unsynced<'_>> {
        for resource in quota.inputs_of(limit) {
            let watch = if resource == limit.resource {
                self.resources.get(&resource).map(|objects| &objects.watch)
            } else {
                self.lookups.get(&resource)
            };
            if let Some(found) = unsynced(&resource, watch) {
                return Some(found);
            }
        }
        // Never over: an object that has not been read with a Meter's terms only seems to be free.
        if let Some(reason) = self.unread(limit)
            && Rule::WaitForFields.applies()
        {
            return Some(Unsynced {
                resource: limit.resource.clone(),
                reason,
                since: self.terms_changed.map_or(Duration::MAX, |at| at.elapsed()),
                was_listed: true,
            });
        }
        // Until the workloads are known no room is kept for them, and a rival could take it. A list
        // that fails is not waited for, since no ceiling rests on it.
        if quota.follows_workloads()
            && limit.resource == GroupResource::PODS
            && let Some(resource) = self.unlisted_workloads()
        {
            return unsynced(&resource, self.lookups.get(&resource));
        }
        self.has_dropped_part_of(quota, limit).then(|| Unsynced {
            resource: limit.resource.clone(),
            reason: &SyncProblem::LargeObjects,
            since: Duration::MAX,
            was_listed: true,
        })
    }

    /// What keeps a quota's usage from being known, for each limit that something does.
    pub(super) fn unsynced_of<'c>(
        &'c self,
        quota: &'c Quota,
    ) -> impl Iterator<Item = Unsynced<'c>> {
        let limits = quota.limits().iter();
        limits.filter_map(move |limit| self.unsynced(quota, limit))
    }

    pub(crate) fn start_lookup(&mut self, resource: GroupResource) {
        self.lookups.insert(resource, Watch::default());
    }

    pub(crate) fn stop_lookup(&mut self, resource: &GroupResource) {
        self.lookups.remove(resource);
        self.touch_all();
    }

    pub(crate) fn advance_lookup(&mut self, resource: &GroupResource, version: Version) {
        if let Some(watch) = self.lookups.get_mut(resource) {
            watch.advance(version);
        }
    }

    pub(crate) fn set_lookup_state(&mut self, resource: &GroupResource, sync_state: SyncState) {
        let watch = self.lookups.get_mut(resource);
        if watch.is_some_and(|watch| watch.observe(resource, sync_state)) {
            self.changes.requirements = true;
            self.touch_all();
        }
    }
}

/// A watch that has not been started is about to be.
fn unsynced<'c>(resource: &GroupResource, watch: Option<&'c Watch>) -> Option<Unsynced<'c>> {
    let (reason, since) = match watch {
        Some(watch) => (watch.sync_state.reason()?, watch.since.elapsed()),
        None => (&SyncProblem::Listing, Duration::ZERO),
    };
    Some(Unsynced {
        resource: resource.clone(),
        reason,
        since,
        was_listed: watch.is_some_and(Watch::was_listed),
    })
}

#[cfg(test)]
mod tests;
