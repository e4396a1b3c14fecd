//! Scripted histories for promise 11: what fits is admitted, and only a sender whose creates fail
//! is held back.

use kquota_ledger::{Cause, Outcome};

use super::admission::DEADLINE;
use super::model::Time;
use super::script::{A, B, NEVER, SOON, key, world};
use super::world::World;

impl World {
    /// A user's creates of one core each in `a`, through every replica. Returns how many are
    /// admitted.
    fn burst(&mut self, creates: usize, commit_delay: Option<Time>) -> usize {
        let first = self.attempts.len();
        for id in first..first + creates {
            self.create(id % 3, key(&id.to_string()), (1, false), commit_delay);
            self.run(2);
        }
        self.run(DEADLINE + 100);
        let sent = first..first + creates;
        sent.filter(|id| self.was_admitted(*id)).count()
    }
}

#[test]
fn promise_11_a_users_creates_are_admitted_beside_a_slow_webhook() {
    for seed in 0..20 {
        let mut world = world(seed, 50, &["a", "b"]);
        assert_eq!(world.burst(40, Some(3_000)), 40, "seed {seed}");
    }
}

#[test]
fn promise_11_a_burst_fills_a_quota_although_a_replica_is_slow_to_see_its_own_objects() {
    for seed in 0..20 {
        let mut world = world(seed, 100, &["a", "b"]);
        world.stall_pods(A, 4_500);
        for name in 0..50 {
            world.create(A, key(&format!("early-{name}")), (1, false), SOON);
        }
        world.run(2_800);
        for name in 0..50 {
            world.create(B, key(&format!("late-{name}")), (1, false), SOON);
            world.run(10);
        }
        world.run(DEADLINE);
        assert!((0..100).all(|id| world.was_admitted(id)), "seed {seed}");
    }
}

#[test]
fn a_user_is_held_to_a_share_from_its_first_lost_create_until_ten_minutes_later() {
    let mut world = world(0, 40, &["a", "b"]);
    world.pod(A, "lost", 1, NEVER);
    world.run(45_000);
    assert!(world.burst(30, NEVER) <= 20);
    let last = world.attempts.last().unwrap();
    assert!(matches!(last.cause(), Some(Cause::SenderLimit(_))));

    world.run(11 * 60_000);
    assert_eq!(world.burst(30, Some(3_000)), 30);
}

#[test]
fn a_controllers_failing_creates_do_not_hold_back_a_user_of_its_namespace() {
    let mut world = world(0, 40, &["a", "b"]);
    for name in 0..30 {
        let id = world.create(A, key(&format!("web-{name}")), (1, false), NEVER);
        world.own(id, "web", "1");
    }
    world.run(45_000 - DEADLINE);
    assert_eq!(world.burst(20, Some(3_000)), 20);
}

#[test]
fn reserved_room_counts_as_used_in_a_refusal() {
    let mut world = world(0, 4, &["a"]);
    for commit_delay in [SOON, NEVER] {
        world.pod(A, "p", 1, commit_delay);
        world.pod(A, "q", 1, commit_delay);
    }
    for replica in [A, B] {
        let id = world.pod(replica, "next", 1, SOON);
        world.run(DEADLINE);
        let Some((Outcome::Withheld(_, refusal, _), _)) = &world.attempts[id].outcome else {
            panic!("{:?}", world.attempts[id].outcome)
        };
        assert_eq!(
            refusal.to_string(),
            "exceeded quota: q, requested: cpu=1, used: cpu=4, limited: cpu=4"
        );
    }
}

#[test]
fn a_replica_whose_write_hangs_does_not_take_anothers_spare_room_for_reserved() {
    let mut world = world(0, 40, &["a"]);
    world.pod(B, "first", 1, SOON);
    for name in 0..5 {
        world.pod(A, &name.to_string(), 1, SOON);
    }
    world.replicas[B].reply_delay = 20_000;
    world.pod(B, "hangs", 8, SOON);
    let id = world.create(B, key("rest"), (25, false), SOON);
    world.own(id, "web", "1");
    for name in 5..40 {
        world.pod(A, &name.to_string(), 1, SOON);
        world.delete(&key(&name.to_string()));
    }
    let (outcome, _) = world.attempts[id].outcome.as_ref().unwrap();
    assert!(
        matches!(outcome, Outcome::Delayed(_, delay) if delay.is_behind()),
        "{outcome:?}"
    );
}
