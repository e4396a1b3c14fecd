//! Promise 9, and the histories in which shares could cost promise 6. Each scripted one runs twice:
//! with its rule, and to a failure without it.

use kquota_evaluators::{GroupResource, Member};
use kquota_evaluators::{Rule, without};
use rayon::prelude::*;
use serde_json::json;

use super::model::{Change, ModelQuota, NAMESPACES, NEW_NAMESPACE, Spec, Time};
use super::script::{A, B, C, LATE, NEVER, SOON, key};
use super::shares::{Shares, Team};
use super::storm::seeds;
use super::world::World;

/// The calls that a request may need: a list, a read, and a write that loses a few times.
const PROMPTLY: Time = 300;

/// Namespace `a` is red, `b` is blue, and `c` has no team.
fn spec(cpu: u64, floors: [u64; 2]) -> Spec {
    let shares = Shares {
        floors,
        caps: [None; 3],
        is_metered: false,
    };
    Spec {
        shares: Some(shares),
        ..Spec::of_cpu(cpu)
    }
}

fn world(seed: u64, spec: Spec) -> World {
    World::new(seed, 3, vec![ModelQuota::new("q".into(), spec, NAMESPACES)])
}

fn needs(rule: Rule, failure: &str, spec: Spec, history: impl Fn(&mut World)) {
    let violation = || {
        let mut world = world(0, spec);
        history(&mut world);
        world.run(20_000);
        world.violation.take()
    };
    assert_eq!(violation(), None);
    let broken = without(rule, violation);
    assert!(
        broken.as_ref().is_some_and(|what| what.contains(failure)),
        "without {rule:?}: {broken:?}"
    );
}

impl World {
    /// Sends a controller's creates within their member's floor, all at once. None may wait.
    fn expect_floor(&mut self, replica: usize, namespace: &str, sizes: &[usize]) {
        let first = self.attempts.len();
        for (index, cpu) in sizes.iter().enumerate() {
            let key = key(&format!("{namespace}/floor-{}", first + index));
            let id = self.create(replica, key, (*cpu, false), Some(200));
            self.own(id, "web", "1");
        }
        self.run(PROMPTLY);
        for id in first..first + sizes.len() {
            if !self.was_admitted(id) {
                let outcome = &self.attempts[id].outcome;
                self.fail(format!("floor withheld from request {id}: {outcome:?}"));
            }
        }
    }

    /// Leaves replica A dead, with a hold for a pod of `b` that is stored and counted as well.
    fn die_with_a_stored_pod(&mut self, cpu: usize) {
        self.pod(A, "b/stored", cpu, Some(200));
        self.replicas[A].alive = false;
        self.run(5_000);
        assert_eq!(self.reserved_cpu(), cpu.to_string());
    }
}

#[test]
fn promise_9_a_dead_hold_on_objects_that_are_counted_does_not_block_anothers_floor() {
    needs(
        Rule::DiscountTestedHolds,
        "floor withheld",
        spec(10, [5, 0]),
        |world| {
            world.die_with_a_stored_pod(5);
            world.expect_floor(B, "a", &[5]);
        },
    );
}

#[test]
fn nor_does_it_for_a_replica_that_starts_later_or_after_a_namespace_is_created() {
    let mut world = world(0, spec(10, [5, 0]));
    world.die_with_a_stored_pod(5);
    world.start_replica();
    world.store(Change::Membership(0, NEW_NAMESPACE, true));
    world.run(100);
    world.expect_floor(B, "a", &[2]);
    world.expect_floor(3, "a", &[3]);
}

#[test]
fn holds_from_before_a_floor_was_raised_still_count_against_hard() {
    let raise = |world: &mut World| {
        world.store(Change::Quota(0, spec(10, [5, 0])));
        world.run(100);
        world.pod(B, "a/p", 5, Some(15_000));
    };
    needs(
        Rule::MarkEarlierRoom,
        "overrun",
        spec(10, [0, 0]),
        |world| {
            world.pod(A, "b/slow", 8, LATE);
            raise(world);
        },
    );
    needs(
        Rule::DistrustOutdatedAllotments,
        "overrun",
        spec(10, [0, 0]),
        |world| {
            world.pod(A, "b/slow", 8, LATE);
            world.replicas[A].alive = false;
            raise(world);
        },
    );
}

#[test]
fn so_do_holds_from_before_a_namespace_brought_objects_in() {
    needs(
        Rule::MarkEarlierRoom,
        "overrun",
        spec(10, [5, 0]),
        |world| {
            world.store(Change::Membership(0, "c", false));
            world.run(100);
            world.pod(C, "c/outside", 3, SOON);
            world.pod(A, "b/slow", 5, LATE);
            world.store(Change::Membership(0, "c", true));
            world.run(100);
            world.pod(B, "a/p", 5, Some(15_000));
        },
    );
}

#[test]
fn a_hold_whose_namespace_has_changed_member_counts_in_the_floor_that_it_will_fill() {
    needs(
        Rule::CountAnyonesRoomInFloor,
        "floor taken",
        spec(10, [5, 5]),
        |world| {
            world.pod(A, "b/slow", 3, Some(2_000));
            world.replicas[A].alive = false;
            world.store(Change::Team("b", Team::Red));
            world.run(100);
            world.pod(B, "a/p", 5, LATE);
        },
    );
}

#[test]
fn a_replica_that_learns_of_shares_before_an_earlier_relabelling_keeps_hard_all_the_same() {
    let mut world = world(0, Spec::of_cpu(10));
    world.stall(A, &GroupResource::NAMESPACES, 60_000);
    world.store(Change::Team("b", Team::None));
    world.store(Change::Team("c", Team::Blue));
    world.store(Change::Quota(0, spec(10, [0, 10])));
    world.run(100);
    // To A this is within blue's floor, and to B so is the next.
    let stale = world.pod(A, "b/slow", 10, LATE);
    let next = world.pod(B, "c/p", 10, Some(15_000));
    world.run(20_000);
    assert_eq!(world.violation.take(), None);
    assert!(world.was_admitted(stale) && !world.was_admitted(next));
}

#[test]
fn an_idle_floor_is_not_lent_to_requests_in_flight() {
    needs(
        Rule::KeepIdleFloors,
        "floor taken",
        spec(10, [5, 0]),
        |world| {
            world.pod(A, "b/p", 4, LATE);
            world.pod(B, "c/p", 4, LATE);
        },
    );
}

#[test]
fn a_cap_holds_across_replicas() {
    let mut capped = spec(100, [0, 0]);
    capped.shares.as_mut().unwrap().caps[Team::None as usize] = Some(5);
    needs(Rule::CountHoldsInCap, "cap passed", capped, |world| {
        world.pod(A, "c/p", 3, LATE);
        world.pod(B, "c/q", 3, LATE);
    });
}

#[test]
fn a_floor_does_not_take_turns_with_another_members_want() {
    needs(
        Rule::FloorsPassWants,
        "floor withheld",
        spec(10, [5, 0]),
        |world| {
            world.pod(A, "b/slow", 4, Some(1_500));
            world.pod(B, "c/waits", 4, SOON);
            world.expect_floor(C, "a", &[5]);
        },
    );
}

#[test]
fn a_floor_is_not_rationed_by_what_others_leave() {
    needs(
        Rule::FloorsPassThrottle,
        "floor withheld",
        spec(10, [5, 0]),
        |world| {
            world.pod(A, "b/denied", 5, NEVER);
            world.expect_floor(B, "a", &[1; 5]);
        },
    );
}

#[test]
fn an_edit_does_not_let_another_members_denied_pods_block_a_floor() {
    let mut world = world(0, spec(10, [5, 5]));
    world.pod(A, "b/denied", 5, NEVER);
    world.store(Change::Quota(0, spec(10, [5, 5])));
    world.run(100);
    world.expect_floor(B, "a", &[5]);
}

#[test]
fn a_ledger_names_only_active_members_and_their_requests_need_few_writes() {
    let mut world = world(0, spec(5_000, [1_000, 1_000]));
    for name in 0..1_000 {
        let namespace = ["a", "c"][name % 2];
        world.create(A, key(&format!("{namespace}/{name}")), (1, false), SOON);
        world.run(6);
    }
    let spec = json!(world.state.quotas[0].ledger.as_ref().unwrap().ledger);
    let members = spec["allotments"]["0"]["members"].as_object().unwrap();
    let names: Vec<_> = members.keys().collect();
    assert_eq!(names, [Member::unlabelled().as_str(), "red"]);

    world.run(5_000);
    assert!((0..1_000).all(|id| world.was_admitted(id)));
    assert!(world.writes < 30, "{} writes", world.writes);
    world.check_at_rest();
}

/// Blue and the namespace without a team race, have pods denied and lose replicas. Red stays away,
/// and then asks for all its floor.
fn latecomer(seed: u64) -> Result<(), String> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let hard = rng.choice([6, 12, 30]).unwrap();
    let shares = Shares::random(&mut rng, hard);
    let shares_of_hard = Spec {
        shares: Some(shares),
        ..Spec::of_cpu(hard)
    };
    let mut world = world(seed, shares_of_hard);
    for _ in 0..rng.usize(1..60) {
        let replica = world.random_replica();
        let key = key(&format!(
            "{}/{}",
            rng.choice(["b", "c"]).unwrap(),
            rng.u8(0..12)
        ));
        match rng.u8(0..12) {
            0 => {
                world.replicas[replica].alive = false;
                world.start_replica();
            }
            1..4 => world.delete(&key),
            _ => {
                let delay = world.commit_delay();
                let id = world.create(replica, key, (rng.usize(1..4), false), delay);
                world.own(id, "web", "1");
            }
        }
        let longest = rng.choice([10, 10, 10, 100, 5_000]).unwrap();
        world.run(rng.u64(0..longest));
    }
    let replica = world.random_replica();
    world.expect_floor(replica, "a", &vec![1; shares.floors[0] as usize]);
    world.run(45_000);
    match world.violation.take() {
        Some(violation) => Err(format!("seed {seed} {violation}")),
        None => Ok(()),
    }
}

#[test]
fn promise_9_a_member_that_comes_last_gets_its_whole_floor_at_once() {
    seeds().into_par_iter().try_for_each(latecomer).unwrap();
    println!("seeds {:?}: no floor withheld", seeds());
}
