//! The latest known version of a ledger, and how long each hold in it has stood unchanged.

use std::collections::BTreeMap;
use std::time::Instant;

use kquota_api::{Allotment, Hold, Ledger, Want};
use kquota_evaluators::{Member, Version};

use super::message::{Failure, StoredLedger};
use super::timing::{ABANDONED, HANGING, WANT_LIFE, retry_pause};

#[derive(Default)]
pub(crate) struct CachedLedger {
    stored: Option<StoredLedger>,
    state: State,
    /// When this replica, by its own clock, first saw each hold's present serial.
    since: BTreeMap<String, Instant>,
    /// How many calls have failed in a row.
    failures: u32,
}

/// A consistent read has found an earlier version of the ledger than was known before it.
pub(crate) struct VersionWentBack;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Unread,
    /// The ledger must be read again, but not before the time given.
    Invalid(Option<Instant>),
    /// A read is under way. This has the version that was known when it was sent, and that time.
    Reading(Option<Version>, Instant),
    Usable,
}

impl CachedLedger {
    pub(super) fn stored(&self) -> Option<&StoredLedger> {
        self.stored.as_ref()
    }

    pub(crate) fn ledger(&self) -> Option<&Ledger> {
        self.stored.as_ref().map(|stored| &stored.ledger)
    }

    pub(super) fn version(&self) -> Option<Version> {
        self.stored.as_ref().map(|stored| stored.version)
    }

    pub(super) fn hold(&self, replica: &str) -> Option<&Hold> {
        self.ledger()?.holds.get(replica)
    }

    pub(super) fn allotment(&self, replica: &str) -> Option<&Allotment> {
        self.ledger()?.allotments.get(replica)
    }

    /// When this replica first saw a replica's hold as it is now.
    pub(crate) fn since(&self, replica: &str) -> Option<Instant> {
        self.since.get(replica).copied()
    }

    /// The holds of all replicas but one, each with when it was first seen as it is now.
    pub(crate) fn others<'a>(
        &'a self,
        replica: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a Hold, Instant)> {
        let others = self.since.iter().filter(move |(name, _)| *name != replica);
        others.filter_map(|(name, since)| Some((name, self.hold(name)?, *since)))
    }

    /// The wants of other replicas that can still have a request behind them, with their members.
    pub(super) fn wants<'a>(
        &'a self,
        replica: &'a str,
        now: Instant,
    ) -> impl Iterator<Item = (&'a Want, Option<&'a Member>)> {
        let others = self.others(replica);
        let recent = others.filter(move |(.., since)| now < *since + WANT_LIFE);
        recent.filter_map(|(name, hold, _)| {
            let member = self.allotment(name).and_then(|it| it.wanting.as_ref());
            Some((hold.wants.as_ref()?, member))
        })
    }

    /// The holds of other replicas whose objects can no longer be stored, each with the time from
    /// which that is sure.
    pub(super) fn abandoned<'a>(
        &'a self,
        replica: &'a str,
        now: Instant,
    ) -> impl Iterator<Item = (&'a String, &'a Hold, Instant)> {
        let others = self.others(replica);
        let due = others.map(|(name, hold, since)| (name, hold, since + ABANDONED));
        due.filter(move |(.., due)| now >= *due)
    }

    /// Whether a write may be based on this version.
    pub(super) fn is_usable(&self) -> bool {
        self.state == State::Usable
    }

    /// Whether the ledger is usable, or only being read again because another replica wrote first.
    pub(super) fn is_reachable(&self, now: Instant) -> bool {
        match self.state {
            State::Usable => true,
            State::Reading(Some(_), sent) => self.failures == 0 && now < sent + HANGING,
            _ => false,
        }
    }

    pub(super) fn is_active(&self) -> bool {
        matches!(self.state, State::Invalid(_) | State::Reading(..)) || !self.since.is_empty()
    }

    /// Takes in a version of the ledger, from the watch or from the reply to a call.
    pub(super) fn update(&mut self, stored: StoredLedger, now: Instant) {
        // The watch and the replies can overtake each other.
        if self.version().is_some_and(|known| known >= stored.version) {
            return;
        }
        let since = stored.ledger.holds.iter().map(|(replica, hold)| {
            // Never over: a new serial shows a write, whose room may be spent for 5 s more.
            let is_unchanged = self
                .hold(replica)
                .is_some_and(|it| it.serial == hold.serial);
            let since = match self.since(replica) {
                Some(since) if is_unchanged => since,
                _ => now,
            };
            (replica.clone(), since)
        });
        self.since = since.collect();
        self.stored = Some(stored);
        self.failures = 0;
        if self.state == State::Unread {
            self.state = State::Usable;
        }
    }

    /// Has the ledger be read again before the next write.
    pub(super) fn invalidate(&mut self) {
        if !matches!(self.state, State::Reading(..)) {
            self.state = State::Invalid(None);
        }
    }

    /// A ledger is first read when a request needs it, unless the watch has shown it by then.
    pub(super) fn read_if_unread(&mut self) {
        if self.state == State::Unread {
            self.invalidate();
        }
    }

    /// Notes that a write on `base` failed. A later version from the watch is as good as a read.
    pub(super) fn write_failed(&mut self, base: Option<Version>, failure: Failure, now: Instant) {
        let has_moved_on = self.version() > base;
        match failure {
            Failure::Conflict if has_moved_on => {}
            Failure::Conflict => self.invalidate(),
            Failure::Unknown => self.back_off(now),
        }
    }

    fn back_off(&mut self, now: Instant) {
        self.state = State::Invalid(Some(now + retry_pause(self.failures)));
        self.failures = self.failures.saturating_add(1);
    }

    /// Returns whether a read is due, and if so takes it as sent.
    pub(super) fn start_read(&mut self, now: Instant) -> bool {
        let is_due = match self.state {
            State::Invalid(after) => after.is_none_or(|after| now >= after),
            State::Unread | State::Reading(..) | State::Usable => false,
        };
        if is_due {
            self.state = State::Reading(self.version(), now);
        }
        is_due
    }

    pub(super) fn finish_read(
        &mut self,
        result: Result<Option<StoredLedger>, Failure>,
        now: Instant,
    ) -> Result<(), VersionWentBack> {
        let known_before = match self.state {
            State::Reading(known, _) => known,
            _ => self.version(),
        };
        let is_overtaken = known_before != self.version();
        self.state = State::Usable;
        match result {
            Ok(Some(stored)) if Some(stored.version) < known_before => {
                self.back_off(now);
                return Err(VersionWentBack);
            }
            Ok(Some(stored)) => self.update(stored, now),
            // The watch has shown a ledger since, and would not show it again if it were forgotten.
            Ok(None) if is_overtaken => self.invalidate(),
            Ok(None) => {
                self.stored = None;
                self.since.clear();
            }
            Err(_) => self.back_off(now),
        }
        Ok(())
    }
}
