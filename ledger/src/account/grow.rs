//! Which of the waiting requests a write gains room for, and which it leaves a want for.

use kquota_evaluators::ResourceList;

use super::draft::{Draft, Need};
use super::{Account, Context, Queued};
use crate::{Hold, Ticket, View, Want};

#[derive(Default)]
pub(super) struct Growth {
    /// The requests that the draft has room for.
    pub tickets: Vec<Ticket>,
    /// The oldest request that it has none for.
    pub blocked: Option<Ticket>,
}

impl Account {
    /// Grows the draft for each request that fits, oldest first. The first that does not becomes
    /// the hold's want, and later requests, here and on other replicas, leave its room alone.
    pub(super) fn grow<'q>(
        &self,
        context: &Context<impl View>,
        queue: &[Queued<'q>],
        stored: &Hold,
        draft: &mut Draft<'q>,
    ) -> Growth {
        let mut growth = Growth::default();
        let Some(cached) = &context.enforced else {
            return growth;
        };
        let mut kept_for_blocked = ResourceList::default();
        for &queued in queue {
            let own_want = if self.writer.has_want_for(queued.ticket) {
                stored.wants.as_ref()
            } else {
                None
            };
            let mut kept = self.wanted_before(context, own_want);
            kept.add(&kept_for_blocked);

            // Grow: a cache behind `seen` does not count objects whose room has already left the
            // holds.
            let is_trusted = self.trusts(context.view, cached, &queued.request.object.kind);
            let need = Need::of(queued, &self.reservations, context.view);
            if is_trusted && draft.grow(cached, &need, &kept) {
                growth.tickets.push(queued.ticket);
                continue;
            }

            // A request that only waits for the cache may not need a want, but keeps the turn that
            // it has.
            if growth.blocked.is_none() && (is_trusted || own_want.is_some()) {
                growth.blocked = Some(queued.ticket);
                kept_for_blocked = queued.charge.amount.clone();
                draft.own.wants = own_want
                    .cloned()
                    .or_else(|| new_want(draft, stored, &queued.charge.amount));
            }
        }
        growth
    }

    /// Wants take turns: the room of other replicas' wants that come before a request's own, if it
    /// has one.
    fn wanted_before(&self, context: &Context<impl View>, own: Option<&Want>) -> ResourceList {
        let mut wanted = ResourceList::default();
        for other in self.mirror.wants(context.replica, context.now) {
            if own.is_none_or(|own| other.turn < own.turn) {
                wanted.add(&other.amount);
            }
        }
        wanted
    }
}

/// A want that comes after all others. `None` if no other replica holds anything that it could give
/// back.
fn new_want(draft: &Draft, stored: &Hold, amount: &ResourceList) -> Option<Want> {
    if draft.others.holds.is_empty() {
        return None;
    }
    let wants = draft
        .others
        .holds
        .values()
        .chain([stored])
        .filter_map(|hold| hold.wants.as_ref());
    let last_turn = wants.map(|want| want.turn).max().unwrap_or(0);
    Some(Want {
        amount: amount.clone(),
        turn: last_turn.saturating_add(1),
    })
}
