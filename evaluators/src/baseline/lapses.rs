//! When each part of a workload's kept room lapses.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::ResourceList;

/// How long room is kept after its pod has stopped being charged.
const KEPT_FOR: SignedDuration = SignedDuration::from_mins(10);

/// The parts of the kept room, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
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
        take(self.0.iter_mut().rev(), before.beyond(kept));

        let new = kept.beyond(&before);
        match self.0.last_mut() {
            Some((last, amount)) if *last >= until => amount.add(&new),
            _ if new.is_empty() => {}
            _ => self.0.push((until, new)),
        }
        self.0.retain(|(_, amount)| !amount.is_empty());
    }

    /// Removes so much of the room that would lapse first.
    pub(super) fn take_oldest(&mut self, amount: ResourceList) {
        take(self.0.iter_mut(), amount);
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

/// Takes an amount from some parts, in their order.
fn take<'a>(
    parts: impl Iterator<Item = &'a mut (Timestamp, ResourceList)>,
    mut left: ResourceList,
) {
    for (_, amount) in parts {
        let part = amount.within(&left);
        amount.subtract(&part);
        left.subtract(&part);
    }
}
