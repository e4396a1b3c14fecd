//! Scripted histories. Those that once broke the protocol run twice: with their rule, and to an
//! overrun without it.

use kquota_evaluators::{Rule, without};
use kquota_ledger::{Cause, Event, Outcome, RetryReason};

use super::admission::DEADLINE;
use super::model::{Change, Spec};
use super::object::Object;
use super::script::{A, B, C, LATE, NEVER, SOON, key, world};
use super::world::World;

pub(crate) fn needs(rule: Rule, cpu: u64, history: impl Fn(&mut World)) {
    let violation = |checks_invariant| {
        let mut world = world(0, cpu, &["a"]);
        world.checks_invariant = checks_invariant;
        history(&mut world);
        world.run(20_000);
        world.violation.take()
    };
    assert_eq!(violation(true), None);
    let broken = without(rule, || violation(false));
    assert!(
        broken.as_ref().is_some_and(|what| what.contains("overrun")),
        "without {rule:?}: {broken:?}"
    );
}

#[test]
fn a_late_event_for_an_earlier_object_of_the_same_name_settles_nothing() {
    needs(Rule::SettleCreatesByUid, 4, |world| {
        world.stall_pods(A, 1_000);
        world.pod(A, "q", 2, SOON);
        world.delete(&key("q"));
        world.pod(A, "q", 2, LATE);
        world.run(3_000);
        world.pod(B, "r", 3, SOON);
    });
}

#[test]
fn an_earlier_status_event_does_not_settle_a_resize() {
    needs(Rule::SettleUpdatesByVersion, 4, |world| {
        world.pod(A, "p", 1, SOON);
        world.stall_pods(A, 1_000);
        world.store(Change::Put(world.state.objects[&key("p")].clone()));
        let old = world.state.objects[&key("p")].clone();
        world.send(
            A,
            Object {
                cpu: 3,
                ..old.clone()
            },
            Some(old),
            LATE,
        );
        world.run(3_000);
        world.pod(B, "r", 3, SOON);
    });
}

#[test]
fn room_that_is_being_given_back_is_not_spent() {
    needs(Rule::GiveUpBeforeSending, 16, |world| {
        world.pod(A, "p", 1, SOON);
        world.pod(A, "q", 1, SOON);
        world.replicas[A].reply_delay = 1_500;
        world.pod(B, "large", 14, LATE);
        world.pod(A, "r", 1, SOON);
    });
}

#[test]
fn removing_a_dead_hold_stops_a_lagging_replica() {
    needs(Rule::ListBeforeRemoving, 4, |world| {
        world.pod(C, "first", 1, SOON);
        world.delete(&key("first"));
        world.run(10_000);
        world.stall_pods(C, 70_000);
        world.pod(A, "p", 3, SOON);
        world.replicas[A].alive = false;
        world.run(55_000);
        world.pod(C, "q", 3, SOON);
    });
}

#[test]
fn room_held_under_an_old_policy_is_not_spent() {
    let lower_hard = |world: &mut World| world.store(Change::Quota(0, Spec::of_cpu(4)));
    let join = |world: &mut World| world.store(Change::Membership(0, "b", true));
    for change in [lower_hard, join] {
        needs(Rule::SpendInItsEpoch, 16, |world| {
            world.pod(B, "b/outside", 13, SOON);
            for _ in 0..6 {
                world.pod(B, "busy", 1, SOON);
                world.delete(&key("busy"));
                world.run(10);
            }
            world.pod(B, "p", 1, SOON);
            world.pod(B, "q", 1, SOON);
            change(world);
            world.run(50);
            for name in 0..4 {
                world.pod(B, &format!("late-{name}"), 1, LATE);
            }
            world.pod(B, "b/late", 1, LATE);
        });
    }
}

#[test]
fn promise_7_a_refusal_says_whether_the_room_is_used_or_reserved() {
    let mut world = world(0, 4, &["a"]);
    world.pod(A, "slow", 4, LATE);
    let blocked = world.pod(B, "p", 1, SOON);
    world.run(11_000);
    assert!(matches!(
        world.attempts[blocked].outcome,
        Some((Outcome::Withheld(..), 2_000..2_700))
    ));
    let refused = world.pod(B, "p", 1, SOON);
    assert!(matches!(
        world.attempts[refused].outcome,
        Some((Outcome::Refused(..), _))
    ));

    // B's cache shows a full quota, but the ledger shows that the cache is behind.
    world.stall_pods(B, 20_000);
    world.delete(&key("slow"));
    world.run(10);
    world.pod(A, "small", 1, SOON);
    world.run(2_000);
    let behind = world.pod(B, "p", 1, SOON);
    world.run(DEADLINE);
    assert!(matches!(
        world.attempts[behind].outcome,
        Some((Outcome::Delayed(_, RetryReason::Behind), _))
    ));
}

#[test]
fn a_burst_through_three_replicas_fills_a_quota_exactly() {
    for seed in 0..20 {
        let mut world = world(seed, 200, &["a", "b"]);
        for name in 0..200 {
            world.create(name % 3, key(&name.to_string()), (1, false), Some(10));
            world.run(2);
        }
        world.run(4_000);
        assert_eq!(
            (0..200).filter(|id| world.was_admitted(*id)).count(),
            200,
            "seed {seed}"
        );
        assert_eq!(world.violation, None);
    }
}

#[test]
fn a_large_request_is_not_starved_by_a_trickle_on_another_replica() {
    for seed in 0..50 {
        let mut world = world(seed, 20, &["a"]);
        let mut large = None;
        for step in 0..200 {
            // Each small create is in flight when the next is sent, and is deleted soon after it is
            // stored.
            world.create(B, key(&step.to_string()), (1, false), Some(100));
            world.delete(&key(&(step - 5).to_string()));
            if step == 20 {
                large = Some(world.create(A, key("large"), (16, false), SOON));
            }
            world.run(25);
        }
        assert!(
            world.was_admitted(large.unwrap()),
            "seed {seed}: {:?}",
            world.attempts[large.unwrap()].outcome
        );
    }
}

#[test]
fn creates_of_an_existing_name_hold_their_room_once_on_each_replica() {
    let mut world = world(0, 10, &["a", "b"]);
    world.pod(A, "p", 1, SOON);
    for attempt in 0..9 {
        world.pod(attempt % 3, "p", 1, NEVER);
    }
    world.run(4_000);
    assert_eq!(world.reserved_cpu(), "3");
    let rest: Vec<_> = (0..6)
        .map(|name| world.pod(name % 3, &name.to_string(), 1, SOON))
        .collect();
    assert!(rest.into_iter().all(|id| world.was_admitted(id)));
    world.run(40_000);
    assert_eq!(world.reserved_cpu(), "0");
}

#[test]
fn a_controller_whose_creates_are_never_stored_leaves_half_to_the_others() {
    let mut world = world(0, 10, &["a", "b"]);
    for name in 0..30 {
        let id = world.create(A, key(&name.to_string()), (1, false), NEVER);
        world.own(id, "web", "1");
        world.run(100);
    }
    assert!(matches!(
        world.attempts[29].cause(),
        Some(Cause::SenderLimit(_))
    ));
    let others: Vec<_> = (0..5)
        .map(|name| world.pod(name % 3, &format!("b/{name}"), 1, SOON))
        .collect();
    assert!(others.into_iter().all(|id| world.was_admitted(id)));
}

#[test]
fn reserving_ahead_takes_the_write_off_the_busy_path() {
    let mut world = world(0, 5_000, &["a"]);
    for name in 0..1_000 {
        world.create(A, key(&name.to_string()), (1, false), SOON);
        world.run(6);
    }
    world.run(5_000);
    assert!((0..1_000).all(|id| world.was_admitted(id)));
    assert!(world.writes < 20, "{} writes", world.writes);
    world.check_at_rest();
    assert_eq!(world.violation, None);
}

#[test]
fn a_stopping_replica_gives_back_at_once_and_a_killed_one_within_a_minute() {
    for (killed, wait) in [(false, 100), (true, 52_000)] {
        let mut world = world(0, 100, &["a"]);
        world.pod(A, "p", 1, SOON);
        world.pod(A, "q", 1, SOON);
        assert_eq!(
            world.reserved_cpu(),
            "3",
            "q, and room ahead for twice the demand before it"
        );
        if killed {
            world.replicas[A].alive = false;
        } else {
            world.tell(A, Event::Stop);
        }
        world.run(wait);
        assert_eq!(world.reserved_cpu(), "0", "killed: {killed}");
    }
}

#[test]
fn waiting_requests_are_bounded() {
    let mut world = world(0, 4, &["a"]);
    world.pod(A, "slow", 4, LATE);
    for name in 0..1_030 {
        world.create(A, key(&name.to_string()), (1, false), SOON);
    }
    world.run(1);
    let answers: Vec<_> = world.attempts[1..]
        .iter()
        .filter_map(|attempt| attempt.outcome.clone())
        .collect();
    assert_eq!(
        answers,
        vec![
            (
                Outcome::Delayed("q".into(), RetryReason::Overloaded),
                world.now - 1
            );
            6
        ]
    );
}

#[test]
fn one_create_repeated_without_end_does_not_crowd_out_others() {
    let mut world = world(0, 100, &["a", "b"]);
    world.pod(A, "p", 1, SOON);
    for _ in 0..5_000 {
        world.create(A, key("p"), (1, false), NEVER);
        world.run(5);
    }
    let other = world.pod(A, "b/p", 1, SOON);
    assert!(world.was_admitted(other));
}
