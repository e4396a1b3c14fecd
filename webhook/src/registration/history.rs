//! Chooses the entries to have now, given those that are stored.
//!
//! Any replica adds to them. Only the leader takes anything away, and not at once, so that a quota
//! being replaced has no gap, and replicas whose caches differ for a moment do not undo each
//! other's work.

use std::time::{Duration, Instant};

use super::registered::Registered;
use super::routing::{Exempt, Failing, Needs, Routing};

/// How long requests are still intercepted after their last quota has gone.
const LINGER: Duration = Duration::from_secs(5);

/// Whether a replica holds the Lease.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Leader,
    Follower,
}

/// Whether replicas of a release that knows only one entry may be running.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum EarlierRelease {
    Gone,
    MayBeRunning,
    /// Its match condition is removed now. If that stays away, none of its replicas is left.
    BeingTested,
}

/// The entries to write.
pub(super) struct Target {
    pub routing: Routing,
    /// The configuration that gains what the other loses. It is written first, so that nothing goes
    /// unchecked between.
    pub first: Failing,
    pub earlier_release: EarlierRelease,
}

#[derive(Default)]
pub(super) struct History {
    /// Since when the stored entries have been more than is needed, and all that has been needed
    /// since.
    lingering: Option<(Instant, Needs)>,
    earlier_release_seen: Option<Instant>,
    earlier_condition_dropped: Option<Instant>,
}

impl History {
    pub(super) fn target(
        &mut self,
        needs: &Needs,
        stored: &Registered,
        exempt: &Exempt,
        role: Role,
        now: Instant,
    ) -> Target {
        let earlier_release = self.earlier_release(stored, role, now);
        let target = |routing, first| Target {
            routing,
            first,
            earlier_release,
        };
        // An earlier release adds every kind to the first entry, and would overlap any other. So
        // while one may be running, there is no other.
        let routing_for = |needs: &Needs| match earlier_release {
            EarlierRelease::Gone => Routing::of(needs, exempt).0,
            EarlierRelease::MayBeRunning | EarlierRelease::BeingTested => {
                Routing::everywhere(needs, exempt)
            }
        };

        let falls_short = !needs.iter().all(|need| stored.routing.meets(need));
        if role == Role::Leader && stored.routing != routing_for(needs) {
            let (since, recent) = self.lingering.get_or_insert_with(|| (now, Needs::new()));
            recent.extend(needs.iter().cloned());
            // Adding comes first, because the two need their writes in opposite orders.
            if now >= *since + LINGER && !falls_short {
                recent.retain(|need| stored.routing.meets(need));
                let narrowed = routing_for(recent);
                self.lingering = None;
                return target(narrowed, Failing::Open);
            }
        } else {
            self.lingering = None;
        }

        // The leader's own two writes overlap for a moment, and no other replica must take that for
        // a fault.
        let must_untangle = role == Role::Leader && stored.routing.overlaps();
        if falls_short || must_untangle || earlier_release != EarlierRelease::Gone {
            let needed_or_stored = needs | &stored.routing.needs();
            return target(routing_for(&needed_or_stored), Failing::Closed);
        }
        target(stored.routing.clone(), Failing::Closed)
    }

    fn earlier_release(&mut self, stored: &Registered, role: Role, now: Instant) -> EarlierRelease {
        if !stored.has_earlier_condition {
            self.earlier_release_seen
                .take_if(|seen| now >= *seen + LINGER);
            return self
                .earlier_release_seen
                .map_or(EarlierRelease::Gone, |_| EarlierRelease::MayBeRunning);
        }
        self.earlier_release_seen = Some(now);
        let is_test_due = self
            .earlier_condition_dropped
            .is_none_or(|dropped| now >= dropped + LINGER);
        if role == Role::Leader && is_test_due {
            self.earlier_condition_dropped = Some(now);
            return EarlierRelease::BeingTested;
        }
        EarlierRelease::MayBeRunning
    }

    /// Whether time alone can change what is chosen.
    pub(super) fn is_waiting(&self) -> bool {
        self.lingering.is_some() || self.earlier_release_seen.is_some()
    }
}
