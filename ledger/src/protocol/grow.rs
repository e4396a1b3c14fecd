//! Which of the waiting requests a write gains room for, and which it leaves a want for.

use kquota_evaluators::{Member, ResourceList};

use super::draft::{Draft, Need};
use super::member_room::Wanted;
use super::{Account, Context, Queued};
use crate::rules::Rule;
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
        let mut blocked: Option<Queued> = None;
        for &queued in queue {
            let own_want = if self.writer.has_want_for(queued.ticket) {
                stored.wants.as_ref()
            } else {
                None
            };
            let wanted = self.wanted_before(context, queued.member, own_want, blocked);

            // Grow: a cache behind `seen` does not count objects whose room has already left the
            // holds.
            let is_trusted = self.trusts_for(context.view, cached, queued);
            let need = Need::of(queued, &self.reservations);
            if is_trusted && draft.grow(cached, &need, &wanted) {
                growth.tickets.push(queued.ticket);
                continue;
            }

            // A request that only waits for the cache may not need a want, but keeps the turn that
            // it has.
            if growth.blocked.is_none() && (is_trusted || own_want.is_some()) {
                growth.blocked = Some(queued.ticket);
                blocked = Some(queued);
                draft.wanting = Some(queued.member);
                draft.own.wants = own_want
                    .cloned()
                    .or_else(|| new_want(draft, stored, &queued.charge.amount));
            }
        }
        growth
    }

    /// Wants take turns: the room of the request that is `blocked` here, and of other replicas'
    /// wants that come before a request's own, if it has one.
    fn wanted_before(
        &self,
        context: &Context<impl View>,
        member: &Member,
        own: Option<&Want>,
        blocked: Option<Queued>,
    ) -> Wanted {
        let wants = self.mirror.wants(context.replica, context.now);
        let earlier = wants.filter(|(other, _)| own.is_none_or(|own| other.turn < own.turn));
        let elsewhere = earlier.map(|(want, whose)| (&want.amount, whose));
        let here = blocked.map(|blocked| (&blocked.charge.amount, Some(blocked.member)));

        let mut wanted = Wanted::default();
        for (amount, whose) in elsewhere.chain(here) {
            wanted.by_all.add(amount);
            // Keep floors: within a floor, and under a cap, only the same member takes turns.
            if whose == Some(member) || !Rule::FloorsPassWants.applies() {
                wanted.by_own_member.add(amount);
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
