//! Suggests room to take before requests ask for it, so that most creates need no ledger write.
//!
//! A member that has sent two requests within 5 s gets twice what it was admitted lately. Prefetched
//! room is lost for 50 s if the replica dies, so it never takes more than half of the free room.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_evaluators::{Member, Quantity, ResourceList};

use crate::protocol::grow::Prefetch;
use crate::protocol::timing::SPENDABLE;

/// Recent requests are those of this window and the one before. Prefetched room is renewed as often.
const WINDOW: Duration = Duration::from_millis(2_500);
/// Prefetched room is given back after this long without a request.
const IDLE: Duration = Duration::from_secs(2);
/// The most requests that room is prefetched for.
const MOST_REQUESTS: u64 = 1024;

/// The recent requests of each member of one quota.
#[derive(Default)]
pub(crate) struct Prefetcher(BTreeMap<Member, RecentRequests>);

#[derive(Default)]
struct RecentRequests {
    current: Window,
    previous: Window,
    last_request: Option<Instant>,
    /// Whether the last request followed another closely.
    is_in_a_run: bool,
}

#[derive(Default)]
struct Window {
    began: Option<Instant>,
    total: ResourceList,
    largest: ResourceList,
}

impl Prefetcher {
    pub(crate) fn note_request(&mut self, member: &Member, now: Instant) {
        let recent = self.0.entry(member.clone()).or_default();
        let last = recent.last_request.replace(now);
        recent.is_in_a_run = last.is_some_and(|last| now < last + SPENDABLE);
    }

    /// Only admitted requests count, so that a stream of refusals prefetches nothing.
    pub(crate) fn note_admitted(&mut self, member: &Member, amount: &ResourceList, now: Instant) {
        let recent = self.0.entry(member.clone()).or_default();
        if recent
            .current
            .began
            .is_none_or(|began| now >= began + WINDOW)
        {
            recent.previous = std::mem::take(&mut recent.current);
            recent.current.began = Some(now);
        }
        recent.current.total.add(amount);
        recent.current.largest.raise_to(amount);
    }

    /// Forgets the members that have sent nothing lately.
    pub(crate) fn prune(&mut self, now: Instant) {
        self.0.retain(|_, recent| {
            recent.has_asked_within(SPENDABLE, now) || recent.windows(now).next().is_some()
        });
    }
}

impl Prefetch for Prefetcher {
    fn expected(&self, now: Instant) -> impl Iterator<Item = (&Member, ResourceList)> {
        let members = self.0.iter();
        let busy = members.filter(move |(_, it)| it.is_in_a_run && it.has_asked_within(IDLE, now));
        busy.map(move |(member, recent)| {
            let mut largest = ResourceList::default();
            for window in recent.windows(now) {
                largest.raise_to(&window.largest);
            }
            (member, largest)
        })
    }

    /// A whole number of requests, and none near the limit.
    fn amount(
        &self,
        member: &Member,
        size: &ResourceList,
        left: &ResourceList,
        takers: u64,
        now: Instant,
    ) -> ResourceList {
        let windows = self
            .0
            .get(member)
            .into_iter()
            .flat_map(|it| it.windows(now));
        let recent: ResourceList = windows.map(|window| &window.total).sum();
        let mut amount = size.map(|name, size| {
            let expected = recent.amount(name).times(2).holds(size);
            let most = left.amount(name).holds(size) / (2 * takers);
            match expected.min(most).min(MOST_REQUESTS) {
                0 | 1 => Quantity::ZERO,
                count => size.times(count),
            }
        });
        amount.retain(|_, amount| amount.is_positive());
        amount
    }
}

impl RecentRequests {
    fn has_asked_within(&self, time: Duration, now: Instant) -> bool {
        self.last_request.is_some_and(|last| now < last + time)
    }

    fn windows(&self, now: Instant) -> impl Iterator<Item = &Window> {
        let is_recent = move |it: &&Window| it.began.is_some_and(|began| now < began + 2 * WINDOW);
        [&self.previous, &self.current]
            .into_iter()
            .filter(is_recent)
    }
}
