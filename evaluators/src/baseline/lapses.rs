//! When each part of a workload's kept room lapses.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::ResourceList;

/// How long room is kept after its pod has stopped being charged.
const KEPT_FOR: SignedDuration = SignedDuration::from_mins(10);

/// The parts of the kept room, oldest first.
#[derive(Clone, Debug, Default)]
pub(super) struct Lapses(Vec<(Timestamp, ResourceList)>);

impl Lapses {
    /// Notes that so much room is `kept` from `now` on.
    pub(super) fn follow(&mut self, kept: &ResourceList, now: Timestamp) {
        self.follow_until(kept, now.checked_add(KEPT_FOR).unwrap_or(now));
    }

    /// Notes that so much room is `kept`, of which the new part lapses at `until`.
    pub(super) fn follow_until(&mut self, kept: &ResourceList, until: Timestamp) {
        let before: ResourceList = self.0.iter().map(|(_, amount)| amount).sum();

        // A pod that comes takes the newest room. Otherwise a workload whose other pods come and
        // go would keep the room of a missing one for ever.
        let mut taken = before.beyond(kept);
        for (_, amount) in self.0.iter_mut().rev() {
            let part = amount.within(&taken);
            amount.subtract(&part);
            taken.subtract(&part);
        }

        let new = kept.beyond(&before);
        match self.0.last_mut() {
            Some((last, amount)) if *last >= until => amount.add(&new),
            _ if new.is_empty() => {}
            _ => self.0.push((until, new)),
        }
        self.0.retain(|(_, amount)| !amount.is_empty());
    }

    /// Removes the room whose time is up, and returns it.
    pub(super) fn take_lapsed(&mut self, now: Timestamp) -> ResourceList {
        let mut lapsed = ResourceList::default();
        for (_, amount) in self.0.extract_if(.., |(until, _)| now >= *until) {
            lapsed.add(&amount);
        }
        lapsed
    }

    /// When the last of the room lapses.
    pub(super) fn last(&self) -> Option<Timestamp> {
        self.0.last().map(|(until, _)| *until)
    }
}
