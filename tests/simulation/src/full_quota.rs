//! The words in which histories of kept room, the surge and grants are scripted.

use kquota_evaluators::{Rule, without};

use super::controllers::Strategy;
use super::model::{ModelQuota, NAMESPACES, Spec, Time};
use super::script::{SOON, key};
use super::world::World;

pub(crate) const OLD: (&str, usize) = ("web", 0);
pub(crate) const NEW: (&str, usize) = ("web", 1);

/// Runs a history, which returns whether its promise was kept, with a rule and without it.
pub(crate) fn needs(rule: Rule, history: fn() -> bool) {
    assert!(history(), "the promise is broken with {rule:?}");
    assert!(
        !without(rule, history),
        "the promise does not need {rule:?}"
    );
}

/// A quota in which `web` runs so many pods of one CPU. The history acts as its controller.
pub(crate) fn running(pods: usize, spec: Spec) -> World {
    let mut world = World::new(1, 3, vec![ModelQuota::new("q".into(), spec, NAMESPACES)]);
    world.add_workload("web", Strategy::Recreate, pods, 1);
    world.start_reporting();
    world.run(100);
    world
}

pub(crate) fn full(pods: usize, surge: u64) -> World {
    running(
        pods,
        Spec {
            surge,
            ..Spec::of_cpu(pods as u64)
        },
    )
}

impl World {
    pub(crate) fn lose(&mut self, pod: &str) {
        self.delete(&key(pod));
        self.run(100);
    }

    /// Whether a controller's pod is admitted.
    pub(crate) fn gets(
        &mut self,
        replica: usize,
        workload: (&'static str, usize),
        cpu: usize,
        commit_delay: Option<Time>,
    ) -> bool {
        let id = self.send_pod(replica, workload, cpu, commit_delay);
        self.run_until_answered(id)
    }

    /// Whether a bare pod in a namespace is admitted.
    pub(crate) fn bare_pod_gets(&mut self, replica: usize, namespace: &str) -> bool {
        let id = self.create(
            replica,
            key(&format!("{namespace}/{}", self.attempts.len())),
            (1, false),
            SOON,
        );
        self.run_until_answered(id)
    }

    pub(crate) fn run_until_answered(&mut self, id: usize) -> bool {
        while self.attempts[id].outcome.is_none() && self.violation.is_none() {
            self.run(20);
        }
        self.run(20);
        self.was_admitted(id)
    }
}
