//! The words in which histories are scripted.

use kquota_evaluators::{GroupResource, ObjectKey};

use super::model::{ModelQuota, Spec, Time};
use super::world::World;

pub(crate) const A: usize = 0;
pub(crate) const B: usize = 1;
pub(crate) const C: usize = 2;
pub(crate) const SOON: Option<Time> = Some(2);
pub(crate) const LATE: Option<Time> = Some(10_000);
pub(crate) const NEVER: Option<Time> = None;

/// Three replicas and one quota.
pub(crate) fn world(seed: u64, cpu: u64, members: &[&'static str]) -> World {
    World::new(
        seed,
        3,
        vec![ModelQuota::new(
            "q".into(),
            Spec::of_cpu(cpu),
            members.iter().copied(),
        )],
    )
}

pub(crate) fn key(path: &str) -> ObjectKey {
    let (namespace, name) = path.split_once('/').unwrap_or(("a", path));
    ObjectKey {
        resource: GroupResource::PODS,
        namespace: namespace.into(),
        name: name.into(),
    }
}

impl World {
    /// Sends a create, and lets it be decided.
    pub(crate) fn pod(
        &mut self,
        replica: usize,
        path: &str,
        cpu: usize,
        commit_delay: Option<Time>,
    ) -> usize {
        let id = self.create(replica, key(path), (cpu, false), commit_delay);
        self.run(100);
        id
    }

    pub(crate) fn stall_pods(&mut self, replica: usize, duration: Time) {
        self.stall(replica, &GroupResource::PODS, duration);
    }

    pub(crate) fn stall(&mut self, replica: usize, kind: &GroupResource, duration: Time) {
        self.replicas[replica].watch(kind).stalled_until = self.now + duration;
    }

    pub(crate) fn reserved_cpu(&self) -> String {
        self.state.quotas[0]
            .ledger
            .as_ref()
            .unwrap()
            .ledger
            .reserved()
            .amount(&"cpu".into())
            .to_string()
    }
}
