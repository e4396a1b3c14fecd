//! What a replica has admitted for one member lately, which is what it reserves ahead for.

use std::time::{Duration, Instant};

use kquota_evaluators::{Quantity, ResourceList, Room};

use crate::rules::{IDLE, SPENDABLE};

/// Recent requests are those of this window and the one before. Room reserved ahead is renewed as
/// often.
const WINDOW: Duration = Duration::from_millis(2_500);
/// The most requests that room is reserved ahead for.
const MAX_AHEAD: u64 = 1024;

#[derive(Default)]
pub(super) struct RecentRequests {
    current: Window,
    previous: Window,
    last_request: Option<Instant>,
    /// Whether the last request followed another closely.
    in_a_run: bool,
}

#[derive(Default)]
struct Window {
    began: Option<Instant>,
    total: ResourceList,
    largest: ResourceList,
}

impl RecentRequests {
    pub(super) fn note_request(&mut self, now: Instant) {
        self.in_a_run = self
            .last_request
            .replace(now)
            .is_some_and(|last| now < last + SPENDABLE);
    }

    /// Only what is admitted counts, so that requests which are refused reserve nothing.
    pub(super) fn note_admitted(&mut self, amount: &ResourceList, now: Instant) {
        if self.current.began.is_none_or(|began| now >= began + WINDOW) {
            self.previous = std::mem::take(&mut self.current);
            self.current.began = Some(now);
        }
        self.current.total.add(amount);
        self.current.largest.raise_to(amount);
    }

    /// Whether it is as good as new, and so need not be kept.
    pub(super) fn has_lapsed(&self, now: Instant) -> bool {
        let is_quiet = self.last_request.is_none_or(|last| now >= last + SPENDABLE);
        is_quiet && self.windows(now).next().is_none()
    }

    fn windows(&self, now: Instant) -> impl Iterator<Item = &Window> {
        let is_recent =
            move |window: &&Window| window.began.is_some_and(|began| now < began + 2 * WINDOW);
        [&self.previous, &self.current]
            .into_iter()
            .filter(is_recent)
    }

    /// The size of request to reserve ahead for: nothing, unless requests are coming in a run.
    pub(super) fn typical(&self, now: Instant) -> ResourceList {
        let mut typical = ResourceList::default();
        // Give back: after 2 s idle nothing is typical, so the next write gives the pool up.
        if self.in_a_run && self.last_request.is_some_and(|last| now < last + IDLE) {
            for window in self.windows(now) {
                typical.raise_to(&window.largest);
            }
        }
        typical
    }

    /// The room to reserve ahead, in whole requests of the `typical` size: twice the recent demand,
    /// within one share of the free room among so many `takers`. Near the limit that is none. If
    /// the replica dies, it is lost for 50 s.
    pub(super) fn ahead(
        &self,
        typical: &ResourceList,
        takers: u64,
        room: Room,
        now: Instant,
    ) -> ResourceList {
        let mut recent = ResourceList::default();
        for window in self.windows(now) {
            recent.add(&window.total);
        }
        let mut ahead = typical.map(|name, size| {
            let expected = recent.amount(name).times(2).holds(size);
            let share = room.left(name).holds(size) / (2 * takers);
            match expected.min(share).min(MAX_AHEAD) {
                0 | 1 => Quantity::ZERO,
                count => size.times(count),
            }
        });
        ahead.retain(|_, amount| amount.is_positive());
        ahead
    }
}
