//! The objects that lack pods, why they do, and how often each has been woken in vain.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::{Quota, Uid};

use super::controllers::Short;
use super::failure::{FailedCreate, Failure};
use crate::workload_kind::WorkloadKind;

/// The seconds between two wakes while nothing changes. The cache does not show reserved room, so a
/// pod can be refused although it seems to fit.
const PAUSES: [u64; 9] = [1, 2, 4, 8, 10, 10, 10, 10, 10];
const LONGEST_PAUSE: u64 = 30;
/// How long a workload that was woken has to take its room, before another is woken for that.
const HEAD_START: Duration = Duration::from_secs(1);
/// An Event can come before the status that shows the missing pod. It is kept for so long.
const EARLY: Duration = Duration::from_secs(10);
const MOST_EARLY: usize = 1024;

pub(super) struct Waiter {
    pub short: Short,
    /// The latest failure that is known.
    pub failure: Option<Failure>,
    /// Since when it waits for a quota. `None` if it lacks pods for another reason.
    pub since: Option<Timestamp>,
    /// When it was last woken, and how often it has been since anything changed.
    woken: Option<Instant>,
    wakes: usize,
    /// The quotas that charge its pod, as they last were.
    quotas: Vec<Arc<Quota>>,
}

impl Waiter {
    pub(super) fn is_due(&self, now: Instant) -> bool {
        let (Some(woken), Some(last)) = (self.woken, self.wakes.checked_sub(1)) else {
            return true;
        };
        let pause = PAUSES.get(last).copied().unwrap_or(LONGEST_PAUSE);
        now >= woken + Duration::from_secs(pause)
    }

    /// Whether it has just been woken for the first time, so that the room is left to it.
    pub(super) fn has_head_start(&self, now: Instant) -> bool {
        self.wakes == 1 && self.woken.is_some_and(|woken| now < woken + HEAD_START)
    }

    /// Whether it has had its head start, and so comes after all that have not.
    pub(super) fn was_woken_in_vain(&self) -> bool {
        self.wakes > 0 && !self.has_head_start(Instant::now())
    }

    /// An edit of a quota may be just what its pod lacked, even if that seemed to fit before.
    pub(super) fn note_quotas(&mut self, quotas: Vec<Arc<Quota>>) {
        if self.quotas != quotas {
            self.wakes = 0;
        }
        self.quotas = quotas;
    }

    pub(super) fn note_woken(&mut self, now: Instant) {
        self.woken = Some(now);
        self.wakes += 1;
    }

    /// Notes that its pod does not fit, so that it is woken as soon as that changes.
    pub(super) fn note_no_room(&mut self, now: Timestamp) {
        self.wakes = 0;
        // Controllers write few Events for one object, so a refusal may have none.
        if self.short.is_trying && self.failure != Some(Failure::Other) {
            self.since.get_or_insert(now);
        }
    }

    fn note_failure(&mut self, failure: Failure, at: Timestamp) {
        self.since =
            (failure != Failure::Other).then(|| self.since.map_or(at, |since| since.min(at)));
        self.failure = Some(failure);
    }
}

#[derive(Default)]
pub(super) struct Waiters {
    pub by_uid: BTreeMap<Uid, Waiter>,
    early: HashMap<Uid, (FailedCreate, Instant)>,
}

impl Waiters {
    /// Takes in an object that lacks pods, or with `None` one that does not.
    pub(super) fn put(&mut self, uid: Uid, short: Option<Short>) {
        let earlier = self.by_uid.remove(&uid);
        let Some(short) = short else { return };
        // What is known of an earlier template says nothing of this one.
        let earlier = earlier.filter(|earlier| earlier.short.pod.cost == short.pod.cost);
        let mut waiter = match earlier {
            Some(earlier) if earlier.short.missing == short.missing => Waiter { short, ..earlier },
            Some(earlier) => Waiter {
                short,
                wakes: earlier.wakes.min(1),
                ..earlier
            },
            None => Waiter {
                short,
                failure: None,
                since: None,
                woken: None,
                wakes: 0,
                quotas: Vec::new(),
            },
        };
        if waiter.failure.is_none()
            && let Some((failure, at)) = waiter.short.failure.clone()
        {
            waiter.note_failure(failure, at);
        }
        self.by_uid.insert(uid.clone(), waiter);
        if let Some((event, at)) = self.early.remove(&uid)
            && at.elapsed() < EARLY
        {
            self.note_event(event);
        }
    }

    /// Takes in all the objects of one kind that lack pods.
    pub(super) fn replace(&mut self, kind: WorkloadKind, listed: Vec<(Uid, Short)>) {
        let present: HashSet<_> = listed.iter().map(|(uid, _)| uid).collect();
        self.by_uid
            .retain(|uid, waiter| waiter.short.kind != kind || present.contains(uid));
        for (uid, short) in listed {
            self.put(uid, Some(short));
        }
    }

    /// Takes in an Event of the past. It counts only for an object that lacks pods now.
    pub(super) fn note_event(&mut self, event: FailedCreate) {
        if let Some(waiter) = self.by_uid.get_mut(&event.controller)
            && waiter.short.namespace == event.namespace
        {
            waiter.note_failure(event.failure, event.created);
        }
    }

    /// Takes in an Event that has just been written.
    pub(super) fn note_new_event(&mut self, mut event: FailedCreate, now: Timestamp) {
        // A controller repeats an Event by updating it, even if it had all its pods in between.
        event.created = now;
        if self.by_uid.contains_key(&event.controller) {
            return self.note_event(event);
        }
        self.early.retain(|_, (_, at)| at.elapsed() < EARLY);
        if self.early.len() < MOST_EARLY {
            self.early
                .insert(event.controller.clone(), (event, Instant::now()));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::super::controllers::read;
    use super::*;

    /// A StatefulSet that has one of its two pods.
    fn waiter(ready: u64) -> Waiter {
        let spec = json!({"replicas": 2, "podManagementPolicy": "OrderedReady", "template": {"metadata": {}}});
        let set = json!({"metadata": {}, "spec": spec, "status": {"replicas": 1, "readyReplicas": ready}});
        let (uid, short) = read(
            WorkloadKind::StatefulSet,
            Default::default(),
            &to_raw_value(&set).unwrap(),
        )
        .unwrap();
        let mut waiters = Waiters::default();
        waiters.put(uid.clone(), short.map(|short| *short));
        waiters.by_uid.remove(&uid).unwrap()
    }

    #[test]
    fn a_workload_that_lacks_pods_for_another_reason_does_not_wait_for_a_full_quota() {
        let cases = [
            (1, None, true),
            (0, None, false),
            (1, Some(Failure::Other), false),
            (0, Some(Failure::Undecided), true),
        ];
        for (ready, failure, waits) in cases {
            let mut waiter = waiter(ready);
            if let Some(failure) = failure.clone() {
                waiter.note_failure(failure, Timestamp::UNIX_EPOCH);
            }
            waiter.note_no_room(Timestamp::UNIX_EPOCH);
            assert_eq!(waiter.since.is_some(), waits, "{ready} ready, {failure:?}");
        }
    }

    #[test]
    fn wakes_in_vain_grow_rare_and_never_end() {
        let mut waiter = waiter(1);
        let start = Instant::now();
        let mut wakes = Vec::new();
        for second in 0..130 {
            let now = start + Duration::from_secs(second);
            if waiter.is_due(now) {
                waiter.note_woken(now);
                wakes.push(second);
            }
            assert_eq!(waiter.has_head_start(now), second == 0);
        }
        assert_eq!(wakes, [0, 1, 3, 7, 15, 25, 35, 45, 55, 65, 95, 125]);
        waiter.note_no_room(Timestamp::UNIX_EPOCH);
        assert!(waiter.is_due(start + Duration::from_secs(126)));
    }
}
