//! Chooses the webhook pairs to register now, given those that are stored.
//!
//! Any replica adds to them. Only the leader takes anything away, and not at once, so that a quota
//! being replaced has no gap, and replicas whose caches differ for a moment do not undo each
//! other's work.

use std::time::{Duration, Instant};

use kquota_controller::Role;

use super::registered::Registered;
use super::routing::{Exempt, Failing, RequiredRules, Routing, joined};

/// How long requests are still intercepted after their last quota has gone.
const LINGER: Duration = Duration::from_secs(5);

/// The webhook pairs to write.
pub(super) struct Target {
    pub routing: Routing,
    /// The configuration that gains what the other loses. It is written first, so that nothing goes
    /// unchecked between.
    pub first: Failing,
}

#[derive(Default)]
pub(super) struct History {
    /// Since when the stored pairs have intercepted more than is required, and every rule that has
    /// been required since.
    lingering: Option<(Instant, RequiredRules)>,
}

impl History {
    pub(super) fn target(
        &mut self,
        needs: &RequiredRules,
        stored: &Registered,
        exempt: &Exempt,
        role: Role,
        now: Instant,
    ) -> Target {
        let target = |routing, first| Target { routing, first };
        let routing_for = |needs: &RequiredRules| Routing::of(needs, exempt).0;

        let falls_short = !needs.iter().all(|need| stored.routing.meets(need));
        if role == Role::Leader && stored.routing != routing_for(needs) {
            let (since, recent) = self
                .lingering
                .get_or_insert_with(|| (now, RequiredRules::new()));
            *recent = joined(needs, std::mem::take(recent));
            // Rules are added before any is removed. Adding and removing write the two
            // configurations in opposite orders, so one round cannot do both.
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
        if falls_short || must_untangle {
            let needed_or_stored = joined(needs, stored.routing.needs());
            return target(routing_for(&needed_or_stored), Failing::Closed);
        }
        target(stored.routing.clone(), Failing::Closed)
    }

    /// Whether time alone can change what is chosen.
    pub(super) fn is_waiting(&self) -> bool {
        self.lingering.is_some()
    }
}
