//! One replica's state for one quota's ledger, and when its cache may be trusted.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_evaluators::{GroupResource, ObjectKey, Rule, Uid, Version};

use super::cache::{Cache, CachedQuota};
use super::cached_ledger::{CachedLedger, VersionWentBack};
use super::context::{Queued, QuotaContext};
use super::lists::ConsistentLists;
use super::message::{Action, Failure, Request, RequestId, StoredLedger};
use super::prefetched::Prefetched;
use super::reservations::Reservations;
use super::seen_checks::SeenChecks;
use super::writer::Writer;

/// All that one replica knows and owes for one quota.
#[derive(Default)]
pub(crate) struct LedgerState {
    /// The latest known version of the ledger.
    pub(super) cached: CachedLedger,
    /// The room that requests have taken, for objects that have not been seen stored.
    pub(super) reservations: Reservations,
    /// The room in this replica's hold that no request has taken yet.
    pub(super) prefetched: Prefetched,
    pub(super) writer: Writer,
    pub(super) lists: ConsistentLists,
    pub(super) seen_checks: SeenChecks,
    /// The versions that every write must raise the ledger's `seen` to.
    pub(super) seen: BTreeMap<GroupResource, Version>,
    /// The quota's generation and its last relabelling, when new reservations were last tested.
    shares_version: Option<(i64, Option<Version>, Version)>,
}

/// Raises the version of one resource in `seen`, and never lowers it.
pub(super) fn raise(
    seen: &mut BTreeMap<GroupResource, Version>,
    resource: &GroupResource,
    version: Version,
) {
    if seen.get(resource).copied().unwrap_or_default() < version {
        seen.insert(resource.clone(), version);
    }
}

/// When the cache may be trusted.
impl LedgerState {
    /// Whether room may be taken for a request on the cache's word.
    pub(crate) fn trusts_for(
        &self,
        cache: &impl Cache,
        quota: &CachedQuota,
        queued: Queued,
    ) -> bool {
        let own = &queued.request.object.resource;
        let mut resources = quota.competing_resources(own, &queued.charge.amount);
        resources.all(|resource| self.trusts(cache, quota, resource))
    }

    /// Whether the cache counts every object of a resource that no hold covers.
    pub(super) fn trusts(
        &self,
        cache: &impl Cache,
        quota: &CachedQuota,
        resource: &GroupResource,
    ) -> bool {
        // Never over: objects from before this epoch had no reservations, so only a list puts them
        // under `seen`.
        self.lists.covers(resource, quota.epoch) && self.caught_up(cache, quota, resource)
    }

    /// Whether the cache has reached `seen` for a resource, the namespaces and the quota itself.
    pub(super) fn caught_up(
        &self,
        cache: &impl Cache,
        quota: &CachedQuota,
        resource: &GroupResource,
    ) -> bool {
        // Never over: the usage of a resource that is not synced is unknown, whatever `seen` says.
        let is_synced = cache.progress(resource).is_some();
        is_synced && self.reached(cache, resource) && self.knows_membership(cache, quota)
    }

    /// Whether the cache has the spec and the namespaces that any replica has taken room under.
    pub(super) fn knows_membership(&self, cache: &impl Cache, quota: &CachedQuota) -> bool {
        self.reached(cache, &GroupResource::NAMESPACES)
            && self.reached(cache, &quota.quota.name().kind.resource())
    }

    fn reached(&self, cache: &impl Cache, resource: &GroupResource) -> bool {
        if !Rule::WaitForSeen.applies() {
            return true;
        }
        let Some(required) = self.required_version(resource) else {
            return true; // No object of this resource was ever settled, so no cache can miss one.
        };
        let reached = cache.progress(resource);
        reached.is_some_and(|reached| reached >= required)
    }

    /// The ledger's `seen` for a resource, or what this replica's next write will raise that to.
    pub(crate) fn required_version(&self, resource: &GroupResource) -> Option<Version> {
        let stored = self.cached.ledger().and_then(|it| it.seen.get(resource));
        let own = self.seen.get(resource);
        stored.into_iter().chain(own).max().copied()
    }
}

/// The life of a reservation.
impl LedgerState {
    /// Takes in changes to the quota, and gives up the room whose time has run out. It must be called
    /// before any room is taken.
    pub(crate) fn refresh(&mut self, context: &QuotaContext<impl Cache>) {
        self.follow_membership(context);
        let shares_version = context
            .shares()
            .map(|it| (it.generation, it.floors_revision, it.relabelled_version));
        let has_changed =
            std::mem::replace(&mut self.shares_version, shares_version) != shares_version;
        // Never over: earlier room was tested against other floors, or for other members.
        if has_changed && Rule::MarkEarlierRoom.applies() {
            self.reservations.mark_untested();
            self.writer.renew_at_once();
        }
        self.prefetched.expire(context.now);
    }

    /// Never over: once this replica writes, no other takes room under an earlier spec, or without
    /// counting a namespace that has joined.
    fn follow_membership(&mut self, context: &QuotaContext<impl Cache>) {
        if let Some(quota) = &context.quota {
            let quotas = quota.quota.name().kind.resource();
            raise(&mut self.seen, &quotas, quota.quota_version);
            raise(
                &mut self.seen,
                &GroupResource::NAMESPACES,
                quota.namespaces_version,
            );
        }
    }

    /// Reserves the room that the last write gained for some of the `queue`. Returns those requests,
    /// each with the time until which it may be admitted.
    pub(crate) fn take_gained(
        &mut self,
        context: &QuotaContext<impl Cache>,
        queue: &[Queued],
    ) -> BTreeMap<RequestId, Instant> {
        let mut gained = self.writer.collect(&mut self.prefetched, context.now);
        if context.enforced().is_none() {
            gained.clear();
        }
        for queued in queue.iter().filter(|it| gained.contains_key(&it.id)) {
            self.reservations.add(*queued, context.cache);
        }
        gained
    }

    /// Reserves prefetched room for a request, if there is enough. Returns the time until which the
    /// request may be admitted.
    pub(crate) fn take_prefetched(
        &mut self,
        context: &QuotaContext<impl Cache>,
        queued: Queued,
    ) -> Option<Instant> {
        let until = self.prefetched.spend(queued.member, queued.charge)?;
        // Never over: the room becomes a reservation at once, so that the next hold covers it.
        self.reservations.add(queued, context.cache);
        Some(until)
    }

    /// Starts the clock on a request's reservation if it was `admitted`, and otherwise drops it.
    pub(crate) fn conclude(&mut self, id: RequestId, request: &Request, admitted: Option<Instant>) {
        self.reservations.conclude(id, request, admitted);
    }

    /// Ends the reservations that this sight of an object settles, and returns whether there were
    /// any. Their room stays in the ledger until the next write.
    pub(crate) fn settle(
        &mut self,
        object: &ObjectKey,
        uid: &Uid,
        version: Version,
        now: Instant,
    ) -> bool {
        let is_settled = self.reservations.settle(object, uid, version);
        if is_settled {
            // Never over: from the next write on, only a cache that counts this object is trusted.
            raise(&mut self.seen, &object.resource, version);
            self.writer.reservation_ended(now);
        }
        is_settled
    }

    /// Settles every reservation whose object the cache shows, as after a new list.
    pub(crate) fn settle_from(&mut self, cache: &impl Cache, now: Instant) {
        for object in self.reservations.objects() {
            if let Some((uid, version)) = cache.stored(&object) {
                self.settle(&object, uid, version, now);
            }
        }
    }
}

/// The reads that the protocol needs, and their results.
impl LedgerState {
    /// Asks for the reads that are due. `unserved` are the requests that wait for a ledger write.
    pub(crate) fn start_reads(
        &mut self,
        context: &QuotaContext<impl Cache>,
        unserved: &[Queued],
        actions: &mut Vec<Action>,
    ) {
        self.seen_checks
            .start(context, self.cached.stored(), actions);
        self.start_lists(context, unserved, actions);
        for object in self.reservations.start_reads(context.now) {
            actions.push(Action::ReadObject(context.uid.clone(), object));
        }
        if self.writer.is_busy() {
            return;
        }
        if !unserved.is_empty() {
            self.cached.read_if_unread();
        }
        if self.cached.start_read(context.now) {
            actions.push(Action::ReadLedger(context.uid.clone()));
        }
    }

    /// Lists the resources that requests wait for, and those that abandoned holds have room for.
    fn start_lists(
        &mut self,
        context: &QuotaContext<impl Cache>,
        unserved: &[Queued],
        actions: &mut Vec<Action>,
    ) {
        let Some(quota) = &context.quota else {
            return;
        };
        // Never over: a namespace that joins empty starts no epoch, and so voids no list. A list that
        // began without it would miss what a dead replica admitted there.
        if !self.knows_membership(context.cache, quota) && Rule::ListKnownNamespaces.applies() {
            return;
        }
        let mut wanted = Vec::new();
        for Queued {
            request, charge, ..
        } in unserved
        {
            let resources = quota.competing_resources(&request.object.resource, &charge.amount);
            wanted.extend(resources.map(|resource| (resource, None)));
        }
        for (_, hold, abandoned_at) in self.cached.abandoned(context.replica, context.now) {
            let resources = hold
                .amount
                .names()
                .flat_map(|name| quota.counted_from(name));
            wanted.extend(resources.map(|resource| (resource, Some(abandoned_at))));
        }
        for (resource, after) in wanted {
            if let Some(scope) = self.lists.start(resource, quota.epoch, after, context.now) {
                actions.push(Action::List(context.uid.clone(), resource.clone(), scope));
            }
        }
    }

    pub(crate) fn on_ledger_changed(&mut self, stored: Option<StoredLedger>, now: Instant) {
        match stored {
            Some(stored) => self.cached.update(stored, now),
            None => self.cached.invalidate(),
        }
    }

    pub(crate) fn on_ledger_read(
        &mut self,
        result: Result<Option<StoredLedger>, Failure>,
        now: Instant,
    ) -> Result<(), VersionWentBack> {
        // Never over: a deleted ledger's `seen` is lost, and only new lists can replace it.
        if self.has_ledger() && result == Ok(None) {
            self.lists.forget();
            self.prefetched.give_up();
        }
        self.cached.finish_read(result, now)
    }

    pub(crate) fn on_listed(
        &mut self,
        resource: &GroupResource,
        result: Result<Version, Failure>,
        now: Instant,
    ) {
        self.lists.finish(resource, result.is_ok(), now);
        // Never over: a cache is now trusted only if it counts all that the list showed.
        raise(&mut self.seen, resource, result.unwrap_or_default());
    }

    pub(crate) fn on_object_read(
        &mut self,
        object: &ObjectKey,
        result: Result<Option<(Uid, Version)>, Failure>,
        now: Instant,
    ) {
        if let Ok(Some((uid, version))) = &result {
            self.settle(object, uid, *version, now);
        }
        self.reservations.finish_read(object, result.is_ok(), now);
        self.writer.reservation_ended(now);
    }

    pub(crate) fn on_seen_checked(
        &mut self,
        resource: &GroupResource,
        result: Result<Option<Version>, Failure>,
        now: Instant,
    ) {
        self.seen_checks.finish(resource, result, now);
        self.writer.renew_at_once();
    }
}

/// What the manager and the throttle may read.
impl LedgerState {
    pub(crate) fn cached(&self) -> &CachedLedger {
        &self.cached
    }

    pub(crate) fn reservations(&self) -> &Reservations {
        &self.reservations
    }

    pub(crate) fn has_ledger(&self) -> bool {
        self.cached.stored().is_some()
    }

    pub(crate) fn holds_room(&self, replica: &str) -> bool {
        !self.reservations.is_empty()
            || self.writer.is_busy()
            || self.cached.hold(replica).is_some()
    }

    /// Whether calls for the ledger are being answered.
    pub(crate) fn is_reachable(&self, now: Instant) -> bool {
        self.cached.is_reachable(now) && !self.writer.is_hanging(now)
    }

    /// Whether the passing of time, or a reply, can give this state something to do.
    pub(crate) fn is_active(&self) -> bool {
        !self.reservations.is_empty()
            || self.writer.is_busy()
            || self.lists.is_busy()
            || self.seen_checks.is_active()
            || self.cached.is_active()
    }

    /// For how much longer this replica writes nothing, to let other replicas win a write.
    pub(crate) fn write_pause_left(&self, now: Instant) -> Option<Duration> {
        self.writer.pause_left(now)
    }

    /// Whether a write will be due a moment after a reservation ends, which needs frequent ticks.
    pub(crate) fn has_short_timer(&self) -> bool {
        self.writer.has_short_timer()
    }
}
