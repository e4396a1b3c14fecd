//! The ledger write that a replica has in flight, and the room that its last one gained.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_api::{Ledger, MemberAmounts};
use kquota_evaluators::{Epoch, Rule, Version};

use super::message::RequestId;
use super::prefetched::Prefetched;
use super::timing::{HANGING, REVIEW};

/// A replica that wins a write knows the new version first, and could win for ever. After this many
/// writes in a row it pauses, so that another replica can read and write.
const STREAK: u32 = 4;
/// A streak that is over sooner has kept nobody waiting for long, however many writes it has.
const SHORT_STREAK: Duration = Duration::from_millis(15);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Writer {
    in_flight: Option<WriteInFlight>,
    /// What an acknowledged write gained, until the queue is next served.
    gained: Option<Gain>,
    /// The request that the stored want stands for.
    wanting: Option<RequestId>,
    /// When the hold is next brought up to date; `None` for at once.
    review_at: Option<Instant>,
    /// How soon after a reservation ends the hold is brought up to date, if sooner than usual.
    renew_within: Option<Duration>,
    streak: Option<Streak>,
}

/// Writes that followed each other too closely for another replica to get one in.
struct Streak {
    writes: u32,
    /// When the first was sent, and when the last was acknowledged.
    began: Instant,
    ended: Instant,
    /// A write that is sent before this time continues the streak.
    pause_ends: Instant,
}

/// A write that has been sent and not answered.
pub(super) struct WriteInFlight {
    pub sent: Instant,
    pub base: Option<Version>,
    pub ledger: Ledger,
    /// The request that the write's want stands for.
    pub wanting: Option<RequestId>,
    pub gain: Gain,
}

/// The room that a write asks for.
pub(super) struct Gain {
    /// The requests that the write has room for.
    pub served: Vec<RequestId>,
    pub prefetched: MemberAmounts,
    /// The time until which requests may be admitted with this room.
    pub until: Instant,
    /// The quota's latest epoch when the write was sent.
    pub epoch: Epoch,
}

impl Writer {
    pub(super) fn is_busy(&self) -> bool {
        self.in_flight.is_some()
    }

    pub(super) fn is_hanging(&self, now: Instant) -> bool {
        let sent = self.in_flight.as_ref().map(|write| write.sent);
        sent.is_some_and(|sent| now >= sent + HANGING)
    }

    /// For how much longer the replica pauses after a streak of writes, if it does.
    pub(super) fn pause_left(&self, now: Instant) -> Option<Duration> {
        let streak = self.streak.as_ref()?;
        let is_long = streak.writes >= STREAK && streak.ended >= streak.began + SHORT_STREAK;
        (is_long && now < streak.pause_ends).then(|| streak.pause_ends - now)
    }

    pub(super) fn is_renewal_due(&self, now: Instant) -> bool {
        self.review_at.is_none_or(|due| now >= due)
    }

    pub(super) fn has_want_for(&self, id: RequestId) -> bool {
        self.wanting == Some(id)
    }

    pub(super) fn renewed(&mut self, now: Instant) {
        self.review_at = Some(now + REVIEW);
    }

    pub(super) fn renew_at_once(&mut self) {
        self.review_at = None;
    }

    pub(super) fn has_short_timer(&self) -> bool {
        self.renew_within.is_some_and(|within| !within.is_zero())
    }

    pub(super) fn reservation_ended(&mut self, now: Instant) {
        if let Some(within) = self.renew_within {
            self.review_at = self.review_at.map(|due| due.min(now + within));
        }
    }

    pub(super) fn sent(&mut self, write: WriteInFlight, renew_within: Option<Duration>) {
        self.renewed(write.sent);
        self.renew_within = renew_within;
        self.in_flight = Some(write);
    }

    /// Ends the write in flight as stored, and returns what it stored.
    pub(super) fn acknowledged(&mut self, now: Instant) -> Option<Ledger> {
        let write = self.in_flight.take()?;
        // Never over: only here does room become this replica's.
        self.gained = Some(write.gain);
        self.wanting = write.wanting;

        let so_far = self.streak.take().filter(|it| write.sent < it.pause_ends);
        let (writes, began) = so_far.map_or((0, write.sent), |it| (it.writes, it.began));
        let round_trip = now - write.sent;
        self.streak = Some(Streak {
            writes: writes.saturating_add(1),
            began,
            ended: now,
            pause_ends: now + LONGEST_PAUSE.min(round_trip * 3),
        });
        Some(write.ledger)
    }

    /// Ends the write in flight, and returns it. The write gains no room, although it may have been
    /// stored.
    pub(super) fn failed(&mut self) -> Option<WriteInFlight> {
        let write = self.in_flight.take()?;
        self.streak = None;
        self.review_at = None;
        Some(write)
    }

    /// Adds the prefetched part of the last gain to `prefetched`. Returns the requests that the rest
    /// is for, each with the time until which it may be admitted.
    pub(super) fn collect(
        &mut self,
        prefetched: &mut Prefetched,
        now: Instant,
    ) -> BTreeMap<RequestId, Instant> {
        let Some(gain) = self.gained.take() else {
            return BTreeMap::new();
        };
        // Never over: after a late reply, other replicas could remove the hold before an admitted
        // object is stored.
        if now >= gain.until {
            return BTreeMap::new();
        }
        if !Rule::GiveUpBeforeSending.applies() {
            prefetched.trim();
        }
        prefetched.gain(&gain.prefetched, gain.until, gain.epoch);
        gain.served.into_iter().map(|id| (id, gain.until)).collect()
    }
}
