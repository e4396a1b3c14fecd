//! The write that an account has in flight, and what its last one left behind.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_evaluators::Version;

use super::pool::Pool;
use crate::member_amounts::MemberAmounts;
use crate::rules::{HANGING, REVIEW, Rule};
use crate::{LedgerSpec, Ticket};

/// A replica that wins a write knows the new version first, and could win for ever. After this many
/// writes in a row it leaves a gap in which another can read and write.
const STREAK: u32 = 4;
const MAX_GAP: Duration = Duration::from_millis(100);
/// A note of room in a ResourceQuota is taken out this soon after its object has appeared. The next
/// request's write often does that first.
const CLEAR_IN_TREE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Writer {
    flight: Option<Flight>,
    /// What an acknowledged write gained, until the queue is next served.
    gained: Option<Gain>,
    /// The request that the stored want stands for.
    wanting: Option<Ticket>,
    /// When the hold is next brought up to date; `None` for at once.
    review_at: Option<Instant>,
    /// How soon the end of a reservation must be told, if the last write left others waiting for
    /// that.
    tell_within: Option<Duration>,
    streak: u32,
    /// A write sent before this continues the streak.
    gap_ends: Option<Instant>,
}

/// A write that has been sent and not answered.
pub(super) struct Flight {
    pub sent: Instant,
    pub base: Option<Version>,
    pub spec: LedgerSpec,
    /// The request that its want stands for.
    pub wanting: Option<Ticket>,
    /// `None` once it is forfeited.
    pub gain: Option<Gain>,
}

/// The room that a write asks for.
pub(super) struct Gain {
    /// The requests that it has room for.
    pub tickets: Vec<Ticket>,
    /// The room that it reserves ahead.
    pub pool: MemberAmounts,
    /// Until when either may be handed out.
    pub until: Instant,
}

impl Writer {
    pub(super) fn is_busy(&self) -> bool {
        self.flight.is_some()
    }

    pub(super) fn is_hanging(&self, now: Instant) -> bool {
        let sent = self.flight.as_ref().map(|flight| flight.sent);
        sent.is_some_and(|sent| now >= sent + HANGING)
    }

    /// For how much longer it is leaving a gap for other replicas, if it is.
    pub(super) fn rest_left(&self, now: Instant) -> Option<Duration> {
        let end = self.gap_ends?;
        (self.streak >= STREAK && now < end).then(|| end - now)
    }

    pub(super) fn is_review_due(&self, now: Instant) -> bool {
        self.review_at.is_none_or(|due| now >= due)
    }

    pub(super) fn has_want_for(&self, ticket: Ticket) -> bool {
        self.wanting == Some(ticket)
    }

    pub(super) fn spec_in_flight(&self) -> Option<&LedgerSpec> {
        self.flight.as_ref().map(|flight| &flight.spec)
    }

    pub(super) fn reviewed(&mut self, now: Instant) {
        self.review_at = Some(now + REVIEW);
    }

    pub(super) fn review_at_once(&mut self) {
        self.review_at = None;
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.tell_within == Some(CLEAR_IN_TREE)
    }

    pub(super) fn reservation_ended(&mut self, now: Instant) {
        if let Some(within) = self.tell_within {
            self.review_at = self.review_at.map(|due| due.min(now + within));
        }
    }

    pub(super) fn sent(&mut self, flight: Flight, replica: &str) {
        self.reviewed(flight.sent);
        // Other replicas turn requests away for room that is overdue, or expected in a
        // ResourceQuota.
        self.tell_within = if flight.spec.overdue.contains_key(replica) {
            Some(Duration::ZERO)
        } else {
            let has_note = flight.spec.in_tree.contains_key(replica);
            has_note.then_some(CLEAR_IN_TREE)
        };
        self.flight = Some(flight);
    }

    /// Ends the write in flight, and returns it.
    pub(super) fn acknowledged(&mut self, now: Instant) -> Option<Flight> {
        let mut flight = self.flight.take()?;
        // Write: only here does room become this replica's.
        self.gained = flight.gain.take();
        self.wanting = flight.wanting;

        let continues_streak = self.gap_ends.is_some_and(|end| flight.sent < end);
        self.streak = if continues_streak { self.streak + 1 } else { 1 };
        let round_trip = now - flight.sent;
        self.gap_ends = Some(now + MAX_GAP.min(round_trip * 3));
        Some(flight)
    }

    /// Ends the write in flight, and returns it. Write: it gains nothing, although it may have been
    /// stored.
    pub(super) fn failed(&mut self) -> Option<Flight> {
        let flight = self.flight.take()?;
        self.streak = 0;
        self.review_at = None;
        Some(flight)
    }

    /// Give back: forgets room that was asked for under a spec, or for namespaces, that have
    /// changed since.
    pub(super) fn forfeit(&mut self) {
        if let Some(flight) = &mut self.flight {
            flight.gain = None;
        }
        self.gained = None;
        self.review_at = None;
    }

    /// Puts gained room into the pool, and returns the requests that room was gained for.
    pub(super) fn collect(&mut self, pool: &mut Pool, now: Instant) -> BTreeMap<Ticket, Instant> {
        let Some(gain) = self.gained.take() else {
            return BTreeMap::new();
        };
        // Admit: after a late reply, other replicas may remove the hold before the object could be
        // stored.
        if now >= gain.until {
            return BTreeMap::new();
        }
        if !Rule::GiveUpBeforeSending.applies() {
            pool.trim();
        }
        pool.gain(&gain.pool, gain.until);
        gain.tickets
            .into_iter()
            .map(|ticket| (ticket, gain.until))
            .collect()
    }
}
