//! Pauses a workload or a sender that has kept others out, by holding scarce room for objects that
//! were never stored.
//!
//! Each such lost create holds its room for 40 s, and a controller repeats it for ever. So the pause
//! grows with each loss. Every replica keeps its own records, from the holders that the ledger shows
//! to all replicas.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_api::{Holder, Sender, WorkloadRef};
use kquota_evaluators::ResourceList;
use smol_str::SmolStr;

use crate::protocol::message::Request;
use crate::protocol::timing::{REVIEW, STORABLE};

/// A reservation this old is lost, since the API server gives a request 34 s. That is before the
/// reservation expires, so every replica learns of the loss.
const LOST: Duration = Duration::from_secs(35);
/// How long after a loss its sender is limited to half of the free room.
const PROBATION: Duration = Duration::from_mins(10);
/// The pause after the first, the second and each later loss.
const PAUSES: [Duration; 3] = [
    Duration::from_secs(90),
    Duration::from_mins(8),
    Duration::from_mins(16),
];
/// How long after its last loss a workload or a sender is forgotten.
const MEMORY: Duration = Duration::from_mins(40);

/// What lost creates come from, within one namespace.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Controller(SmolStr, WorkloadRef),
    /// A sender stands for creates that come under a new name each time, such as those of a CronJob or a script.
    Sender(SmolStr, Sender),
}

struct Record {
    losses: usize,
    last: Instant,
    pause: Duration,
}

#[derive(Default)]
pub(super) struct WorkloadBackoff {
    records: BTreeMap<Source, Record>,
    /// When each sender last lost a create in each namespace, whether or not that kept anyone out.
    losses: BTreeMap<(SmolStr, Sender), Instant>,
    review_at: Option<Instant>,
}

impl WorkloadBackoff {
    /// Whether a request's sender may hold only half of the free room. A slow create and a failed one look
    /// alike at first, so only a sender that is sure to try again is held back before it has lost
    /// any.
    pub(super) fn is_limited(&self, request: &Request) -> bool {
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
        let sources = [
            Source::Controller(namespace.clone(), request.workload.clone()),
            Source::Sender(namespace.clone(), request.sender.clone()),
        ];
        let records = sources.iter().filter_map(|source| self.records.get(source));
        let until = records.map(|record| record.last + record.pause).max()?;
        (now < until).then(|| until - now)
    }

    pub(super) fn is_review_due(&self, now: Instant) -> bool {
        self.review_at.is_none_or(|due| now >= due)
    }

    /// Counts a loss for each holder of scarce room. `is_scarce` is asked of what a namespace holds.
    pub(super) fn review(
        &mut self,
        holders: Vec<Holder>,
        spans_namespaces: bool,
        is_scarce: impl Fn(&str, &ResourceList) -> bool,
        now: Instant,
    ) {
        self.review_at = Some(now + REVIEW);
        self.records.retain(|_, record| now < record.last + MEMORY);

        let mut by_sender = BTreeMap::<(SmolStr, Sender), ResourceList>::new();
        for holder in holders.into_iter().filter(|holder| holder.age() >= LOST) {
            let source = Source::Controller(holder.namespace.clone(), holder.workload.clone());
            // One controller that keeps failing is paused alone, and costs the rest of its
            // namespace nothing.
            if !self.has_record_of_workload(&holder) {
                by_sender
                    .entry((holder.namespace.clone(), holder.sender.clone()))
                    .or_default()
                    .add(&holder.amount);
            }
            if holder.workload.is_controller() && is_scarce(&holder.namespace, &holder.amount) {
                self.count_loss(source, now);
            }
        }
        for ((namespace, sender), amount) in by_sender {
            if spans_namespaces && is_scarce(&namespace, &amount) {
                self.count_loss(Source::Sender(namespace, sender), now);
            }
        }
    }

    fn has_record_of_workload(&self, holder: &Holder) -> bool {
        self.records.keys().any(|source| match source {
            Source::Controller(namespace, workload) => {
                *namespace == holder.namespace && workload.is_revision_of(&holder.workload)
            }
            Source::Sender(..) => false,
        })
    }

    fn count_loss(&mut self, source: Source, now: Instant) {
        let earlier = self.records.get(&source);
        // The same reservation is seen at each review until it expires.
        if earlier.is_some_and(|record| now < record.last + record.pause.max(STORABLE)) {
            return;
        }
        let losses = earlier.map_or(0, |record| record.losses) + 1;
        let held_against = match source {
            Source::Controller(..) => losses,
            // Someone whose pod was denied can mend it and try again, without a pause.
            Source::Sender(..) => losses - 1,
        };
        let pause = PAUSES
            .into_iter()
            .take(held_against)
            .next_back()
            .unwrap_or_default();
        self.records.insert(
            source,
            Record {
                losses,
                last: now,
                pause,
            },
        );
    }
}
