//! A ResourceQuota that the model API server enforces after kquota has answered.

use kquota_evaluators::ObjectKey;
use kquota_ledger::Outcome;
use serde_json::json;

use super::admission::DEADLINE;
use super::script::{NEVER, key, world};
use super::world::World;

impl World {
    /// Limits the pods of namespace `a`. No replica's watch ever shows its status rise.
    fn limit_in_tree(&mut self, pods: usize) {
        self.in_tree_pods = Some(pods);
        let hard = json!({"pods": pods.to_string()});
        let quota = json!({
            "metadata": {"namespace": "a", "name": "own"},
            "spec": {"hard": hard},
            "status": {"hard": hard, "used": {"pods": "0"}},
        });
        for replica in &self.replicas {
            let quota = serde_json::from_value(quota.clone()).unwrap();
            replica
                .resource_quotas
                .put(quota, super::object::kubernetes_version());
        }
    }

    pub(crate) fn is_full_in_tree(&self, object: &ObjectKey) -> bool {
        let Some(limit) = self.in_tree_pods else {
            return false;
        };
        let stored = self.state.objects.keys().filter(|key| key.namespace == "a");
        object.namespace == "a" && stored.count() >= limit
    }
}

#[test]
fn promise_11_a_burst_at_a_resource_quota_holds_none_of_its_siblings_room() {
    for seed in 0..50 {
        let mut world = world(seed, 60, &["a", "b"]);
        world.limit_in_tree(20);
        for (namespace, creates) in [("a", 64), ("b", 40)] {
            for name in 0..creates {
                let path = format!("{namespace}/{name}");
                let commit_delay = world.rng.u64(1..300);
                world.create(name % 3, key(&path), (1, false), Some(commit_delay));
                let pause = world.rng.u64(0..=seed);
                world.run(pause);
            }
            world.run(DEADLINE);
        }
        let count = |want: Outcome| {
            let outcomes = world
                .attempts
                .iter()
                .map(|it| &it.outcome.as_ref().unwrap().0);
            outcomes.filter(|outcome| **outcome == want).count()
        };
        let counts = (count(Outcome::Admitted), count(Outcome::FullInTree));
        assert_eq!(counts, (60, 44), "seed {seed}");
    }
}

#[test]
fn promise_11_a_lost_create_does_not_keep_the_next_from_a_resource_quota() {
    let mut world = world(0, 60, &["a"]);
    world.limit_in_tree(1);
    world.pod(0, "lost", 1, NEVER);
    let next = world.pod(1, "next", 1, Some(2));
    world.run(DEADLINE);
    assert!(world.was_admitted(next));
}

#[test]
fn promise_11_a_request_that_waits_for_overdue_room_takes_none_of_a_resource_quota() {
    let mut world = world(0, 10, &["a", "b"]);
    world.limit_in_tree(1);
    world.pod(0, "b/lost", 5, NEVER);
    world.run(3_000);
    world.pod(1, "b/stored", 1, Some(2));
    world.pod(1, "large", 8, Some(2));
    let small = world.pod(1, "small", 1, Some(2));
    assert!(world.was_admitted(small));
}
