//! Scripted histories for promise 8: whose requests wait for room that will not be free soon, and
//! who gets to hold it.

use kquota_evaluators::Enforcement;
use kquota_ledger::{Cause, Holders, Outcome, RetryReason};

use super::admission::{CONTROLLERS_DEADLINE, DEADLINE};
use super::model::{Change, Spec, Time};
use super::script::{A, B, C, NEVER, SOON, key, world};
use super::world::World;

const MINUTE: Time = 60_000;

impl World {
    /// Sends a create for a Deployment, and lets it be decided.
    fn pod_of(
        &mut self,
        replica: usize,
        path: &str,
        revision: &str,
        cpu: usize,
        commit_delay: Option<Time>,
    ) -> usize {
        let id = self.create(
            replica,
            key(&format!("{path}-{}", self.attempts.len())),
            (cpu, false),
            commit_delay,
        );
        self.own(id, path.rsplit('/').next().unwrap(), revision);
        self.run(100);
        id
    }

    /// Lets a reservation run its course, during which a replica that holds nothing turns away
    /// another team's pod.
    fn keep_out(&mut self, cpu: usize) {
        self.run(5_000);
        assert!(!self.takes(C, "b/victim", cpu));
        self.run(39_000);
    }

    /// How long a request waited for its answer.
    fn waited(&self, id: usize) -> Time {
        self.attempts[id].outcome.as_ref().unwrap().1 - self.attempts[id].sent
    }

    /// Whether the quota would take a pod of this size, which is then deleted again.
    fn takes(&mut self, replica: usize, path: &str, cpu: usize) -> bool {
        let id = self.pod(replica, path, cpu, SOON);
        self.run(900);
        self.delete(&key(path));
        self.was_admitted(id)
    }
}

#[test]
fn nobody_waits_for_an_overdue_reservation_and_every_replica_names_its_holder() {
    let mut world = world(0, 8, &["a", "b"]);
    world.pod_of(A, "a/train", "1", 8, NEVER);
    world.run(10_000);
    for replica in [A, B, C] {
        let id = world.pod(replica, "b/p", 1, SOON);
        assert!(world.waited(id) < 50, "replica {replica}");
        let Some(Cause::Reserved(holders)) = world.attempts[id].cause() else {
            panic!("replica {replica}")
        };
        let [holder] = &holders.workloads[..] else {
            panic!("{holders:?}")
        };
        assert_eq!(
            (
                holder.namespace.as_str(),
                holder.workload.to_string().as_str()
            ),
            ("a", "Deployment/train")
        );
        assert!((9..=10).contains(&holder.age().as_secs()), "{holder:?}");
    }
}

#[test]
fn nobody_waits_for_the_hold_of_a_dead_replica() {
    let mut world = world(0, 8, &["a"]);
    world.pod(A, "p", 8, NEVER);
    world.replicas[A].alive = false;
    world.run(5_000);
    let id = world.pod(B, "q", 1, SOON);
    assert!(world.waited(id) < 50);
    assert!(matches!(
        world.attempts[id].cause(),
        Some(Cause::Reserved(Holders {
            silent_replica: Some(_),
            ..
        }))
    ));
}

#[test]
fn only_one_request_waits_for_a_cache_that_stays_behind() {
    let mut world = world(0, 8, &["a"]);
    world.stall_pods(B, 20_000);
    world.pod(A, "p", 1, SOON);
    world.run(2_000);
    // A user waits longer than a controller does, so a controller's wait tells it nothing.
    let cases = [
        (Some("web"), RetryReason::Behind, CONTROLLERS_DEADLINE),
        (Some("web"), RetryReason::StillBehind, 100),
        (None, RetryReason::Behind, DEADLINE),
        (None, RetryReason::StillBehind, 100),
    ];
    for (deployment, delay, wait) in cases {
        let id = world.create(B, key("q"), (1, false), SOON);
        if let Some(deployment) = deployment {
            world.own(id, deployment, "1");
        }
        world.run(wait + 50);
        let (outcome, _) = world.attempts[id].outcome.clone().unwrap();
        assert_eq!(outcome, Outcome::Delayed("q".into(), delay));
        assert!(world.waited(id) >= wait);
    }
    world.run(15_000);
    assert!(world.takes(B, "q", 1));
}

#[test]
fn a_request_that_cannot_be_met_keeps_no_room_from_small_ones() {
    let mut world = world(0, 10, &["a", "b", "c"]);
    world.pod(A, "a/lost", 5, NEVER);
    world.run(3_500);
    for step in 0..30 {
        world.pod(B, "b/large", 8, SOON);
        assert!(world.takes(step % 3, "c/small", 1), "step {step}");
    }
}

#[test]
fn a_workload_that_is_always_denied_leaves_its_neighbour_the_quota_most_of_the_time() {
    for neighbour in ["a/neighbour", "b/neighbour"] {
        let mut world = world(0, 8, &["a", "b"]);
        let mut tries = 0;
        let mut admitted = 0;
        while world.now < 10 * MINUTE {
            world.pod_of(tries % 3, "a/train", "1", 8, NEVER);
            admitted += usize::from(world.takes(tries / 3 % 3, neighbour, 8));
            world.run(2_000);
            tries += 1;
        }
        assert!(
            admitted * 100 >= tries * 85,
            "{neighbour}: {admitted} of {tries}"
        );
        assert_eq!(world.violation, None);
    }
}

#[test]
fn a_pause_spares_a_mended_template_and_plentiful_room_and_it_ends() {
    let paused_world = || {
        let mut world = world(0, 40, &["a", "b"]);
        world.pod_of(A, "a/train", "1", 8, NEVER);
        world.keep_out(40);
        world
    };
    for (revision, cpu, wait, admitted) in [
        ("1", 8, 0, false),
        ("2", 8, 0, true),
        ("1", 4, 0, true),
        ("1", 8, 85_000, true),
    ] {
        let mut world = paused_world();
        world.run(wait);
        let id = world.pod_of(B, "a/train", revision, cpu, SOON);
        assert_eq!(
            world.was_admitted(id),
            admitted,
            "revision {revision}, {cpu} cores, after {wait} ms"
        );
        assert_eq!(
            matches!(world.attempts[id].cause(), Some(Cause::Paused { .. })),
            !admitted
        );
    }
}

#[test]
fn room_that_nobody_else_wanted_is_not_held_against_its_workload() {
    let mut world = world(0, 10, &["a", "b"]);
    for round in 0..4 {
        let id = world.pod_of(A, "a/train", "1", 8, NEVER);
        assert!(world.was_admitted(id), "round {round}");
        world.run(5_000);
        // Its next template is kept out, and a neighbour fits beside it.
        let id = world.pod_of(B, "a/train", "2", 8, SOON);
        assert!(
            !world.was_admitted(id) && world.takes(C, "b/small", 2),
            "round {round}"
        );
        world.run(40_000);
    }
}

#[test]
fn the_failing_templates_of_one_workload_do_not_pause_its_namespace() {
    let mut world = world(0, 8, &["a", "b"]);
    for revision in ["1", "2", "3"] {
        world.pod_of(A, "a/train", revision, 8, NEVER);
        world.keep_out(8);
    }
    assert!(world.takes(B, "a/other", 8));
}

#[test]
fn a_create_that_is_only_slow_is_not_held_against_its_workload() {
    let mut world = world(0, 16, &["a", "b"]);
    world.pod_of(A, "a/train", "1", 8, Some(20_000));
    world.keep_out(16);
    let id = world.pod_of(B, "a/train", "1", 8, SOON);
    assert!(world.was_admitted(id));
}

#[test]
fn a_sender_that_fails_under_ever_new_names_is_paused_after_its_second_loss() {
    let mut world = world(0, 8, &["a", "b"]);
    for (name, admitted) in [("first", true), ("second", true), ("third", false)] {
        let id = world.pod(A, name, 8, NEVER);
        assert_eq!(world.was_admitted(id), admitted, "{name}");
        if admitted {
            world.keep_out(8);
        }
    }
    assert!(world.takes(B, "b/p", 8));
}

#[test]
fn one_namespace_cannot_take_all_the_reservations_of_a_shared_quota() {
    let mut world = world(0, 1_000_000, &["a", "b"]);
    for name in 0..5_000 {
        world.create(A, key(&name.to_string()), (1, false), NEVER);
        world.run(1);
    }
    assert!(matches!(
        world.attempts[4_999].outcome,
        Some((Outcome::Delayed(_, RetryReason::Crowded), _))
    ));
    assert!(world.takes(A, "b/p", 1));
}

#[test]
fn a_replica_that_dies_under_a_trickle_leaves_little_held() {
    let mut world = world(0, 1_000, &["a"]);
    for name in 0..30 {
        world.pod(A, &name.to_string(), 1, SOON);
        world.run(900);
    }
    world.replicas[A].alive = false;
    let held: u32 = world.reserved_cpu().parse().unwrap();
    assert!((2..=12).contains(&held), "{held}");
}

#[test]
fn a_dead_hold_is_removed_from_a_quota_that_is_no_longer_enforced() {
    let mut world = world(0, 8, &["a"]);
    world.pod(A, "p", 4, NEVER);
    world.replicas[A].alive = false;
    world.store(Change::Quota(
        0,
        Spec {
            enforcement: Enforcement::Warn,
            ..Spec::of_cpu(8)
        },
    ));
    world.run(52_000);
    assert_eq!(world.reserved_cpu(), "0");
}

#[test]
fn a_reservation_is_settled_although_its_namespace_has_left() {
    let mut world = world(0, 8, &["a", "b"]);
    world.pod(A, "b/p", 4, Some(500));
    world.store(Change::Membership(0, "b", false));
    world.run(2_000);
    assert_eq!(world.reserved_cpu(), "0");
}

#[test]
fn a_dead_hold_is_removed_although_a_slow_read_found_no_ledger_before_it() {
    let mut world = world(0, 8, &["a"]);
    world.replicas[C].alive = false;
    world.replicas[B].reply_delay = 5_000;
    world.pod(B, "slow", 1, SOON);
    world.pod(A, "p", 4, NEVER);
    world.replicas[A].alive = false;
    world.run(65_000);
    assert_eq!(world.reserved_cpu(), "0");
}
