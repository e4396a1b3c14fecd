//! What an account is given each time it is advanced, and what it gives back.

use std::time::Instant;

use kquota_evaluators::{Member, ResourceList, Standing, Uid};

use crate::view::standing;
use crate::{
    CachedQuota, CachedShares, Cause, Charge, Delay, Outcome, Request, Ticket, View, Withheld,
};

/// A request in an account's queue.
#[derive(Clone, Copy)]
pub(crate) struct Queued<'a> {
    pub ticket: Ticket,
    pub request: &'a Request,
    pub charge: &'a Charge,
    pub member: &'a Member,
    pub arrived: Instant,
}

pub(crate) struct Context<'a, V> {
    pub quota: &'a Uid,
    pub replica: &'a str,
    pub stopping: bool,
    pub now: Instant,
    pub view: &'a V,
    /// The quota, if it is enforced. Only then is room gained.
    pub enforced: Option<CachedQuota<'a>>,
    /// The quota, enforced or not. Abandoned holds are removed either way.
    pub counted: Option<CachedQuota<'a>>,
    /// Its members, if it has shares.
    pub shares: Option<CachedShares<'a>>,
}

impl<'a, V: View> Context<'a, V> {
    pub(crate) fn member_of(&self, namespace: &str) -> &'a Member {
        self.view.member_of(self.quota, namespace)
    }

    /// Where a namespace's member stands, by the cached objects.
    pub(crate) fn standing(&self, cached: &CachedQuota<'a>, namespace: &str) -> Standing<'a> {
        standing(self.view, self.quota, cached, namespace)
    }

    /// Turns a request away because only `left` is there for it. `None` if that is enough.
    pub(crate) fn withhold(
        &self,
        cached: &CachedQuota<'a>,
        queued: Queued,
        left: &ResourceList,
        cause: Cause,
    ) -> Option<Turn> {
        let standing = self.standing(cached, &queued.request.object.namespace);
        let denial = standing.denial_within(left, &queued.charge.amount)?;
        let outcome = Outcome::Withheld(self.quota.clone(), Withheld { denial, cause });
        Some(Turn::TurnedAway(outcome))
    }
}

/// How far a queued request got.
pub(crate) enum Turn {
    /// It has its room, and may be admitted until then.
    Taken {
        until: Instant,
    },
    Waiting(Delay),
    TurnedAway(Outcome),
}
