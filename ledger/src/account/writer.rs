//! The write that an account has in flight, and what its last one left behind.

use std::time::{Duration, Instant};

use kquota_evaluators::{ResourceList, Version};

use super::pool::Pool;
use crate::rules::Rule;
use crate::{LedgerSpec, Ticket};

/// A replica that wins a write knows the new version first, and could win for ever. After this many writes in a row
/// it leaves a gap in which another can read and write.
const STREAK: u32 = 4;
pub const MAX_GAP: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Writer {
    pub flight: Option<Flight>,
    /// What an acknowledged write gained, until the queue is next served.
    pub gained: Option<Gain>,
    /// The request that the stored want stands for.
    pub wanting: Option<Ticket>,
    pub review_at: Option<Instant>,
    /// Whether the last write reported overdue room.
    pub reported_overdue: bool,
    pub streak: u32,
    /// A write sent before this continues the streak.
    pub gap_ends: Option<Instant>,
}

pub struct Flight {
    pub sent: Instant,
    pub base: Option<Version>,
    pub spec: LedgerSpec,
    pub wanting: Option<Ticket>,
    pub gain: Option<Gain>,
}

pub struct Gain {
    pub tickets: Vec<Ticket>,
    pub pool: ResourceList,
    pub until: Instant,
}

impl Writer {
    pub fn is_busy(&self) -> bool {
        self.flight.is_some()
    }

    pub fn spec_in_flight(&self) -> Option<&LedgerSpec> {
        self.flight.as_ref().map(|flight| &flight.spec)
    }

    /// Other replicas turn requests away for room that is reported as overdue, so its end is told at once.
    pub fn reservation_ended(&mut self) {
        if self.reported_overdue {
            self.review_at = None;
        }
    }

    /// Forgets room that was asked for under a policy that has changed since.
    pub fn forfeit(&mut self) {
        self.flight.iter_mut().for_each(|flight| flight.gain = None);
        (self.gained, self.review_at) = (None, None);
    }

    /// Puts gained room into the pool, and returns the requests that room was gained for.
    pub fn collect(&mut self, pool: &mut Pool, now: Instant) -> Vec<(Ticket, Instant)> {
        let Some(gain) = self.gained.take().filter(|gain| now < gain.until) else { return Vec::new() };
        if !Rule::GiveUpBeforeSending.applies() {
            pool.trim();
        }
        pool.gain(&gain.pool, gain.until);
        gain.tickets.into_iter().map(|ticket| (ticket, gain.until)).collect()
    }

    pub fn is_resting(&self, now: Instant) -> bool {
        self.streak >= STREAK && self.gap_ends > Some(now)
    }
}
