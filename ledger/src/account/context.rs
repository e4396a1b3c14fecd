//! What an account is given each time it is advanced, and what it gives back.

use std::time::Instant;

use kquota_evaluators::{Member, Standing, Uid};

use crate::view::standing;
use crate::{CachedQuota, CachedShares, Charge, Delay, Holdup, Request, Ticket, View, Workload};

/// A request in an account's queue.
#[derive(Clone, Copy)]
pub(crate) struct Queued<'a> {
    pub ticket: Ticket,
    pub request: &'a Request,
    pub charge: &'a Charge,
    pub member: &'a Member,
    pub workload: &'a Workload,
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
}

/// How far a queued request got.
pub(crate) enum Turn {
    /// It has its room, and may be admitted until then.
    Taken {
        until: Instant,
    },
    Waiting(Delay),
    TurnedAway(Delay, Option<Holdup>),
}
