//! When a replica writes a ledger, and what it writes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_api::{Allotment, Hold, InTreeRoom, Ledger, MemberAmounts, Overdue};
use kquota_evaluators::{Rule, Version};

use super::cache::Cache;
use super::context::{Queued, QuotaContext};
use super::draft::Draft;
use super::grow::{Growth, Prefetch};
use super::message::{Action, Failure, RequestId, StoredLedger};
use super::state::{LedgerState, raise};
use super::timing::{SPENDABLE, WANT_LIFE};
use super::writer::{Gain, WriteInFlight};

/// What the throttle tells other replicas. Notes can cause a write, but never change a hold.
pub(crate) struct Notes {
    pub overdue: Option<Overdue>,
    pub overdue_by_member: MemberAmounts,
    pub in_tree: Option<InTreeRoom>,
    pub kept_out: Option<u64>,
    /// Whether these notes differ enough from the stored ones to be worth a write.
    pub are_news: bool,
    /// How soon after a reservation ends the notes must be written again.
    pub renew_within: Option<Duration>,
}

/// Why a write is being considered.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    /// This replica is stopping, or another waits for room. Nothing is prefetched.
    GiveBack,
    /// The hold is due to be brought up to date.
    Renewal,
    /// Requests need room, or soon will.
    Requests,
}

/// A write that may or may not be worth sending.
struct Proposal<'q> {
    /// The next ledger, without its holds. Those are in the draft.
    ledger: Ledger,
    draft: Draft<'q>,
    /// This replica's hold as it is stored now.
    stored: Hold,
    growth: Growth,
    /// Whether the write removes abandoned room, or corrects `seen`.
    repairs: bool,
}

impl LedgerState {
    /// Sends a write if one is due. One write serves all the requests in `queue` that fit, and
    /// `notes` is told which those are.
    pub(crate) fn write<'c>(
        &mut self,
        context: &QuotaContext<'c, impl Cache>,
        queue: &[Queued<'c>],
        prefetch: &impl Prefetch,
        notes: impl FnOnce(&Self, &[RequestId]) -> Notes,
        serial: &mut u64,
    ) -> Option<Action> {
        let occasion = self.occasion(context, queue)?;
        if !self.can_write(context) {
            return None;
        }

        let mut proposal = self.propose(context, queue);
        // A request that is waiting, here or elsewhere, comes before those that may never come.
        let ahead = if occasion == Occasion::GiveBack || proposal.growth.blocked.is_some() {
            MemberAmounts::default()
        } else {
            self.grow_ahead(context, prefetch, &proposal.growth, &mut proposal.draft)?
        };
        self.prefetched.set_target(ahead);

        let mut notes = notes(self, &proposal.growth.served);
        let overdue = std::mem::take(&mut notes.overdue_by_member);
        let allotment = self.own_allotment(context, &proposal.draft, overdue);
        let mut is_worth_sending = self.moves_room(context, &proposal);
        if occasion != Occasion::Requests {
            self.writer.renewed(context.now);
            // While room is prefetched, its renewals bring the hold up to date.
            let stored_pods = proposal.ledger.workloads.get(context.replica);
            let hold_differs = proposal.draft.own.amount != proposal.stored.amount
                || proposal.draft.own_pods.to_record().as_ref() != stored_pods;
            is_worth_sending |= (hold_differs && !self.prefetched.has_target())
                || self.has_outdated_allotment(context.replica, allotment.as_ref())
                || notes.are_news;
        }
        if !is_worth_sending {
            return None;
        }
        *serial += 1;
        Some(self.send(context, proposal, allotment, notes, *serial))
    }

    pub(crate) fn on_ledger_written(&mut self, result: Result<Version, Failure>, now: Instant) {
        match result {
            Ok(version) => {
                if let Some(ledger) = self.writer.acknowledged(now) {
                    self.cached.update(StoredLedger { version, ledger }, now);
                }
            }
            Err(failure) => {
                if let Some(WriteInFlight { base, .. }) = self.writer.failed() {
                    self.cached.write_failed(base, failure, now);
                }
            }
        }
    }

    fn occasion(&self, context: &QuotaContext<impl Cache>, queue: &[Queued]) -> Option<Occasion> {
        let mut wants = self.cached.wants(context.replica, context.now);
        if context.is_stopping || wants.next().is_some() {
            return Some(Occasion::GiveBack);
        }
        if self.writer.is_renewal_due(context.now) {
            return Some(Occasion::Renewal);
        }
        // The request behind a stored want may have gone, and other replicas leave that room alone
        // until they hear so.
        let own = self.cached.hold(context.replica);
        let has_stored_want = own.is_some_and(|hold| hold.wants.is_some());
        let needs_room = !queue.is_empty() || self.prefetched.runs_low(context.now);
        (has_stored_want || needs_room).then_some(Occasion::Requests)
    }

    fn can_write(&self, context: &QuotaContext<impl Cache>) -> bool {
        // Never over: one write at a time, and after a failure only once the ledger is known again.
        if self.writer.is_busy() || !self.cached.is_usable() {
            return false;
        }
        // A quota that is not enforced gets no ledger, but one that it has is still cleared.
        if context.enforced().is_none() && !self.has_ledger() {
            return false;
        }
        self.writer.pause_left(context.now).is_none()
    }

    fn propose<'q>(
        &self,
        context: &QuotaContext<'q, impl Cache>,
        queue: &[Queued<'q>],
    ) -> Proposal<'q> {
        let mut ledger = self.cached.ledger().cloned().unwrap_or_default();
        let mut others = std::mem::take(&mut ledger.holds);
        let stored = others.remove(context.replica).unwrap_or_default();
        let removes_abandoned_room = self.remove_abandoned(context, &mut others);
        let corrects_seen = self.seen_checks.correct(self.cached.version(), &mut ledger);

        // The new hold starts from the reservations that are left, so it drops those that ended.
        let own = self.reservations.iter();
        let mut draft = Draft::new(context, self, others, own, |_, it| &it.members);
        let growth = self.grow(context, queue, &stored, &mut draft);
        Proposal {
            ledger,
            draft,
            stored,
            growth,
            repairs: removes_abandoned_room || corrects_seen,
        }
    }

    /// Removes from abandoned holds every resource that has been listed since they were abandoned.
    /// Returns whether it removed any.
    fn remove_abandoned(
        &self,
        context: &QuotaContext<impl Cache>,
        holds: &mut BTreeMap<String, Hold>,
    ) -> bool {
        let Some(quota) = &context.quota else {
            return false;
        };
        // Never over: with an older spec, or fewer namespaces, the lists may have missed objects
        // that the hold was spent on.
        if !self.knows_membership(context.cache, quota) {
            return false;
        }
        let mut has_removed = false;
        for (replica, hold, since) in self.cached.abandoned(context.replica, context.now) {
            let mut rest = Hold {
                wants: None,
                ..hold.clone()
            };
            // Never over: only a list from after the hold was abandoned raises `seen` past all the
            // objects that the hold was spent on.
            rest.amount.retain(|name, _| {
                let mut resources = quota.counted_from(name);
                resources.any(|resource| !self.lists.covers_since(resource, quota.epoch, since))
            });
            has_removed |= rest.is_empty() || rest != *hold;
            set(holds, replica, Some(rest).filter(|rest| !rest.is_empty()));
        }
        has_removed
    }

    /// Whether the write takes room, asks for some, or frees room that nobody could use.
    fn moves_room(&self, context: &QuotaContext<impl Cache>, proposal: &Proposal) -> bool {
        let wants = &proposal.draft.own.wants;
        let written = self.cached.since(context.replica);
        let is_old = written.is_some_and(|at| context.now >= at + WANT_LIFE / 2);
        proposal.repairs
            || !proposal.growth.served.is_empty()
            || *wants != proposal.stored.wants
            || (wants.is_some() && is_old)
            || self.prefetched.runs_low(context.now)
    }

    fn send(
        &mut self,
        context: &QuotaContext<impl Cache>,
        Proposal {
            mut ledger,
            draft,
            growth,
            ..
        }: Proposal,
        allotment: Option<Allotment>,
        notes: Notes,
        serial: u64,
    ) -> Action {
        let replica = context.replica;
        ledger.holds = draft.others;
        if !draft.own.is_empty() {
            // Never over: a new serial starts the other replicas' 50 s anew, so that they outlast
            // the room that this write gains.
            ledger.holds.insert(
                replica.into(),
                Hold {
                    serial,
                    ..draft.own
                },
            );
        }
        // Never over: room leaves the hold in the same write that makes every cache count the
        // objects that it was for.
        for (resource, version) in &self.seen {
            raise(&mut ledger.seen, resource, *version);
        }
        // Never over: from now on another replica may take what the hold no longer covers, whatever
        // reply comes.
        if Rule::GiveUpBeforeSending.applies() {
            self.prefetched.trim();
        }

        set(&mut ledger.allotments, replica, allotment);
        set(&mut ledger.workloads, replica, draft.own_pods.to_record());
        set(&mut ledger.overdue, replica, notes.overdue);
        set(&mut ledger.in_tree, replica, notes.in_tree);
        ledger.kept_out = notes.kept_out;
        // What a replica has said of its hold goes with that hold.
        let Ledger {
            holds,
            allotments,
            workloads,
            overdue,
            in_tree,
            ..
        } = &mut ledger;
        allotments.retain(|name, _| holds.contains_key(name));
        workloads.retain(|name, _| holds.contains_key(name));
        overdue.retain(|name, _| holds.contains_key(name));
        in_tree.retain(|name, _| holds.contains_key(name));

        let base = self.cached.version();
        let write = WriteInFlight {
            sent: context.now,
            base,
            ledger: ledger.clone(),
            wanting: growth.blocked,
            gain: Gain {
                served: growth.served,
                prefetched: self.prefetched.missing(),
                // Never over: the time runs from now, before any other replica can see the serial.
                until: context.now + SPENDABLE,
                epoch: context.quota.map(|it| it.latest_epoch).unwrap_or_default(),
            },
        };
        self.writer.sent(write, notes.renew_within);
        Action::WriteLedger {
            quota: context.uid.clone(),
            base,
            ledger,
        }
    }
}

/// Sets a replica's entry, or removes it.
fn set<T>(entries: &mut BTreeMap<String, T>, replica: &str, value: Option<T>) {
    match value {
        Some(value) => entries.insert(replica.into(), value),
        None => entries.remove(replica),
    };
}
