//! What replicas do once a second: let time pass in their caches, write status, and keep the
//! record of grants.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::model::{Change, Time};
use super::world::World;

/// How long there is no leader after one has been killed.
const LEASE: Time = 15_000;

#[derive(Clone, Copy, Default)]
struct Lease {
    holder: usize,
    renewed: Time,
}

impl World {
    pub(crate) fn wall_clock(&self) -> Timestamp {
        Timestamp::from_millisecond(self.now as i64).unwrap()
    }

    /// From now on replicas keep the time, and publish their baselines. Replica 0 leads first.
    pub(crate) fn start_reporting(&mut self) {
        self.report(Lease::default());
    }

    fn report(&mut self, mut lease: Lease) {
        if self.replicas[lease.holder].alive {
            lease.renewed = self.now;
        } else if self.now >= lease.renewed + LEASE {
            lease.holder = self.random_replica();
        }
        for replica in 0..self.replicas.len() {
            // Replicas' clocks do not tick together.
            self.on(replica, replica as Time % 3 * 300, move |world| {
                world.report_on(replica, replica == lease.holder);
                world.record_grants_on(replica, replica == lease.holder);
            });
        }
        self.after(1_000, move |world| world.report(lease));
    }

    fn report_on(&mut self, replica: usize, is_leading: bool) {
        let now = self.wall_clock();
        let cache = &mut self.replicas[replica].cache;
        cache.pass_time(now);
        if let Some((status, version, tests)) =
            cache.status_to_write(&self.state.quotas[0].uid, is_leading, now)
        {
            let latency = self.latency();
            self.after(latency, move |world| {
                let quota = &world.state.quotas[0];
                if quota.passes(&tests) && (is_leading || quota.version() == version) {
                    world.store(Change::Status(0, json!(status)));
                }
            });
        }
    }
}
