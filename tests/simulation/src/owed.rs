//! The checks of promise 13, worked out apart from kquota's baselines: what a rival may take, and which
//! pods may stay above `hard`.

use super::attempt::Attempt;
use super::shares::Team;
use super::world::World;

impl World {
    /// Notes the pods that a workload had too many of, and keeps since it was scaled up from `earlier`.
    pub(crate) fn note_spared_pods(&mut self, name: &str, earlier: usize, replicas: usize) {
        let mut sizes: Vec<_> = self.live_pods_of(name).iter().map(|pod| pod.cpu).collect();
        sizes.sort();
        sizes.reverse();
        sizes.truncate(sizes.len().saturating_sub(earlier).min(replicas - earlier));
        self.controllers.spared += sizes.iter().sum::<usize>();
    }

    /// Notes a stored pod whose workload was scaled up after the size that its admission went by.
    pub(crate) fn note_if_spared(&mut self, id: usize) {
        let Attempt {
            object, watched, ..
        } = &self.attempts[id];
        let mut workloads = self.controllers.workloads.iter();
        let own = workloads.find(|it| object.workload.is_some_and(|(name, _)| name == it.name));
        let Some(own) = own.filter(|it| watched.workloads < it.scaled_up) else {
            return;
        };
        // Only beside another revision can a pod that is one too many pass for a replacement.
        if self
            .live_pods_of(own.name)
            .iter()
            .any(|pod| pod.workload != object.workload)
        {
            self.controllers.spared += object.cpu;
        }
    }

    /// Promise 13: a pod of the rival is stored only if it fits beside all that workloads are owed.
    pub(crate) fn check_rival(&mut self, id: usize) {
        if !self.has_rival() || self.attempts[id].object.key.namespace != "c" {
            return;
        }
        let quota = &self.state.quotas[0];
        // The end of a grant binds a replica only once that has seen it.
        let has_had_grants = quota.record.is_some();
        if has_had_grants && !quota.is_known_at(self.attempts[id].watched) {
            return;
        }
        let spec = quota.in_force();
        let [red, blue] = spec.shares.unwrap_or_default().floors;
        let owed: usize = self
            .controllers
            .workloads
            .iter()
            .map(|it| it.owed.0 * it.owed.1)
            .sum();
        let left = spec.cpu.saturating_sub((owed as u64).max(red) + blue);
        let has = self.state.usage_by_team(0)[Team::None as usize].amount(&"cpu".into());
        if has > left.into() {
            let now = self.now;
            self.controllers.loss.get_or_insert(format!("at {now} ms, the rival has {has}, where workloads that are owed {owed} leave {left}"
            ));
        }
    }
}
