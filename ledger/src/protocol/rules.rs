//! Switches with which the simulation shows that each safety rule is needed.

/// A rule without which a quota can be overrun, a cap passed, or a floor not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    not(feature = "simulation"),
    expect(unreachable_pub, reason = "public for the simulation")
)]
pub enum Rule {
    /// Only an object with the admitted UID settles a create.
    SettleCreatesByUid,
    /// Only a later version than the one that it replaces settles an update.
    SettleUpdatesByVersion,
    /// A replica stops spending room before it sends the write that gives the room back.
    GiveUpBeforeSending,
    /// An abandoned hold is removed only after a list that is later than its abandonment.
    ListBeforeRemoving,
    /// Unspent room is given up when the quota's spec or its namespaces change.
    GiveBackOnNewEpoch,
    /// After a change of the spec or the namespaces, room is taken only once the quota's namespaces
    /// have been listed.
    ListOnNewEpoch,
    /// Room is taken only with a cache at or past `seen`.
    WaitForSeen,
    /// The cache must have reached `seen` for every resource that a limit is counted from, and not
    /// only for the request's own.
    WaitForEveryResource,
    /// The room that is held for a member counts towards its cap.
    CountHoldsInCap,
    /// No member takes what another leaves unused of its floor.
    KeepIdleFloors,
    /// Other members' tested room does not stand in the way of a floor.
    DiscountTestedHolds,
    /// Other members' wants do not stand in the way of a floor.
    FloorsPassWants,
    /// The throttle does not stand in the way of a floor.
    FloorsPassThrottle,
    /// After a change of floors or members, a replica marks its earlier room as untested.
    MarkEarlierRoom,
    /// An allotment from before such a change is not relied on.
    DistrustOutdatedAllotments,
    /// Room that may be any member's counts towards the floor of the member that asks.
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
    /// True always, except in the simulation.
    pub(crate) fn applies(self) -> bool {
        #[cfg(feature = "simulation")]
        if TAKEN_OUT.get() == Some(self) {
            return false;
        }
        true
    }
}
