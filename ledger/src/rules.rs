//! The protocol's times, and the switches with which the simulation shows that each safety rule is
//! needed.

use std::time::Duration;

/// How long after a write was sent its room may be handed out.
pub(crate) const SPENDABLE: Duration = Duration::from_secs(5);
/// How long after admission an object may still be stored: the API server's 34 s, and a margin for
/// etcd.
pub(crate) const STORABLE: Duration = Duration::from_secs(40);
/// How long another replica's hold must stand unchanged before it is removed.
pub(crate) const ABANDONED: Duration = Duration::from_secs(50);
const _: () = assert!(SPENDABLE.as_secs() + STORABLE.as_secs() < ABANDONED.as_secs());

/// A want outlives the request behind it by this much at most, even if its replica dies. A request
/// that waits for longer has its want written again.
pub(crate) const WANT_LIFE: Duration = Duration::from_secs(4);
/// Nobody waits for a reservation this old.
pub(crate) const LATE: Duration = Duration::from_secs(1);
/// A live replica renews or gives back its room sooner than this, so a hold that has stood so long
/// will stay.
pub(crate) const STALLED: Duration = Duration::from_secs(4);
/// A reservation this old is probably for an object that was never stored.
pub(crate) const OVERDUE: Duration = Duration::from_secs(2);
/// A call for a ledger that has taken this long is no mere contention.
pub(crate) const HANGING: Duration = Duration::from_secs(2);
/// How long an admitted object that has not appeared is expected to take room in a ResourceQuota.
pub(crate) const EXPECTED: Duration = Duration::from_secs(4);
/// Room reserved ahead is given back after this long without a request.
pub(crate) const IDLE: Duration = Duration::from_secs(2);
/// How often a hold is brought up to date when nobody is waiting for that.
pub(crate) const REVIEW: Duration = Duration::from_secs(1);
/// The pause after a failed call. It doubles with each failure in a row.
const RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

/// How long to pause after a failed call that followed so many `earlier_failures`.
pub(crate) fn retry_pause(earlier_failures: u32) -> Duration {
    RETRY
        .saturating_mul(2_u32.saturating_pow(earlier_failures))
        .min(LONGEST_RETRY)
}

/// A rule without which a quota can be overrun, a cap passed, or a floor not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    not(feature = "simulation"),
    expect(unreachable_pub, reason = "public for the simulation")
)]
pub enum Rule {
    /// Settle: another object of the same name does not settle a create.
    SettleCreatesByUid,
    /// Settle: only a later version than the one that it replaces settles an update.
    SettleUpdatesByVersion,
    /// Write: room is given up before the write is sent.
    GiveUpBeforeSending,
    /// Seed: a hold is removed only after a list that is later than its abandonment.
    SeedBeforeRemoving,
    /// Give back: unspent room does not outlast its epoch.
    GiveBackOnNewEpoch,
    /// Seed: room is gained in an epoch only after a list of that epoch's namespaces.
    SeedOnNewEpoch,
    /// Grow: only with a cache at or past `seen`.
    WaitForSeen,
    /// Grow: that goes for each kind that a resource is counted from.
    WaitForEveryKind,
    /// Cap: what is held for a member counts towards its cap.
    CountHoldsInCap,
    /// Keep floors: no member gains what another leaves unused of its floor.
    KeepIdleFloors,
    /// Keep floors: tested room of other members does not stand in the way of a floor.
    DiscountTestedHolds,
    /// Keep floors: nor do their wants.
    FloorsPassWants,
    /// Keep floors: nor do Share and Pause, which go by what others leave.
    FloorsPassFairness,
    /// Retest: a replica says that its room from before a change is untested.
    MarkEarlierRoom,
    /// Retest: an allotment from before a change is not relied on.
    DistrustOutdatedAllotments,
    /// Retest: room that may be any member's counts towards the floor of the one that asks.
    CountAnyonesRoomInFloor,
}

#[cfg(feature = "simulation")]
thread_local! {
    static TAKEN_OUT: std::cell::Cell<Option<Rule>> = const { std::cell::Cell::new(None) };
}

/// Runs `body` with one rule of the protocol taken out.
#[cfg(feature = "simulation")]
pub fn without<T>(rule: Rule, body: impl FnOnce() -> T) -> T {
    TAKEN_OUT.set(Some(rule));
    let result = body();
    TAKEN_OUT.set(None);
    result
}

impl Rule {
    /// Always, except in the simulation.
    pub(crate) fn applies(self) -> bool {
        #[cfg(feature = "simulation")]
        if TAKEN_OUT.get() == Some(self) {
            return false;
        }
        true
    }
}
