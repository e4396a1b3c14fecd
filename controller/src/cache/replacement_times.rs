//! For how long a workload has been replacing pods, and what follows from that.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kquota_evaluators::{Baseline, ResourceList, Rule};

/// How long after its first lists a replica takes any published baseline over one that it has
/// presumed. A leader that was lost has been replaced by then.
pub(super) const ADOPTING: SignedDuration = SignedDuration::from_secs(30);
/// How long a workload is above its baseline before that may be raised to it. The pods of a
/// scale-down are seen to go sooner.
const LASTING: SignedDuration = SignedDuration::from_secs(5);

/// The times of a workload that is replacing pods.
#[derive(Clone, Copy, Default)]
pub(super) struct ReplacementTimes {
    /// When it was last seen not to be at rest.
    unsettled: Timestamp,
    /// When its baseline last fell.
    lowered: Timestamp,
    pub surging: Option<Timestamp>,
}

impl ReplacementTimes {
    /// The times after a change to a baseline that was `amount_before`. `None` once the workload is
    /// no longer replacing pods.
    pub(super) fn after(
        earlier: Option<Self>,
        baseline: &Baseline,
        amount_before: &ResourceList,
        now: Timestamp,
    ) -> Option<Self> {
        let mut times = earlier.unwrap_or_default();
        if !baseline.amount().covers(amount_before) {
            times.lowered = now;
        }
        times.surging = (!baseline.surging().is_empty()).then(|| times.surging.unwrap_or(now));
        if !baseline.is_at_rest() {
            times.unsettled = now;
            return Some(times);
        }
        // A replica that started while a pod was leaving has taken that pod for a missing one.
        let may_be_misjudged = earlier.is_some()
            && !baseline.is_evident()
            && now.duration_since(times.unsettled) < ADOPTING;
        (may_be_misjudged && Rule::PublishShortWorkloads.applies()).then_some(times)
    }

    /// Whether the workload has been above its baseline for longer than a scale-down explains.
    pub(super) fn has_lasted(self, now: Timestamp) -> bool {
        let began = self.surging.map(|surging| surging.max(self.lowered));
        began.is_some_and(|began| now.duration_since(began) >= LASTING)
    }
}
