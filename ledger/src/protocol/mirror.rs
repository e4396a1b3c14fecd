//! The latest known state of a ledger, and how long each hold in it has stood.

use std::collections::BTreeMap;
use std::time::Instant;

use kquota_evaluators::{GroupResource, Member, Version};

use crate::allotment::Allotment;
use crate::in_tree::InTreeRoom;
use crate::overdue::Overdue;
use crate::rules::{ABANDONED, HANGING, WANT_LIFE, retry_pause};
use crate::{CachedQuota, Failure, Hold, Holder, LedgerSpec, StoredLedger, Want};

#[derive(Default)]
pub(super) struct Mirror {
    stored: Option<StoredLedger>,
    state: State,
    /// When this replica, by its own clock, first saw each hold's present serial.
    since: BTreeMap<String, Instant>,
    /// What is stored beside the ledger.
    beside: Beside,
    /// The same for versions that are about to be learned. It is told apart from its ledger, and
    /// must never be read with another.
    announced: BTreeMap<Version, Beside>,
    /// Calls that have failed in a row.
    failures: u32,
}

#[derive(Default)]
struct Beside {
    overdue: BTreeMap<String, Overdue>,
    allotments: BTreeMap<String, Allotment>,
    in_tree: BTreeMap<String, InTreeRoom>,
    kept_out: u64,
}

/// A consistent read has found an earlier version of the ledger than was known before it.
pub(crate) struct VersionWentBack;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Unread,
    /// It must be read again, but not before the time given.
    Doubted(Option<Instant>),
    /// With the version that was known when the read was sent, and that time.
    Reading(Option<Version>, Instant),
    Usable,
}

impl Mirror {
    pub(super) fn stored(&self) -> Option<&StoredLedger> {
        self.stored.as_ref()
    }

    pub(super) fn version(&self) -> Option<Version> {
        self.stored.as_ref().map(|stored| stored.version)
    }

    pub(super) fn hold(&self, replica: &str) -> Option<&Hold> {
        self.stored.as_ref()?.ledger.holds.get(replica)
    }

    /// Whether a write may be based on this.
    pub(super) fn is_usable(&self) -> bool {
        self.state == State::Usable
    }

    /// Whether it is usable, or only being read again because another replica wrote first.
    pub(super) fn is_reachable(&self, now: Instant) -> bool {
        match self.state {
            State::Usable => true,
            State::Reading(Some(_), sent) => self.failures == 0 && now < sent + HANGING,
            _ => false,
        }
    }

    /// When this replica first saw a hold as it is.
    pub(super) fn since(&self, replica: &str) -> Option<Instant> {
        self.since.get(replica).copied()
    }

    pub(super) fn is_active(&self) -> bool {
        matches!(self.state, State::Doubted(_) | State::Reading(..)) || !self.since.is_empty()
    }

    pub(super) fn learn(&mut self, stored: StoredLedger, now: Instant) {
        // The watch and the replies to calls can overtake each other.
        if self.has_reached(stored.version) {
            return;
        }
        self.beside = self.announced.remove(&stored.version).unwrap_or_default();
        self.announced
            .retain(|version, _| *version > stored.version);
        let since = stored.ledger.holds.iter().map(|(replica, hold)| {
            // Expire: a new serial shows a write, whose room may be spent for 5 s more.
            let is_unchanged = self
                .hold(replica)
                .is_some_and(|known| known.serial == hold.serial);
            let since = match self.since.get(replica) {
                Some(since) if is_unchanged => *since,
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

    pub(super) fn learn_spec(&mut self, version: Version, spec: &LedgerSpec) {
        if !self.has_reached(version) {
            let beside = Beside {
                overdue: spec.overdue.clone(),
                allotments: spec.allotments.clone(),
                in_tree: spec.in_tree.clone(),
                kept_out: spec.kept_out.unwrap_or_default(),
            };
            self.announced.insert(version, beside);
        }
    }

    fn has_reached(&self, version: Version) -> bool {
        self.version().is_some_and(|known| known >= version)
    }

    /// The ledger's count of requests that were kept out; `None` without a ledger.
    pub(super) fn kept_out(&self) -> Option<u64> {
        self.stored.is_some().then_some(self.beside.kept_out)
    }

    pub(super) fn overdue(&self, replica: &str) -> Option<&Overdue> {
        self.beside.overdue.get(replica)
    }

    /// Whose a replica's hold is.
    pub(super) fn allotment(&self, replica: &str) -> Option<&Allotment> {
        self.beside.allotments.get(replica)
    }

    pub(super) fn in_tree(&self, replica: &str) -> Option<&InTreeRoom> {
        self.beside.in_tree.get(replica)
    }

    /// The workloads that hold overdue room on other replicas, with their ages as of `now`.
    pub(super) fn holders<'a>(
        &'a self,
        replica: &'a str,
        now: Instant,
    ) -> impl Iterator<Item = Holder> {
        self.others(replica).flat_map(move |(name, _, since)| {
            let elapsed = now.saturating_duration_since(since).as_secs();
            let holders = self
                .overdue(name)
                .into_iter()
                .flat_map(|overdue| &overdue.holders);
            holders.map(move |holder| Holder {
                seconds: holder.seconds.saturating_add(elapsed),
                ..holder.clone()
            })
        })
    }

    pub(super) fn doubt(&mut self) {
        if !matches!(self.state, State::Reading(..)) {
            self.state = State::Doubted(None);
        }
    }

    /// After a write on `base` failed. A later version from the watch is as good as a read.
    pub(super) fn write_failed(&mut self, base: Option<Version>, failure: Failure, now: Instant) {
        let has_moved_on = self
            .version()
            .is_some_and(|known| base.is_none_or(|base| known > base));
        match failure {
            Failure::Conflict if has_moved_on => {}
            Failure::Conflict => self.doubt(),
            Failure::Unknown => self.back_off(now),
        }
    }

    fn back_off(&mut self, now: Instant) {
        self.state = State::Doubted(Some(now + retry_pause(self.failures)));
        self.failures = self.failures.saturating_add(1);
    }

    /// A ledger is first read when a request needs it, unless the watch has shown it by then.
    pub(super) fn need(&mut self) {
        if self.state == State::Unread {
            self.doubt();
        }
    }

    pub(super) fn start_read(&mut self, now: Instant) -> bool {
        let due = match self.state {
            State::Doubted(after) => after.is_none_or(|after| now >= after),
            State::Unread | State::Reading(..) | State::Usable => false,
        };
        if due {
            self.state = State::Reading(self.version(), now);
        }
        due
    }

    pub(super) fn read(
        &mut self,
        result: Result<Option<StoredLedger>, Failure>,
        now: Instant,
    ) -> Result<(), VersionWentBack> {
        let known = match self.state {
            State::Reading(known, _) => known,
            _ => self.version(),
        };
        let is_overtaken = known != self.version();
        self.state = State::Usable;
        match result {
            Ok(Some(stored)) if Some(stored.version) < known => {
                self.back_off(now);
                return Err(VersionWentBack);
            }
            Ok(Some(stored)) => self.learn(stored, now),
            // The watch has shown a ledger since, and would not show it again if it were forgotten.
            Ok(None) if is_overtaken => self.doubt(),
            Ok(None) => {
                self.stored = None;
                self.beside = Beside::default();
                self.since.clear();
            }
            Err(_) => self.back_off(now),
        }
        Ok(())
    }

    /// The holds of other replicas, each with when it was first seen as it is.
    pub(super) fn others<'a>(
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
        let fresh = self
            .others(replica)
            .filter(move |(.., since)| now < *since + WANT_LIFE);
        fresh.filter_map(|(name, hold, _)| {
            let member = self.allotment(name).and_then(|said| said.wanting.as_ref());
            Some((hold.wants.as_ref()?, member))
        })
    }

    /// Expire: the holds that nobody can spend any more, each with the time from which that is
    /// sure.
    pub(super) fn abandoned<'a>(
        &'a self,
        replica: &'a str,
        now: Instant,
    ) -> impl Iterator<Item = (&'a String, &'a Hold, Instant)> {
        let due = self
            .others(replica)
            .map(|(name, hold, since)| (name, hold, since + ABANDONED));
        due.filter(move |(.., due)| now >= *due)
    }

    /// The kinds that must be listed, no earlier than the time given, before abandoned holds can
    /// go.
    pub(super) fn abandoned_kinds(
        &self,
        replica: &str,
        cached: &CachedQuota,
        now: Instant,
    ) -> Vec<(GroupResource, Instant)> {
        let mut kinds = Vec::new();
        for (_, hold, due) in self.abandoned(replica, now) {
            let held = |name| hold.amount.get(name).is_some();
            let limits = cached
                .quota
                .limits()
                .iter()
                .filter(|limit| held(&limit.name));
            kinds.extend(limits.map(|limit| (limit.kind.clone(), due)));
        }
        kinds
    }
}
