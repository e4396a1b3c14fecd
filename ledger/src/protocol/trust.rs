//! Whether a replica's cache counts all that the ledger no longer holds room for.

use kquota_evaluators::{GroupResource, Version};

use super::{Account, Queued};
use crate::rules::Rule;
use crate::{CachedQuota, View};

impl Account {
    /// Whether the cache is at or past `seen` for `kind`, and for all that decides what the quota
    /// covers.
    pub(crate) fn caught_up(
        &self,
        view: &impl View,
        cached: &CachedQuota,
        kind: &GroupResource,
    ) -> bool {
        // Grow: a kind that is not synced has no usage, even if nothing was ever settled.
        let is_synced = view.progress(kind).is_some();
        is_synced && self.reached(view, kind) && self.knows_membership(view, cached)
    }

    /// Grow: whether the cache has the spec and the namespaces that any other replica has gained
    /// room under.
    pub(super) fn knows_membership(&self, view: &impl View, cached: &CachedQuota) -> bool {
        self.reached(view, &GroupResource::NAMESPACES)
            && self.reached(view, &cached.quota.name().kind.resource())
    }

    /// Grow: whether the cache of a kind is at or past `seen`.
    pub(super) fn reached(&self, view: &impl View, kind: &GroupResource) -> bool {
        if !Rule::WaitForSeen.applies() {
            return true;
        }
        let Some(required) = self.required_version(kind) else {
            return true; // No hold was ever settled for this kind, so no cache can have missed one.
        };
        view.progress(kind)
            .is_some_and(|reached| reached >= required)
    }

    /// The ledger's `seen`, or what this replica's next write will raise that to.
    pub(crate) fn required_version(&self, kind: &GroupResource) -> Option<Version> {
        let shared = self
            .mirror
            .stored()
            .and_then(|stored| stored.ledger.seen.get(kind));
        let own = self.seen.get(kind);
        shared.into_iter().chain(own).max().copied()
    }

    /// Whether room in resources of this kind may be gained on the cache's word.
    pub(super) fn trusts(
        &self,
        view: &impl View,
        cached: &CachedQuota,
        kind: &GroupResource,
    ) -> bool {
        // Seed: objects from before this epoch had no reservations, so only a list puts them under
        // `seen`.
        self.lists.covers(kind, cached.epoch) && self.caught_up(view, cached, kind)
    }

    /// Whether the cache is trusted for every kind that a request's resources are counted from.
    pub(super) fn trusts_for(
        &self,
        view: &impl View,
        cached: &CachedQuota,
        queued: Queued,
    ) -> bool {
        let mut kinds = cached.competing_kinds(&queued.request.object.kind, &queued.charge.amount);
        kinds.all(|kind| self.trusts(view, cached, kind))
    }
}
