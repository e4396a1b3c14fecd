//! When an account writes its ledger, and what it writes.

use std::time::Instant;

use kquota_evaluators::{ResourceName, Version};

use super::draft::Draft;
use super::grow::Growth;
use super::writer::{Flight, Gain};
use super::{Account, Context, Queued};
use crate::allotment::Allotment;
use crate::in_tree::InTreeRoom;
use crate::member_amounts::MemberAmounts;
use crate::overdue::Overdue;
use crate::record::raise;
use crate::rules::{Rule, SPENDABLE, WANT_LIFE};
use crate::{Action, Failure, Hold, Ledger, LedgerSpec, StoredLedger, View};

/// Why a write is being considered.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    /// This replica is stopping, or another waits for room. Nothing is reserved ahead.
    GiveBack,
    /// It is time to bring the hold up to date.
    Review,
    /// Requests need room, or soon will.
    Requests,
}

/// A write that may or may not be worth sending.
struct Proposal<'q> {
    draft: Draft<'q>,
    /// This replica's hold as the ledger has it.
    stored: Hold,
    growth: Growth,
    /// Whether it removes abandoned room, or corrects `seen`.
    repairs: bool,
}

/// What a replica says of its hold, beside the ledger.
struct Notes {
    overdue: Option<Overdue>,
    allotment: Option<Allotment>,
    in_tree: Option<InTreeRoom>,
}

impl Account {
    /// Sends a write if one is due. All the requests in `queue` that fit share it.
    pub(super) fn write<'c>(
        &mut self,
        context: &Context<'c, impl View>,
        queue: &[Queued<'c>],
        serial: &mut u64,
    ) -> Option<Action> {
        let occasion = self.occasion(context, queue)?;
        if !self.can_write(context) {
            return None;
        }

        let mut proposal = self.propose(context, queue);
        self.recent
            .retain(|_, recent| !recent.has_lapsed(context.now));
        // Give back: a request that is waiting, here or elsewhere, comes before those that may
        // never come.
        let ahead = if occasion == Occasion::GiveBack || proposal.growth.blocked.is_some() {
            MemberAmounts::default()
        } else {
            self.reserve_ahead(context, &proposal.growth, &mut proposal.draft)?
        };
        self.pool.aim_at(ahead);

        let notes = Notes {
            overdue: self.own_overdue(context.enforced.as_ref(), context.now),
            allotment: self.own_allotment(context, &proposal.draft),
            in_tree: self.own_in_tree(context, queue, &proposal.growth.tickets),
        };
        let mut is_worth_sending = self.moves_room(context, &proposal);
        if occasion != Occasion::Requests {
            self.writer.reviewed(context.now);
            is_worth_sending |= self.is_out_of_date(context, &proposal, &notes);
        }
        if !is_worth_sending {
            return None;
        }
        *serial += 1;
        Some(self.send(context, proposal, &notes, *serial))
    }

    pub(crate) fn written(&mut self, result: Result<Version, Failure>, now: Instant) {
        match result {
            Ok(version) => {
                let Some(flight) = self.writer.acknowledged(now) else {
                    return;
                };
                self.mirror.learn_spec(version, &flight.spec);
                self.mirror.learn(
                    StoredLedger {
                        version,
                        ledger: flight.spec.ledger,
                    },
                    now,
                );
            }
            Err(failure) => {
                let Some(flight) = self.writer.failed() else {
                    return;
                };
                self.mirror.write_failed(flight.base, failure, now);
            }
        }
    }

    fn occasion(&self, context: &Context<impl View>, queue: &[Queued]) -> Option<Occasion> {
        let another_waits = self
            .mirror
            .wants(context.replica, context.now)
            .next()
            .is_some();
        // Give back: at once, without waiting for the next review.
        if context.stopping || another_waits {
            return Some(Occasion::GiveBack);
        }
        if self.writer.is_review_due(context.now) {
            return Some(Occasion::Review);
        }
        // The request behind a stored want may have gone, and others leave that room alone until
        // they hear so.
        let has_stored_want = self
            .mirror
            .hold(context.replica)
            .is_some_and(|hold| hold.wants.is_some());
        let needs_room = !queue.is_empty() || self.pool.runs_low(context.now);
        (has_stored_want || needs_room).then_some(Occasion::Requests)
    }

    fn can_write(&self, context: &Context<impl View>) -> bool {
        // Write: one at a time, and after a failure only once the ledger is known again.
        if self.writer.is_busy() || !self.mirror.is_usable() {
            return false;
        }
        // A quota that is not enforced gets no ledger, but one that it has is still cleared.
        if context.enforced.is_none() && !self.has_ledger() {
            return false;
        }
        self.writer.rest_left(context.now).is_none()
    }

    fn propose<'q>(&self, context: &Context<'q, impl View>, queue: &[Queued<'q>]) -> Proposal<'q> {
        let mut others = self
            .mirror
            .stored()
            .map(|stored| stored.ledger.clone())
            .unwrap_or_default();
        let stored = others.holds.remove(context.replica).unwrap_or_default();
        let removes_abandoned_room = self.remove_abandoned(context, &mut others);
        let corrects_seen = self.audits.correct(self.mirror.version(), &mut others);

        // Settle: the new hold starts from the reservations that are left, so it drops those that
        // have ended.
        let mut draft = Draft::new(context, others, &self.reservations.all());
        self.divide(context, &mut draft, |_, allotment| &allotment.members);
        let growth = self.grow(context, queue, &stored, &mut draft);
        Proposal {
            draft,
            stored,
            growth,
            repairs: removes_abandoned_room || corrects_seen,
        }
    }

    /// Whether the write gains room, asks for some, or frees what nobody could use.
    fn moves_room(&self, context: &Context<impl View>, proposal: &Proposal) -> bool {
        let wants = &proposal.draft.own.wants;
        let written = self.mirror.since(context.replica);
        let is_old = written.is_some_and(|at| context.now >= at + WANT_LIFE / 2);
        proposal.repairs
            || !proposal.growth.tickets.is_empty()
            || *wants != proposal.stored.wants
            || (wants.is_some() && is_old)
            || self.pool.runs_low(context.now)
    }

    /// Whether the ledger says something of this replica that is no longer so.
    fn is_out_of_date(
        &self,
        context: &Context<impl View>,
        proposal: &Proposal,
        notes: &Notes,
    ) -> bool {
        let Proposal { draft, stored, .. } = proposal;
        let hold_differs = draft.own.amount != stored.amount;
        // While room is reserved ahead, its renewals bring the hold up to date.
        if hold_differs && !self.pool.has_target() {
            return true;
        }
        let overdue_differs = match (&notes.overdue, self.mirror.overdue(context.replica)) {
            (Some(overdue), Some(reported)) => !overdue.is_like(reported),
            (None, None) => false,
            _ => true,
        };
        overdue_differs
            || notes.in_tree.as_ref() != self.mirror.in_tree(context.replica)
            || self.has_outdated_allotment(context.replica, notes.allotment.as_ref())
            || self.harm.is_unreported()
    }

    fn send(
        &mut self,
        context: &Context<impl View>,
        proposal: Proposal,
        notes: &Notes,
        serial: u64,
    ) -> Action {
        let Draft {
            others: mut ledger,
            own,
            ..
        } = proposal.draft;
        if !own.is_empty() {
            // Expire: a new serial starts the other replicas' 50 s anew, so they outlast what this
            // write gains.
            ledger
                .holds
                .insert(context.replica.to_owned(), Hold { serial, ..own });
        }
        // Settle: room leaves the hold in the same write that makes every cache count the objects
        // that it was for.
        for (kind, version) in &self.seen {
            raise(&mut ledger.seen, kind, *version);
        }
        // Write: from now on another replica may take what the hold no longer covers, whatever
        // reply comes.
        if Rule::GiveUpBeforeSending.applies() {
            self.pool.trim();
        }

        let base = self.mirror.version();
        let Growth { tickets, blocked } = proposal.growth;
        let flight = Flight {
            sent: context.now,
            base,
            spec: self.spec_of(ledger.clone(), context.replica, notes),
            wanting: blocked,
            // Admit: the time runs from the sending, which is before any other replica can see the
            // serial.
            gain: Some(Gain {
                tickets,
                pool: self.pool.missing(),
                until: context.now + SPENDABLE,
            }),
        };
        self.writer.sent(flight, context.replica);
        Action::Write {
            quota: context.quota.clone(),
            base,
            ledger,
        }
    }

    /// What a replica says of its hold stays in the ledger for as long as the hold does.
    fn spec_of(&self, ledger: Ledger, replica: &str, notes: &Notes) -> LedgerSpec {
        let mut spec = LedgerSpec::from(ledger);
        spec.kept_out = self.harm.count_to_write();
        for name in spec.ledger.holds.keys() {
            let (overdue, allotment, in_tree) = if name == replica {
                (
                    notes.overdue.as_ref(),
                    notes.allotment.as_ref(),
                    notes.in_tree.as_ref(),
                )
            } else {
                let mirror = &self.mirror;
                (
                    mirror.overdue(name),
                    mirror.allotment(name),
                    mirror.in_tree(name),
                )
            };
            spec.in_tree
                .extend(in_tree.map(|said| (name.clone(), said.clone())));
            spec.overdue
                .extend(overdue.map(|said| (name.clone(), said.clone())));
            spec.allotments
                .extend(allotment.map(|said| (name.clone(), said.clone())));
        }
        spec
    }

    /// Expire: takes out of abandoned holds every resource whose kinds have been listed since.
    /// Returns whether any went.
    fn remove_abandoned(&self, context: &Context<impl View>, ledger: &mut Ledger) -> bool {
        let Some(cached) = &context.counted else {
            return false;
        };
        // Seed: with an older spec, or fewer namespaces, the lists may have missed what the hold
        // was spent on.
        if !self.knows_membership(context.view, cached) {
            return false;
        }
        let mut removed = false;
        for (replica, hold, since) in self.mirror.abandoned(context.replica, context.now) {
            // Seed: only a list from after the hold was abandoned raises `seen` past all that it
            // was spent on.
            let must_stay = |name: &ResourceName| {
                let mut kinds = cached.kinds_of(name);
                kinds.any(|kind| !self.lists.covers_since(kind, cached.epoch, since))
            };
            let rest = hold.keeping(must_stay);
            if rest.is_empty() {
                ledger.holds.remove(replica);
                removed = true;
            } else if rest != *hold {
                ledger.holds.insert(replica.clone(), rest);
                removed = true;
            }
        }
        removed
    }
}
