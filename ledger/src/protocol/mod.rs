//! One replica's dealings with one quota's ledger.

mod ahead;
mod allotting;
mod audit;
mod context;
mod draft;
mod fairness;
mod foresight;
mod gave_up;
mod grow;
mod harm;
mod holdups;
mod lists;
mod member_room;
mod mirror;
mod pausing;
mod pool;
mod queue;
mod recent;
mod reservations;
mod scarcity;
mod settling;
mod suspects;
mod trust;
mod write;
mod writer;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_evaluators::{Epoch, GroupResource, Member, ObjectKey, ResourceList, Uid, Version};

use crate::record::raise;
use crate::rules::Rule;
use crate::{Action, Charge, Delay, Failure, LedgerSpec, Request, StoredLedger, Ticket, View};
use audit::Audits;
pub(crate) use context::{Context, Queued, Turn};
use gave_up::GaveUp;
use harm::Harm;
use lists::{ConsistentLists, NewList};
use mirror::{Mirror, VersionWentBack};
use pool::Pool;
use recent::RecentRequests;
use reservations::Reservations;
pub(crate) use reservations::superseded;
use settling::Settling;
use suspects::Suspects;
use writer::Writer;

#[derive(Default)]
pub(crate) struct Account {
    /// The epoch in which the pool was gained.
    epoch: Option<Epoch>,
    /// The quota's generation and its last relabelling, which new reservations are tested against.
    terms: Option<(i64, Version)>,
    mirror: Mirror,
    reservations: Reservations,
    pool: Pool,
    /// Of the members that are active.
    recent: BTreeMap<Member, RecentRequests>,
    lists: ConsistentLists,
    harm: Harm,
    suspects: Suspects,
    writer: Writer,
    gave_up: GaveUp,
    settling: Settling,
    audits: Audits,
    /// Versions that every write must raise the ledger's `seen` to.
    seen: BTreeMap<GroupResource, Version>,
}

impl Account {
    pub(crate) fn note_request(&mut self, member: &Member, now: Instant) {
        let recent = self.recent.entry(member.clone()).or_default();
        recent.note_request(now);
    }

    /// Ends the reservations that this sight of an object settles. Their room stays in the ledger
    /// until a write.
    pub(crate) fn settle(
        &mut self,
        object: &ObjectKey,
        uid: &Uid,
        version: Version,
        now: Instant,
    ) -> bool {
        let settled = self.reservations.settle(object, uid, version);
        if settled {
            // Settle: from the next write on, only a cache that counts this object is trusted.
            raise(&mut self.seen, &object.kind, version);
            self.writer.reservation_ended(now);
        }
        settled
    }

    pub(crate) fn settle_from(&mut self, view: &impl View, now: Instant) {
        for object in self.reservations.objects() {
            if let Some((uid, version)) = view.stored(&object) {
                self.settle(&object, uid, version, now);
            }
        }
    }

    /// Starts the clock on a request's reservation if it was admitted, and drops the reservation if
    /// not.
    pub(crate) fn conclude(
        &mut self,
        ticket: Ticket,
        request: &Request,
        charge: &Charge,
        member: &Member,
        admitted: Option<Instant>,
    ) {
        self.reservations.conclude(ticket, request, admitted);
        if let Some(now) = admitted {
            self.gave_up.forget(request);
            // Foresee: a request that must go through the ledger has no use for room reserved
            // ahead.
            if request.in_tree.is_empty() {
                let recent = self.recent.entry(member.clone()).or_default();
                recent.note_admitted(&charge.amount, now);
            }
        }
    }

    pub(crate) fn note_gave_up(&mut self, request: &Request, now: Instant) {
        self.gave_up.note(request, now);
    }

    /// Whether a request like this one has just waited in vain for the cache.
    pub(crate) fn is_still_behind(&self, request: &Request, now: Instant) -> bool {
        self.gave_up.has_just(request, now)
    }

    pub(crate) fn note_usage(&mut self, used: &ResourceList, now: Instant) {
        self.settling.note_usage(used, now);
    }

    pub(crate) fn has_reservations_in(&self, namespace: &str) -> bool {
        self.reservations.len_in(namespace) > 0
    }

    pub(crate) fn learn_spec(&mut self, version: Version, spec: &LedgerSpec) {
        self.mirror.learn_spec(version, spec);
    }

    pub(crate) fn spec_in_flight(&self) -> Option<&LedgerSpec> {
        self.writer.spec_in_flight()
    }

    pub(crate) fn needs_fresh_list(&self, kind: &GroupResource) -> bool {
        self.lists.must_be_fresh(kind)
    }

    pub(crate) fn ledger_changed(&mut self, stored: Option<StoredLedger>, now: Instant) {
        match stored {
            Some(stored) => self.mirror.learn(stored, now),
            None => self.mirror.doubt(),
        }
    }

    pub(crate) fn read(
        &mut self,
        result: Result<Option<StoredLedger>, Failure>,
        now: Instant,
    ) -> Result<(), VersionWentBack> {
        if self.has_ledger() && result == Ok(None) {
            // Seed: what the lost ledger had seen must be found again.
            self.lists.forget();
            self.pool.give_up();
        }
        self.mirror.read(result, now)
    }

    pub(crate) fn seeded(
        &mut self,
        kind: &GroupResource,
        result: Result<Version, Failure>,
        now: Instant,
    ) {
        self.lists.finish(kind, result.is_ok(), now);
        // Seed: a cache is now trusted only if it counts all that the list showed.
        raise(&mut self.seen, kind, result.unwrap_or_default());
    }

    pub(crate) fn probed(
        &mut self,
        object: &ObjectKey,
        result: Result<Option<(Uid, Version)>, Failure>,
        now: Instant,
    ) {
        if let Ok(Some((uid, version))) = &result {
            self.settle(object, uid, *version, now);
        }
        self.reservations.probed(object, result.is_ok(), now);
        self.writer.reservation_ended(now);
    }

    pub(crate) fn audited(
        &mut self,
        kind: &GroupResource,
        result: Result<Option<Version>, Failure>,
        now: Instant,
    ) {
        self.audits.finish(kind, result, now);
        self.writer.review_at_once();
    }

    /// For how much longer it writes nothing, to leave a gap for other replicas.
    pub(crate) fn rest_left(&self, now: Instant) -> Option<Duration> {
        self.writer.rest_left(now)
    }

    /// Whether other replicas' requests may be waiting for its next write.
    pub(crate) fn is_awaited(&self) -> bool {
        self.writer.is_awaited()
    }

    pub(crate) fn has_ledger(&self) -> bool {
        self.mirror.stored().is_some()
    }

    pub(crate) fn holds_room(&self, replica: &str) -> bool {
        !self.reservations.is_empty()
            || self.writer.is_busy()
            || self.mirror.hold(replica).is_some()
    }

    /// Whether the passing of time, or a reply, can give this account something to do.
    pub(crate) fn is_active(&self) -> bool {
        !self.reservations.is_empty()
            || self.writer.is_busy()
            || self.lists.is_busy()
            || self.audits.is_active()
            || self.mirror.is_active()
    }

    /// Serves the queue from the room at hand, and asks the API server for whatever else is due.
    pub(crate) fn advance<'c>(
        &mut self,
        context: &Context<'c, impl View>,
        queue: &[Queued<'c>],
        serial: &mut u64,
        actions: &mut Vec<Action>,
    ) -> Vec<(Ticket, Turn)> {
        self.follow_epoch(context);
        self.follow_shares(context);
        self.pool.expire(context.now);
        self.review_suspects(context);
        self.follow_settling(context);
        let (mut turns, unserved) = self.serve(context, queue);

        self.audits.start(context, self.mirror.stored(), actions);
        self.start_lists(context, &unserved, actions);
        for object in self.reservations.start_probes(context.now) {
            actions.push(Action::Probe(context.quota.clone(), object));
        }
        if !unserved.is_empty() && !self.writer.is_busy() {
            self.mirror.need();
        }
        if !self.writer.is_busy() && self.mirror.start_read(context.now) {
            actions.push(Action::Read(context.quota.clone()));
        }
        actions.extend(self.write(context, &unserved, serial));

        let waiting = |queued| (queued, Turn::Waiting(self.delay_of(context, queued)));
        turns.extend(unserved.into_iter().map(waiting));
        self.end_waits(context, &mut turns);
        self.note_victims(&turns, context.now);
        let by_ticket = |(queued, turn): (Queued, Turn)| (queued.ticket, turn);
        turns.into_iter().map(by_ticket).collect()
    }

    /// What a request that needs a write is waiting for.
    fn delay_of(&self, context: &Context<impl View>, queued: Queued) -> Delay {
        let is_trusted = |cached| self.trusts_for(context.view, &cached, queued);
        let is_reachable =
            self.mirror.is_reachable(context.now) && !self.writer.is_hanging(context.now);
        if context.enforced.is_some_and(is_trusted) && is_reachable {
            Delay::InFlight
        } else {
            Delay::Behind
        }
    }

    /// Seed: lists the kinds that requests wait for, and those that abandoned holds have room in.
    fn start_lists(
        &mut self,
        context: &Context<impl View>,
        unserved: &[Queued],
        actions: &mut Vec<Action>,
    ) {
        let Some(cached) = &context.counted else {
            return;
        };
        let mut wanted = Vec::new();
        for queued in unserved {
            let kinds = cached.competing_kinds(&queued.request.object.kind, &queued.charge.amount);
            wanted.extend(kinds.map(|kind| (kind.clone(), None)));
        }
        for (kind, abandoned_at) in
            self.mirror
                .abandoned_kinds(context.replica, cached, context.now)
        {
            wanted.push((kind, Some(abandoned_at)));
        }
        for (kind, after) in wanted {
            if let Some(NewList { since }) =
                self.lists.start(&kind, cached.epoch, after, context.now)
            {
                actions.push(Action::Seed {
                    quota: context.quota.clone(),
                    kind,
                    since,
                });
            }
        }
    }

    /// Notices that the quota's spec or its namespaces have changed.
    fn follow_epoch(&mut self, context: &Context<impl View>) {
        let epoch = context.counted.map(|cached| cached.epoch);
        if self.epoch == epoch {
            return;
        }
        self.epoch = epoch;
        // Give back: that room was found under other limits, or beside other objects.
        if Rule::GiveBackOnNewEpoch.applies() {
            self.pool.give_up();
            self.writer.forfeit();
        }
        // Grow: once this replica writes, no other gains room under the earlier spec or namespaces.
        if let Some(cached) = &context.counted {
            raise(
                &mut self.seen,
                &cached.quota.name().kind.resource(),
                cached.quota_version,
            );
            raise(
                &mut self.seen,
                &GroupResource::NAMESPACES,
                cached.namespaces_version,
            );
        }
    }
}
