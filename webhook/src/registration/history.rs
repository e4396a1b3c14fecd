//! Chooses the entries to have now, given those that are stored.
//!
//! Any replica adds to them. Only the leader takes anything away, and not at once, so that a quota being replaced has
//! no gap, and replicas whose caches differ for a moment do not undo each other's work.

use std::time::{Duration, Instant};

use super::registered::Registered;
use super::routing::{Exempt, Failing, Needs, Routing};

/// How long requests are still intercepted after their last quota has gone.
const LINGER: Duration = Duration::from_secs(5);

/// The entries to write.
pub struct Target {
    pub routing: Routing,
    /// The configuration that gains what the other loses. It is written first, so that nothing goes unchecked between.
    pub first: Failing,
}

#[derive(Default)]
pub struct History {
    /// Since when the stored entries have been more than is needed, and all that has been needed since.
    lingering: Option<(Instant, Needs)>,
    earlier_release_seen: Option<Instant>,
    earlier_condition_dropped: Option<Instant>,
}

impl History {
    pub fn change(
        &mut self,
        needs: &Needs,
        stored: &Registered,
        exempt: &Exempt,
        leading: bool,
        now: Instant,
    ) -> Target {
        if stored.has_earlier_condition {
            self.earlier_release_seen = Some(now);
        }
        self.earlier_release_seen.take_if(|seen| now >= *seen + LINGER);
        // An earlier release adds every kind to the first entry, and would overlap any other. So while one may be
        // running, there is no other.
        let beside_earlier_release = self.is_beside_earlier_release();
        let routing_for = |needs: &Needs| match beside_earlier_release {
            true => Routing::everywhere(needs, exempt),
            false => Routing::of(needs, exempt).0,
        };

        let falls_short = !needs.iter().all(|need| stored.routing.meets(need));
        if leading && stored.routing != routing_for(needs) {
            let (since, recent) = self.lingering.get_or_insert_with(|| (now, Needs::new()));
            recent.extend(needs.iter().cloned());
            // Adding comes first, because the two need their writes in opposite orders.
            if now >= *since + LINGER && !falls_short {
                recent.retain(|need| stored.routing.meets(need));
                let routing = routing_for(recent);
                self.lingering = None;
                return Target { routing, first: Failing::Open };
            }
        } else {
            self.lingering = None;
        }
        // The leader's own two writes overlap for a moment, and no other replica must take that for a fault.
        if falls_short || beside_earlier_release || (leading && stored.routing.overlaps()) {
            return Target { routing: routing_for(&(needs | &stored.routing.needs())), first: Failing::Closed };
        }
        Target { routing: stored.routing.clone(), first: Failing::Closed }
    }

    /// Whether to remove an earlier release's condition now. If it stays away, no replica of that release is left.
    pub fn drops_earlier_condition(&mut self, stored: &Registered, leading: bool, now: Instant) -> bool {
        let is_due = self.earlier_condition_dropped.is_none_or(|dropped| now >= dropped + LINGER);
        let drops = leading && stored.has_earlier_condition && is_due;
        if drops {
            self.earlier_condition_dropped = Some(now);
        }
        drops
    }

    pub fn is_beside_earlier_release(&self) -> bool {
        self.earlier_release_seen.is_some()
    }

    /// Whether time alone can change what is chosen.
    pub fn is_waiting(&self) -> bool {
        self.lingering.is_some() || self.earlier_release_seen.is_some()
    }
}
