//! Whether another replica's overdue room may be for objects that are stored already.
//!
//! A busy replica is slow to see what it admitted, and reports that as overdue. Until it catches
//! up, every other replica counts those objects twice, and a burst that fits seems not to.

use std::time::{Duration, Instant};

use kquota_evaluators::ResourceList;

/// How long after an object has appeared here a healthy replica may have yet to give its room back.
const LAG: Duration = Duration::from_secs(6);
/// How long a request waits while no overdue room is given back.
const IN_VAIN: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct LaggingReplicas {
    used: ResourceList,
    used_rose: Option<Instant>,
    overdue: ResourceList,
    overdue_fell: Option<Instant>,
}

impl LaggingReplicas {
    pub(super) fn note_usage(&mut self, used: &ResourceList, now: Instant) {
        if !self.used.covers(used) {
            self.used_rose = Some(now);
        }
        if self.used != *used {
            self.used = used.clone();
        }
    }

    /// `overdue` is the stuck room of all other replicas together.
    pub(super) fn note_overdue(&mut self, overdue: ResourceList, now: Instant) {
        if !overdue.covers(&self.overdue) {
            self.overdue_fell = Some(now);
        }
        self.overdue = overdue;
    }

    /// Whether a request should go on waiting: objects have just appeared, and it has not yet
    /// waited in vain for any of the overdue room to be given back.
    pub(super) fn is_worth_waiting(&self, arrived: Instant, now: Instant) -> bool {
        let waits_since = self.overdue_fell.map_or(arrived, |fell| fell.max(arrived));
        self.used_rose.is_some_and(|rose| now < rose + LAG) && now < waits_since + IN_VAIN
    }
}
