//! Who holds room for objects that have not appeared, and the refusal of a request for such room.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use kquota_api::{Holder, Overdue};
use kquota_evaluators::{
    Member, MemberHeadroom, ObjectKey, Quantity, ResourceList, ResourceName, Rule, largest_fraction,
};

use crate::protocol::cache::{Cache, CachedQuota};
use crate::protocol::context::{Queued, QuotaContext};
use crate::protocol::outcome::{Cause, Holders, Outcome, RetryReason};
use crate::protocol::reservations::Reservation;
use crate::protocol::state::LedgerState;

/// A reservation this old is probably for an object that was never stored.
pub(super) const OVERDUE: Duration = Duration::from_secs(2);
/// A live replica renews or gives back its room sooner than this, so a hold that has stood for so
/// long is a dead replica's.
pub(super) const STALLED: Duration = Duration::from_secs(4);
/// The most workloads that a replica names in a ledger.
const NAMED_HOLDERS: usize = 10;

/// Why a request takes no room just now.
pub(crate) enum HeldBack {
    Waiting(RetryReason),
    TurnedAway(Outcome),
}

impl HeldBack {
    /// Turns a request away because only `left` is there for it. `None` if that is enough.
    pub(super) fn withhold(
        headroom: &MemberHeadroom,
        queued: Queued,
        left: &ResourceList,
        cause: Cause,
    ) -> Option<Self> {
        let refusal = headroom.refusal_within(left, &queued.charge.amount)?;
        let outcome = Outcome::Withheld(queued.charge.quota.clone(), refusal, cause);
        Some(Self::TurnedAway(outcome))
    }
}

/// This replica's reservations that were admitted at least `age` ago.
pub(super) fn older_than(
    age: Duration,
    state: &LedgerState,
    now: Instant,
) -> impl Iterator<Item = (&ObjectKey, &Reservation)> + Clone {
    let all = state.reservations().iter();
    all.filter(move |(_, reservation)| reservation.is_as_old_as(age, now))
}

/// A holder for each overdue reservation of this replica.
fn here(state: &LedgerState, now: Instant) -> impl Iterator<Item = Holder> {
    older_than(OVERDUE, state, now).filter_map(move |(object, reservation)| {
        Some(Holder {
            namespace: object.namespace.clone(),
            workload: reservation.workload.clone(),
            sender: reservation.sender.clone(),
            amount: reservation.amount.clone(),
            seconds: (now - reservation.since()?).as_secs(),
        })
    })
}

/// What a replica has reported as overdue.
pub(super) fn reported<'s>(state: &'s LedgerState, replica: &str) -> Option<&'s Overdue> {
    state.cached().ledger()?.overdue.get(replica)
}

/// The holders that other replicas have reported, with their ages brought up to date.
pub(super) fn elsewhere(context: &QuotaContext<impl Cache>, state: &LedgerState) -> Vec<Holder> {
    let mut holders = Vec::new();
    for (replica, _, since) in state.cached().others(context.replica) {
        let elapsed = context.now.saturating_duration_since(since).as_secs();
        for holder in reported(state, replica).iter().flat_map(|it| &it.holders) {
            holders.push(Holder {
                seconds: holder.seconds.saturating_add(elapsed),
                ..holder.clone()
            });
        }
    }
    holders
}

/// The workloads that hold overdue room, on any replica.
pub(super) fn all(context: &QuotaContext<impl Cache>, state: &LedgerState) -> Vec<Holder> {
    Holder::merge(here(state, context.now).chain(elsewhere(context, state)))
}

/// Who holds the resources that `amount` asks for, largest first.
pub(super) fn in_the_way(
    context: &QuotaContext<impl Cache>,
    state: &LedgerState,
    quota: &CachedQuota,
    amount: &ResourceList,
) -> Holders {
    let competes = |held: &ResourceList| held.names().any(|name| amount.get(name).is_some());
    let mut workloads = all(context, state);
    workloads.retain(|holder| competes(&holder.amount));
    workloads.sort_by_key(|holder| Reverse(largest_fraction(&holder.amount, quota.quota.hard())));

    let mut silent_replica = None;
    for (replica, hold, since) in state.cached().others(context.replica) {
        let explained = reported(state, replica).map_or(ResourceList::none(), |it| &it.amount);
        if context.now >= since + STALLED && competes(&hold.amount.beyond(explained)) {
            silent_replica = silent_replica.max(Some(context.now - since));
        }
    }
    Holders {
        workloads,
        silent_replica,
    }
}

/// What this replica tells the others of its own overdue reservations.
pub(super) fn own_report(
    context: &QuotaContext<impl Cache>,
    state: &LedgerState,
) -> Option<Overdue> {
    let hard = context.enforced()?.quota.hard();
    let mut holders = Holder::merge(here(state, context.now));
    let amount = holders.iter().map(|holder| &holder.amount).sum();
    holders.sort_by_cached_key(|holder| Reverse(largest_fraction(&holder.amount, hard)));
    holders.truncate(NAMED_HOLDERS);
    (!holders.is_empty()).then_some(Overdue { amount, holders })
}

/// Whether a namespace that holds so much of a resource takes room from other members. It takes none
/// within its floor, and none of a resource that only a cap limits.
pub(super) fn competes(
    hard: &ResourceList,
    headroom: &MemberHeadroom,
    name: &ResourceName,
    held: Quantity,
) -> bool {
    let is_within_floor =
        held <= headroom.left_of_floor(name) && Rule::FloorsPassThrottle.applies();
    hard.get(name).is_some() && !is_within_floor
}

/// The entries of `amount` that are more than a tenth of the room that stored objects and other
/// members' floors leave.
pub(super) fn scarce(amount: &ResourceList, quota: &CachedQuota, member: &Member) -> ResourceList {
    let headroom = quota.headroom(member);
    let mut scarce = amount.clone();
    scarce.retain(|name, held| {
        competes(quota.quota.hard(), &headroom, name, held)
            && held.times(10) > headroom.left_of_surplus(name)
    });
    scarce
}
