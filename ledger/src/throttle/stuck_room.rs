//! Refuses a request at once if it needs room that will not be free soon.
//!
//! A controller has a few workers for the whole cluster, and a worker that waits here serves nobody
//! else. Such a request also gets no want, which would keep the free room from smaller requests.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_api::Hold;
use kquota_evaluators::{ObjectKey, Uid, Version};

use super::holders::{self, HeldBack, STALLED};
use super::lagging::LaggingReplicas;
use crate::protocol::cache::Cache;
use crate::protocol::context::{Queued, QuotaContext};
use crate::protocol::draft::Draft;
use crate::protocol::members::Wanted;
use crate::protocol::outcome::{Cause, Outcome, RetryReason};
use crate::protocol::reservations::Reservation;
use crate::protocol::state::LedgerState;

/// No request waits for a reservation this old.
const LATE: Duration = Duration::from_secs(1);

/// The ledger as it would be if every replica gave back all the room that it can.
pub(super) struct StuckRoom<'c> {
    /// The ledger with only this replica's late reservations in it.
    here: Draft<'c>,
    /// The ledger with those, and with the other replicas' stuck room.
    anywhere: Draft<'c>,
}

impl<'c> StuckRoom<'c> {
    pub(super) fn new(context: &QuotaContext<'c, impl Cache>, state: &LedgerState) -> Self {
        let late = holders::older_than(LATE, state, context.now);
        let late: Vec<_> = late
            .filter(|(key, it)| !may_be_lagging(context.cache, key, it))
            .collect();
        let beside = |others| {
            Draft::new(
                context,
                state,
                others,
                late.iter().copied(),
                |replica, allotment| {
                    if is_stalled(state, replica, context.now) {
                        &allotment.members
                    } else {
                        &allotment.overdue
                    }
                },
            )
        };
        Self {
            here: beside(BTreeMap::new()),
            anywhere: beside(of_other_replicas(context, state)),
        }
    }

    /// Holds back a request that does not fit beside the stuck room.
    pub(super) fn hold_back(
        &self,
        context: &QuotaContext<impl Cache>,
        state: &LedgerState,
        lagging: &LaggingReplicas,
        queued: Queued,
    ) -> Option<HeldBack> {
        let quota = context.enforced()?;
        let fits_beside = |held: &Draft| held.has_room(context, state, queued, &Wanted::default());
        // A cache that is behind may still count objects that have gone.
        if !state.trusts_for(context.cache, quota, queued) || fits_beside(&self.anywhere) {
            return None;
        }
        // A late reservation of this replica is either lost or about to be counted. But another
        // replica's may be counted already, and then the request does fit.
        let may_fit = !queued.request.sender.is_controller()
            && fits_beside(&self.here)
            && lagging.is_worth_waiting(queued.arrived, context.now);
        if may_fit {
            return Some(HeldBack::Waiting(RetryReason::InFlight));
        }
        withhold(context, state, &self.anywhere, queued)
    }
}

/// Turns away the requests that are still waiting at their deadline.
pub(super) fn end_waits(
    context: &QuotaContext<impl Cache>,
    state: &LedgerState,
    all: &mut [(Queued, HeldBack)],
) {
    let mut all_held = None;
    for (queued, held_back) in all {
        let HeldBack::Waiting(reason) = *held_back else {
            continue;
        };
        if context.now < queued.request.deadline {
            continue;
        }
        // A replica that is behind does not know what is reserved, so it cannot give a refusal.
        let mut withheld = None;
        if !reason.is_behind() {
            let held = all_held.get_or_insert_with(|| without_prefetched(context, state));
            withheld = withhold(context, state, held, *queued);
        }
        let delayed = || HeldBack::TurnedAway(Outcome::Delayed(context.uid.clone(), reason));
        *held_back = withheld.unwrap_or_else(delayed);
    }
}

/// What other replicas would hold if they gave back all that they can: what they report as overdue,
/// and the whole holds of those that have stopped writing.
pub(super) fn of_other_replicas(
    context: &QuotaContext<impl Cache>,
    state: &LedgerState,
) -> BTreeMap<String, Hold> {
    let mut stuck = BTreeMap::new();
    for (replica, hold, _) in state.cached().others(context.replica) {
        if is_stalled(state, replica, context.now) {
            stuck.insert(replica.clone(), hold.clone());
        } else if let Some(overdue) = holders::reported(state, replica) {
            let amount = overdue.amount.clone();
            stuck.insert(
                replica.clone(),
                Hold {
                    amount,
                    ..hold.clone()
                },
            );
        }
    }
    stuck
}

/// The refusal of a request beside the `held` room. `None` if the request fits.
fn withhold(
    context: &QuotaContext<impl Cache>,
    state: &LedgerState,
    held: &Draft,
    queued: Queued,
) -> Option<HeldBack> {
    let quota = context.enforced()?;
    let replacement = held.replacement(context, state, queued);
    let left = held.left(quota, queued.member, &replacement, &Wanted::default());
    let holders = holders::in_the_way(context, state, quota, &queued.charge.amount);
    HeldBack::withhold(
        &quota.headroom_for(queued.member, &replacement),
        queued,
        &left,
        Cause::Reserved(holders),
    )
}

/// The ledger as it is, less the room that this replica has prefetched.
fn without_prefetched<'c>(
    context: &QuotaContext<'c, impl Cache>,
    state: &LedgerState,
) -> Draft<'c> {
    let others = state.cached().others(context.replica);
    let others = others.map(|(replica, hold, _)| (replica.clone(), hold.clone()));
    let own = state.reservations().iter();
    Draft::new(context, state, others.collect(), own, |_, it| &it.members)
}

fn is_stalled(state: &LedgerState, replica: &str, now: Instant) -> bool {
    let since = state.cached().since(replica);
    since.is_some_and(|since| now >= since + STALLED)
}

/// Whether the cache shows a reservation's object already, and its event is about to follow.
fn may_be_lagging(cache: &impl Cache, key: &ObjectKey, reservation: &Reservation) -> bool {
    let is_shown = |(uid, version): (&Uid, Version)| match reservation.replaces {
        None => reservation.requests.iter().all(|it| it.uid == *uid),
        Some(base) => version > base,
    };
    cache.stored(key).is_some_and(is_shown)
}
