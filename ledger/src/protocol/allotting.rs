//! What a replica says of whose its hold is, and what it makes of what the others say.

use kquota_evaluators::GroupResource;

use super::draft::Draft;
use super::member_room::{Held, MemberRoom};
use super::{Account, Context};
use crate::View;
use crate::allotment::{Allotment, Reliance};
use crate::member_amounts::MemberAmounts;
use crate::rules::{OVERDUE, Rule};

impl Account {
    /// Retest: notices new floors, and namespaces that bring objects in or change member.
    pub(super) fn follow_shares(&mut self, context: &Context<impl View>) {
        let terms = context
            .shares
            .map(|shares| (shares.generation, shares.relabelled_version));
        if std::mem::replace(&mut self.terms, terms) != terms && Rule::MarkEarlierRoom.applies() {
            self.reservations.mark_untested();
        }
    }

    /// Has a draft keep floors and caps. `part` picks the room of each other replica that it holds.
    pub(super) fn divide<'c>(
        &self,
        context: &Context<'c, impl View>,
        draft: &mut Draft<'c>,
        part: impl for<'a> Fn(&str, &'a Allotment) -> &'a MemberAmounts,
    ) {
        let Some(shares) = &context.shares else {
            return;
        };
        let reliance = if self.reservations.are_tested() {
            Reliance::Tested
        } else {
            Reliance::Untested
        };
        let mut holds = vec![Held {
            hold: &draft.own,
            allotted: Some((&draft.own_members, reliance)),
        }];
        for (replica, hold) in &draft.others.holds {
            let allotment = self.mirror.allotment(replica);
            let allotted = allotment.map(|said| (part(replica, said), said.reliance(shares)));
            holds.push(Held { hold, allotted });
        }
        draft.members = MemberRoom::new(context, &holds);
    }

    /// What to store beside the draft's hold.
    pub(super) fn own_allotment(
        &self,
        context: &Context<impl View>,
        draft: &Draft,
    ) -> Option<Allotment> {
        let shares = context.shares?;
        if draft.own.is_empty() {
            return None;
        }
        let overdue = self.reservations.since(OVERDUE, context.now);
        // A replica that starts later knows only each namespace's latest version, and takes that for
        // a relabelling. So this says how far the watch has got, or had before it failed.
        let stored = self.mirror.allotment(context.replica);
        let watched = context.view.progress(&GroupResource::NAMESPACES);
        Some(Allotment {
            generation: shares.generation,
            namespaces_version: watched.or(stored.map(|stored| stored.namespaces_version))?,
            tested: self.reservations.are_tested(),
            members: draft.own_members.clone(),
            overdue: overdue.by_member(context),
            wanting: draft.wanting.cloned(),
        })
    }

    /// Whether the stored allotment is missing, or of another state of the quota.
    pub(super) fn has_outdated_allotment(&self, replica: &str, new: Option<&Allotment>) -> bool {
        let Some(new) = new else {
            return false;
        };
        let Some(stored) = self.mirror.allotment(replica) else {
            return true;
        };
        // While room is reserved ahead, its renewals bring the amounts up to date.
        if self.pool.has_target() {
            let state = |of: &Allotment| (of.generation, of.namespaces_version, of.tested);
            return state(stored) != state(new);
        }
        stored != new
    }
}
