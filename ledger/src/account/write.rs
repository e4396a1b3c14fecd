//! When an account writes its ledger, what it writes, and what it gains by that.

use std::time::Instant;

use kquota_evaluators::{ResourceList, ResourceName, Version};

use super::draft::Draft;
use super::reservations::creates_a_taken_name;
use super::writer::{Flight, Gain, MAX_GAP};
use super::{Account, Context, Queued};
use crate::overdue::Overdue;
use crate::record::raise;
use crate::rules::{REVIEW, Rule, SPENDABLE};
use crate::{Action, CachedQuota, Failure, Hold, Ledger, LedgerSpec, StoredLedger, Ticket, View, Want};

impl Account {
    pub fn written(&mut self, result: Result<Version, Failure>, now: Instant) {
        let Some(flight) = self.writer.flight.take() else { return };
        match result {
            Ok(version) => {
                self.mirror.learn_overdue(version, &flight.spec);
                self.mirror.learn(StoredLedger { version, ledger: flight.spec.ledger }, now);
                (self.writer.gained, self.writer.wanting) = (flight.gain, flight.wanting);
                let continues = self.writer.gap_ends > Some(flight.sent);
                self.writer.streak = if continues { self.writer.streak + 1 } else { 1 };
                self.writer.gap_ends = Some(now + ((now - flight.sent) * 3).min(MAX_GAP));
            }
            Err(failure) => {
                (self.writer.streak, self.writer.review_at) = (0, None);
                self.mirror.write_failed(flight.base, failure, now);
            }
        }
    }

    /// Sends a write if one is due. All the requests in `queue` that fit share it.
    pub(super) fn write(&mut self, context: &Context<impl View>, queue: &[Queued], serial: &mut u64) -> Option<Action> {
        let Context { replica, now, .. } = *context;
        let urgent = context.stopping || self.mirror.wants(replica, now).next().is_some();
        let review = urgent || self.writer.review_at <= Some(now);
        let wanting = self.mirror.hold(replica).is_some_and(|hold| hold.wants.is_some());
        let due = review || wanting || !queue.is_empty() || self.pool.runs_low(now);
        let possible = self.mirror.is_usable() && (self.has_ledger() || context.enforced.is_some());
        if !due || !possible || self.writer.is_busy() || self.writer.is_resting(now) {
            return None;
        }

        let mut others = self.mirror.stored().map(|stored| stored.ledger.clone()).unwrap_or_default();
        let stored = others.holds.remove(replica).unwrap_or_default();
        let swept = context.counted.is_some_and(|cached| self.sweep(context, &cached, &mut others));
        let mut draft =
            Draft::new(others, replica, self.reservations.hold(), context.enforced.map(|cached| cached.used));
        let (mut tickets, mut blocked, mut ahead) = (Vec::new(), None, ResourceList::default());
        if let Some(cached) = &context.enforced {
            (tickets, blocked) = self.grow(context, cached, queue, &stored, &mut draft);
            if !urgent && blocked.is_none() {
                let mut typical = self.recent.typical(now);
                let all = typical.clone();
                typical.retain(|name, _| self.trusts_resource(context, cached, name));
                if typical != all && tickets.is_empty() && !self.pool.is_empty() {
                    // A write now would have to give the pool up. The cache will be there in a moment.
                    return None;
                }
                let replicas = draft.others.holds.len() as u64 + 1;
                ahead = self.recent.ahead(&typical, replicas, draft.room(cached), now);
            }
        }
        draft.own.amount.add(&ahead);
        // While room is reserved ahead, its renewals bring the hold up to date.
        let exact = ahead.is_empty();
        self.pool.aim_at(ahead);

        let changed = (&draft.own.amount, &draft.own.names) != (&stored.amount, &stored.names);
        let needed = swept || !tickets.is_empty() || draft.own.wants != stored.wants || self.pool.runs_low(now);
        if review {
            self.writer.review_at = Some(now + REVIEW);
        }
        let overdue = self.own_overdue(context.enforced.as_ref(), now);
        let overdue_changed = match (&overdue, self.mirror.overdue(replica)) {
            (Some(overdue), Some(reported)) => !overdue.is_like(reported),
            (None, None) => false,
            _ => true,
        };
        if !(needed || (review && ((changed && exact) || overdue_changed || self.harm.is_unreported()))) {
            return None;
        }

        let Draft { others: mut ledger, own, .. } = draft;
        *serial += 1;
        if !own.is_empty() {
            ledger.holds.insert(replica.to_owned(), Hold { serial: *serial, ..own });
        }
        self.seen.iter().for_each(|(kind, version)| raise(&mut ledger.seen, kind, *version));
        let pool = if Rule::GiveUpBeforeSending.applies() { self.pool.trim() } else { self.pool.missing() };
        let (base, gain) = (self.mirror.version(), Some(Gain { tickets, pool, until: now + SPENDABLE }));
        self.writer.reported_overdue = overdue.is_some();
        let spec = self.with_overdue(ledger.clone(), replica, overdue);
        self.writer.flight = Some(Flight { sent: now, base, spec, wanting: blocked, gain });
        self.writer.review_at = Some(now + REVIEW);
        Some(Action::Write { quota: context.quota.clone(), base, ledger })
    }

    /// A replica's report of its overdue room stays in the ledger for as long as its hold does.
    fn with_overdue(&self, ledger: Ledger, replica: &str, own: Option<Overdue>) -> LedgerSpec {
        let others = ledger.holds.keys().filter(|name| *name != replica);
        let reports = others.filter_map(|name| Some((name.clone(), self.mirror.overdue(name)?.clone())));
        let overdue = reports.chain(own.map(|own| (replica.to_owned(), own))).collect();
        LedgerSpec { ledger, overdue, kept_out: self.harm.count_to_write() }
    }

    /// Grows the draft for each request that fits, oldest first. The first that does not becomes the hold's want,
    /// and later requests, here and on other replicas, leave its room alone.
    fn grow<'q>(
        &self,
        context: &Context<impl View>,
        cached: &CachedQuota,
        queue: &[Queued<'q>],
        stored: &Hold,
        draft: &mut Draft<'q>,
    ) -> (Vec<Ticket>, Option<Ticket>) {
        let (mut tickets, mut blocked) = (Vec::new(), None::<(Ticket, &ResourceList)>);
        for &Queued { ticket, request, charge, .. } in queue {
            let want = stored.wants.as_ref().filter(|_| self.writer.wanting == Some(ticket));
            let trusted = self.trusts(context.view, cached, &request.object.kind);
            let mut kept = blocked.map(|(_, amount)| amount.clone()).unwrap_or_default();
            let others = self.mirror.wants(context.replica, context.now);
            others
                .filter(|other| want.is_none_or(|own| other.turn < own.turn))
                .for_each(|other| kept.add(&other.amount));
            let name_taken = creates_a_taken_name(context.view, request);
            if trusted
                && draft.grow(cached, (request, &charge.amount), self.reservations.slot(request), name_taken, &kept)
            {
                tickets.push(ticket);
            } else if blocked.is_none() && (trusted || want.is_some()) {
                blocked = Some((ticket, &charge.amount));
                let turns =
                    draft.others.holds.values().chain([stored]).filter_map(|hold| Some(hold.wants.as_ref()?.turn));
                let last = Want { amount: charge.amount.clone(), turn: turns.max().unwrap_or(0).saturating_add(1) };
                draft.own.wants = want.cloned().or((!draft.others.holds.is_empty()).then_some(last));
            }
        }
        (tickets, blocked.map(|(ticket, _)| ticket))
    }

    /// Takes out of abandoned holds every resource whose kind has been listed since. Returns whether anything went.
    fn sweep(&self, context: &Context<impl View>, cached: &CachedQuota, ledger: &mut Ledger) -> bool {
        let mut swept = false;
        for (replica, hold, due) in self.mirror.abandoned(context.replica, context.now) {
            let unlisted = |name: &ResourceName, _| {
                let mut limits = cached.quota.limits().iter();
                limits.any(|limit| limit.name == *name && !self.lists.covers_since(&limit.kind, cached.epoch, due))
            };
            let mut rest = Hold { wants: None, ..hold.clone() };
            rest.names.values_mut().chain([&mut rest.amount]).for_each(|amount| amount.retain(unlisted));
            rest.names.retain(|_, amount| !amount.is_empty());
            if self.knows_policy(context.view, cached) && (rest != *hold || rest.is_empty()) {
                swept = true;
                ledger.holds.remove(replica);
                ledger.holds.extend((!rest.is_empty()).then(|| (replica.clone(), rest)));
            }
        }
        swept
    }

    fn trusts_resource(&self, context: &Context<impl View>, cached: &CachedQuota, name: &ResourceName) -> bool {
        let mut limits = cached.quota.limits().iter();
        limits.any(|limit| limit.name == *name && self.trusts(context.view, cached, &limit.kind))
    }
}
