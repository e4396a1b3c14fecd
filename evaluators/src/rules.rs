//! Switches with which the simulation shows that each safety rule is needed.

/// A rule without which a quota can be overrun, a cap passed, a floor not kept, or a workload left
/// without its room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Only an object with the admitted UID settles a create.
    SettleCreatesByUid,
    /// Only a later version than the one that it replaces settles an update.
    SettleUpdatesByVersion,
    /// A replica stops spending room before it sends the write that gives the room back.
    GiveUpBeforeSending,
    /// An abandoned hold is removed only after a list that is later than its abandonment.
    ListBeforeRemoving,
    /// Prefetched room is spent only under the spec and in the namespaces that its write was sent for.
    SpendInItsEpoch,
    /// After a change of the spec, or a join that may bring objects, room is taken only once the
    /// quota's namespaces have been listed.
    ListOnNewEpoch,
    /// A new namespace is taken for empty only if it was created after the quota came to bind it.
    EmptyOnlyIfCreatedUnderQuota,
    /// A list starts only once the cache has every namespace that room has been taken for.
    ListKnownNamespaces,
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
    /// The room of a workload's pods that have gone is kept from other requests.
    KeepRoom,
    /// A pod that fits in its workload's kept room does not wait for room that is kept for others.
    KeptRoomIsSeparate,
    /// A baseline is never more than the workload's desired replicas would cost.
    LimitBaselineToDesired,
    /// A pod that leaves its workload and runs on takes its part of the baseline with it.
    OrphansTakeTheirRoom,
    /// Kept room lapses.
    KeptRoomLapses,
    /// A replica that starts adopts the published baselines.
    AdoptBaselines,
    /// A replica adopts a baseline that another has published for the same state of the workload.
    AgreeOnBaselines,
    /// A replica that does not lead publishes its baselines too.
    AnyReplicaPublishes,
    /// A baseline stays published for a while after its workload has come to rest short of pods.
    PublishShortWorkloads,
    /// A request within its floor that only kept room is in the way of waits for that to be freed.
    FloorsAwaitKeptRoom,
    /// In a quota with a surge, only a pod that one of Kubernetes' controllers sends can be a replacement.
    OnlyControllersReplace,
    /// What a replacement adds to its workload's baseline must fit without the surge.
    GrowthFitsWithoutSurge,
    /// A workload has no more than its baseline in the surge.
    LimitSurgeToBaseline,
    /// A workload's pods in flight count as its live pods.
    CountPodsInFlight,
    /// Room is prefetched only under the limits themselves, and never in the surge.
    PrefetchWithoutSurge,
    /// A request within its floor may pass `hard` by as much as is surging.
    FloorsPassSurge,
    /// The throttle does not stand in the way of a workload's kept room.
    KeptRoomPassesThrottle,
    /// The `hard` of a grant that is draining serves floors and replacement pods.
    GrantsDrain,
    /// Room that has drained does not serve floors again.
    DrainedRoomIsGone,
    /// A grant that has only just ended still serves floors.
    EndedGrantsLinger,
    /// What is draining serves no replacement of a member that is above its cap.
    DrainingServesMembersWithinCaps,
    /// No room is kept above the cap of a member whose grant is draining.
    DrainingMembersKeepNoRoom,
    /// A grant that changes a floor makes earlier room untested, as an edit does.
    GrantsUntestRoom,
    /// Any other beginning or end of a grant leaves it tested.
    OtherGrantsLeaveRoomTested,
    /// A replica whose clock is behind does not undo the beginning or the end of a grant.
    GrantsKeepTheirTime,
    /// A replica that does not lead begins and ends the grants that the leader is late for.
    AnyReplicaEndsGrants,
    /// A change to the record of a quota's Meters recounts the quota, and starts an epoch.
    MetersBindLikeEdits,
    /// A Meter's usage is unknown until every cached object has been read with its terms.
    WaitForFields,
    /// Room that was prefetched before that is not spent.
    NewEpochOnceRead,
}

#[cfg(feature = "simulation")]
thread_local! {
    static TAKEN_OUT: std::cell::Cell<Option<Rule>> = const { std::cell::Cell::new(None) };
}

/// Runs `body` with one rule taken out.
#[cfg(feature = "simulation")]
pub fn without<T>(rule: Rule, body: impl FnOnce() -> T) -> T {
    TAKEN_OUT.set(Some(rule));
    let result = body();
    TAKEN_OUT.set(None);
    result
}

impl Rule {
    /// True always, except in the simulation.
    pub fn applies(self) -> bool {
        #[cfg(feature = "simulation")]
        if TAKEN_OUT.get() == Some(self) {
            return false;
        }
        true
    }
}
