//! Workloads and senders that have kept others out, by holding scarce room for objects that were
//! never stored.
//!
//! Each such create holds its room for 40 s, and a controller repeats it for ever. So each time
//! they must wait longer for the next chance. Every replica keeps its own list, from the holders
//! that the ledger shows to all of them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_evaluators::ResourceList;
use smol_str::SmolStr;

use crate::rules::{REVIEW, STORABLE};
use crate::{Holder, Request, Sender, Workload};

/// A reservation this old is lost, since the API server gives a request 34 s. That is before it
/// expires, so every replica knows by then.
const LOST: Duration = Duration::from_secs(35);
/// How long after a loss its sender is held to a share of the free room.
const PROBATION: Duration = Duration::from_mins(10);
/// The pause after the first, the second and each later loss.
const PAUSES: [Duration; 3] = [
    Duration::from_secs(90),
    Duration::from_mins(8),
    Duration::from_mins(16),
];
/// How long after its last loss a suspect is forgotten.
const MEMORY: Duration = Duration::from_mins(40);

/// Each within one namespace.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Suspect {
    Controller(SmolStr, Workload),
    /// For creates that come under a new name each time, such as those of a CronJob or a script.
    Sender(SmolStr, Sender),
}

struct Record {
    losses: usize,
    last: Instant,
    pause: Duration,
}

#[derive(Default)]
pub(super) struct Suspects {
    records: BTreeMap<Suspect, Record>,
    /// When each sender last lost a create in each namespace, whether or not that kept anyone out.
    losses: BTreeMap<(SmolStr, Sender), Instant>,
    review_at: Option<Instant>,
}

impl Suspects {
    /// Share: whether a request's sender is held to a share. A slow create and a failed one look
    /// alike at first, so only a sender that is sure to try again is held back before it has lost
    /// any.
    pub(super) fn must_share(&self, request: &Request) -> bool {
        let sender = &request.sender;
        let key = (request.object.namespace.clone(), sender.clone());
        sender.is_controller() || self.losses.contains_key(&key)
    }

    pub(super) fn note_losses(&mut self, holders: &[Holder], now: Instant) {
        self.losses.retain(|_, lost| now < *lost + PROBATION);
        for holder in holders.iter().filter(|holder| holder.age() >= LOST) {
            let key = (holder.namespace.clone(), holder.sender.clone());
            self.losses.insert(key, now);
        }
    }

    /// How much longer a request's workload or sender must do without scarce room.
    pub(super) fn pause(&self, request: &Request, now: Instant) -> Option<Duration> {
        if self.records.is_empty() {
            return None;
        }
        let namespace = &request.object.namespace;
        let suspects = [
            Suspect::Controller(namespace.clone(), request.workload.clone()),
            Suspect::Sender(namespace.clone(), request.sender.clone()),
        ];
        let records = suspects
            .iter()
            .filter_map(|suspect| self.records.get(suspect));
        let until = records.map(|record| record.last + record.pause).max()?;
        (now < until).then(|| until - now)
    }

    pub(super) fn is_review_due(&self, now: Instant) -> bool {
        self.review_at.is_none_or(|due| now >= due)
    }

    /// `is_scarce` is asked of what a namespace holds. A quota is `shared` by several namespaces.
    pub(super) fn review(
        &mut self,
        holders: Vec<Holder>,
        shared: bool,
        is_scarce: impl Fn(&str, &ResourceList) -> bool,
        now: Instant,
    ) {
        self.review_at = Some(now + REVIEW);
        self.records.retain(|_, record| now < record.last + MEMORY);

        let mut by_sender = BTreeMap::<(SmolStr, Sender), ResourceList>::new();
        for holder in holders.into_iter().filter(|holder| holder.age() >= LOST) {
            let suspect = Suspect::Controller(holder.namespace.clone(), holder.workload.clone());
            // One controller that keeps failing is paused alone, and costs the rest of its
            // namespace nothing.
            if !self.suspects_a_revision_of(&holder) {
                by_sender
                    .entry((holder.namespace.clone(), holder.sender.clone()))
                    .or_default()
                    .add(&holder.amount);
            }
            if holder.workload.is_controller() && is_scarce(&holder.namespace, &holder.amount) {
                self.count_loss(suspect, now);
            }
        }
        for ((namespace, sender), amount) in by_sender {
            if shared && is_scarce(&namespace, &amount) {
                self.count_loss(Suspect::Sender(namespace, sender), now);
            }
        }
    }

    fn suspects_a_revision_of(&self, holder: &Holder) -> bool {
        self.records.keys().any(|suspect| match suspect {
            Suspect::Controller(namespace, workload) => {
                *namespace == holder.namespace && workload.is_revision_of(&holder.workload)
            }
            Suspect::Sender(..) => false,
        })
    }

    fn count_loss(&mut self, suspect: Suspect, now: Instant) {
        let earlier = self.records.get(&suspect);
        // The same reservation is seen at each review until it expires.
        if earlier.is_some_and(|record| now < record.last + record.pause.max(STORABLE)) {
            return;
        }
        let losses = earlier.map_or(0, |record| record.losses) + 1;
        let held_against = match suspect {
            Suspect::Controller(..) => losses,
            // Someone whose pod was denied can mend it and try again, without a pause.
            Suspect::Sender(..) => losses - 1,
        };
        let pause = PAUSES
            .into_iter()
            .take(held_against)
            .next_back()
            .unwrap_or_default();
        self.records.insert(
            suspect,
            Record {
                losses,
                last: now,
                pause,
            },
        );
    }
}
