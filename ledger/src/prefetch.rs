//! Suggests room to take before requests ask for it, so that most creates need no ledger write.
//!
//! A member that has sent two requests within 2 s gets twice what it was admitted lately. Prefetched
//! room is lost for 50 s if the replica dies, so it never takes more than half of the free room.
//!
//! Every write tests and carries the room of all members that have some. Two rules keep that work in
//! proportion to the requests, however many members there are. A member stops being *busy* once it has
//! sat through many writes, and room is taken for at most twice as many members as are busy.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_evaluators::{Member, Quantity, ResourceList};

use crate::protocol::grow::Prefetch;

/// Recent requests are those of this window and the one before. Prefetched room is renewed as often.
const WINDOW: Duration = Duration::from_millis(2_500);
/// Prefetched room is given back after this long without a request.
const IDLE: Duration = Duration::from_secs(2);
/// A member is no longer busy after this many writes without a request of its own.
const IDLE_WRITES: u64 = 16;
/// The most requests that room is prefetched for.
const MOST_REQUESTS: u64 = 1024;

/// The recent requests of each member of one quota.
#[derive(Default)]
pub(crate) struct Prefetcher {
    members: BTreeMap<Member, RecentRequests>,
    /// How many writes have been sent.
    writes: u64,
}

#[derive(Default)]
struct RecentRequests {
    current: Window,
    previous: Window,
    last_request: Option<Instant>,
    /// How many writes had been sent by then.
    writes_before: u64,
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
        let recent = self.members.entry(member.clone()).or_default();
        let last = recent.last_request.replace(now);
        recent.is_in_a_run = last.is_some_and(|last| now < last + IDLE);
        recent.writes_before = self.writes;
    }

    /// Only admitted requests count, so that a stream of refusals prefetches nothing.
    pub(crate) fn note_admitted(&mut self, member: &Member, amount: &ResourceList, now: Instant) {
        let recent = self.members.entry(member.clone()).or_default();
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

    /// Counts a write, and forgets the members that have sent nothing lately.
    pub(crate) fn note_write(&mut self, now: Instant) {
        self.writes += 1;
        self.members
            .retain(|_, recent| recent.is_active(now) || recent.windows(now).next().is_some());
    }

    fn active(&self, now: Instant) -> impl Iterator<Item = (&Member, &RecentRequests)> {
        self.members.iter().filter(move |(_, it)| it.is_active(now))
    }

    fn is_busy(&self, recent: &RecentRequests) -> bool {
        recent.is_in_a_run && self.writes < recent.writes_before + IDLE_WRITES
    }

    /// So many members that are not busy, but may be next: those that have been away longest.
    fn due_back(&self, count: usize, now: Instant) -> Vec<(&Member, &RecentRequests)> {
        if count == 0 {
            return Vec::new();
        }
        let mut others = Vec::from_iter(self.active(now).filter(|(_, it)| !self.is_busy(it)));
        others.sort_by_key(|(_, recent)| recent.last_request);
        others.truncate(count);
        others
    }
}

impl Prefetch for Prefetcher {
    fn expected(&self, now: Instant) -> impl Iterator<Item = (&Member, ResourceList)> {
        let mut expected = Vec::from_iter(self.active(now).filter(|(_, it)| self.is_busy(it)));
        // Where many members come back in turn, each write then serves twice as many as the last.
        expected.extend(self.due_back(expected.len().saturating_sub(1), now));
        expected.into_iter().map(move |(member, recent)| {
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
            .members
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
    fn is_active(&self, now: Instant) -> bool {
        self.last_request.is_some_and(|last| now < last + IDLE)
    }

    fn windows(&self, now: Instant) -> impl Iterator<Item = &Window> {
        let is_recent = move |it: &&Window| it.began.is_some_and(|began| now < began + 2 * WINDOW);
        [&self.previous, &self.current]
            .into_iter()
            .filter(is_recent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has members ask in this order, a millisecond apart. Each that has no room causes a write.
    /// Returns, for each write, how many members' room it carried.
    fn writes_for(order: impl Iterator<Item = usize>) -> Vec<usize> {
        let one_pod = ResourceList::from_iter([("pods".into(), Quantity::ONE)]);
        let mut prefetcher = Prefetcher::default();
        let mut with_room = Vec::new();
        let mut writes = Vec::new();
        let mut now = Instant::now();
        for index in order {
            let member = Member::from(index.to_string().as_str());
            now += Duration::from_millis(1);
            prefetcher.note_request(&member, now);
            if !with_room.contains(&member) {
                with_room = Vec::from_iter(prefetcher.expected(now).map(|(it, _)| it.clone()));
                writes.push(with_room.len());
                prefetcher.note_write(now);
            }
            prefetcher.note_admitted(&member, &one_pod, now);
        }
        writes
    }

    #[test]
    fn a_thousand_members_that_come_back_get_their_room_in_a_few_writes() {
        let writes = writes_for((0..1_000).cycle().take(5_000));
        let (first_turn, later) = writes.split_at(1_000);
        assert_eq!(first_turn, [0; 1_000]);
        assert_eq!(later, [1, 3, 7, 15, 31, 63, 127, 255, 511, 1_000]);
    }

    #[test]
    fn writes_for_others_stop_carrying_a_quiet_members_room_but_not_a_busy_ones() {
        let after_a_run = writes_for([0, 0].into_iter().chain(1..100));
        assert_eq!(after_a_run.iter().sum::<usize>(), 16);

        let in_between = writes_for((1..100).flat_map(|other| [0, other]));
        assert_eq!(in_between[2..], [1; 99]);
    }
}
