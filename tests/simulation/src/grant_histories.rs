//! Histories of grants, one for each rule.

use kquota_evaluators::{GrantPhase, GroupResource, Rule};

use super::full_quota::{NEW, OLD, needs, running};
use super::grants::Raise;
use super::model::{Change, Spec};
use super::script::{A, B, C, LATE, SOON};
use super::shares::{Shares, Team};
use super::world::World;

/// Red runs two pods, which is its cap. Blue has a floor of two, and uses none. Nothing is left.
fn divided() -> World {
    let shares = Shares {
        floors: [0, 2],
        caps: [Some(2), None, Some(0)],
        is_metered: false,
    };
    running(
        2,
        Spec {
            shares: Some(shares),
            ..Spec::of_cpu(4)
        },
    )
}

/// The third member was granted three pods for ten seconds, and still runs them.
fn draining() -> World {
    let mut world = divided();
    world.grant(Raise::of(3, Team::None), 0, 10);
    world.run(2_000);
    assert!((0..3).all(|_| world.bare_pod_gets(A, "c")));
    assert!(!world.bare_pod_gets(A, "c"));
    world.run(10_000);
    assert_eq!(world.phase_of(0), Some(GrantPhase::Draining));
    world
}

#[test]
fn promise_9_a_floor_is_kept_while_a_grant_drains_and_nobody_grows() {
    needs(Rule::GrantsDrain, || {
        let mut world = draining();
        let has_floor = world.bare_pod_gets(A, "b") && world.bare_pod_gets(B, "b");
        has_floor && !world.bare_pod_gets(C, "b") && !world.bare_pod_gets(C, "c")
    });
}

#[test]
fn promise_13_a_pod_is_replaced_while_a_grant_drains() {
    needs(Rule::GrantsDrain, || {
        let mut world = draining();
        world.lose("web-0");
        world.gets(B, OLD, 1, SOON) && !world.gets(B, OLD, 1, SOON)
    });
}

#[test]
fn a_grant_drains_until_the_floors_fit_and_is_then_forgotten() {
    let mut world = draining();
    let pods = world.state.objects.keys();
    let granted: Vec<_> = pods.filter(|key| key.namespace == "c").cloned().collect();
    let phases = [
        GrantPhase::Draining,
        GrantPhase::Draining,
        GrantPhase::Ended,
    ];
    for (pod, phase) in granted.iter().zip(phases) {
        world.delete(pod);
        world.run(2_000);
        assert_eq!(world.phase_of(0), Some(phase));
    }
    world.run(61_000);
    assert_eq!(world.phase_of(0), None);
}

#[test]
fn a_floor_that_is_moved_does_not_fill_what_has_drained() {
    needs(Rule::DrainedRoomIsGone, || {
        let mut world = divided();
        world.grant(Raise::of(9, Team::None), 0, 5);
        world.run(2_000);
        assert!(world.bare_pod_gets(A, "c"));
        world.run(70_000);
        assert!(world.bare_pod_gets(A, "b") && world.bare_pod_gets(A, "b"));

        let mut spec = world.state.quotas[0].spec;
        spec.shares = Some(Shares {
            floors: [4, 0],
            caps: [None, None, Some(0)],
            is_metered: false,
        });
        world.store(Change::Quota(0, spec));
        world.run(2_000);
        !world.bare_pod_gets(A, "a")
    });
}

#[test]
fn promise_9_a_rollout_may_use_what_has_drained_and_takes_no_floor() {
    let mut world = divided();
    world.grant(Raise::of(3, Team::None), 0, 5);
    world.run(2_000);
    assert!(world.bare_pod_gets(A, "c"));
    let mut spec = world.state.quotas[0].spec;
    spec.shares = spec.shares.map(|shares| Shares {
        caps: [None, None, Some(0)],
        ..shares
    });
    world.store(Change::Quota(0, spec));
    world.run(70_000);
    assert!(world.gets(A, NEW, 1, SOON) && world.gets(B, NEW, 1, SOON));
    assert!(world.bare_pod_gets(A, "b") && world.bare_pod_gets(B, "b"));
}

/// Red was granted two more pods for ten seconds, and still runs them.
fn red_draining(surge: u64) -> World {
    let shares = Shares {
        floors: [0, 0],
        caps: [Some(2), None, None],
        is_metered: false,
    };
    let spec = Spec {
        shares: Some(shares),
        surge,
        ..Spec::of_cpu(2)
    };
    let mut world = running(2, spec);
    world.grant(Raise::of(4, Team::Red), 0, 10);
    world.run(2_000);
    assert!((0..2).all(|_| world.bare_pod_gets(A, "b")));
    world.scale(0, 4);
    world.run(100);
    assert!((0..2).all(|_| world.gets(A, OLD, 1, SOON)));
    world.run(10_000);
    world
}

#[test]
fn a_member_above_its_cap_replaces_no_pod_from_what_is_draining() {
    needs(Rule::DrainingServesMembersWithinCaps, || {
        let mut world = red_draining(2);
        world.lose("web-0");
        !world.gets(A, OLD, 1, SOON)
    });
}

#[test]
fn a_member_above_its_cap_replaces_its_pods_up_to_the_cap_and_keeps_no_more_room() {
    needs(Rule::DrainingMembersKeepNoRoom, || {
        let mut world = red_draining(0);
        for pod in world.live_pods_of("web").iter().take(3) {
            world.delete(&pod.key);
        }
        world.run(2_000);
        world.gets(A, OLD, 1, SOON) && !world.gets(A, OLD, 1, SOON)
    });
}

#[test]
fn promise_9_a_pod_that_is_stored_after_its_grant_has_ended_takes_no_floor() {
    needs(Rule::EndedGrantsLinger, || {
        let mut world = divided();
        world.grant(Raise::of(2, Team::None), 0, 5);
        world.run(2_000);
        world.pod(C, "c/late", 2, LATE);
        world.run(9_000);
        assert_eq!(world.phase_of(0), Some(GrantPhase::Ended));
        world.stall_pods(A, 5_000);
        world.run(1_500);
        // The leader has not seen the pod, so the grant is not draining yet.
        world.bare_pod_gets(B, "b")
    });
}

#[test]
fn promise_6_a_granted_floor_does_not_pass_over_room_that_was_reserved_before_it() {
    needs(Rule::GrantsUntestRoom, || {
        let spec = Spec {
            shares: Some(Shares::default()),
            ..Spec::of_cpu(4)
        };
        let mut world = running(0, spec);
        world.pod(B, "c/late", 4, LATE);
        let floor = Raise {
            hard: 0,
            team: Some(Team::Blue),
            floor: 2,
            cap: 0,
        };
        world.grant(floor, 0, 100);
        world.run(2_000);
        world.pod(C, "b/floor", 2, SOON);
        world.run(15_000);
        world.state.quotas[0].used.amount(&"cpu".into()) <= 4_u64.into()
    });
}

#[test]
fn promise_9_a_replica_that_dies_with_granted_room_takes_no_floor_at_the_end() {
    needs(Rule::OtherGrantsLeaveRoomTested, || {
        let mut world = divided();
        world.grant(Raise::of(3, Team::None), 0, 5);
        world.run(2_000);
        // Its hold goes on covering the pod, which is counted too.
        world.stall_pods(C, 10_000);
        world.pod(C, "c/granted", 3, SOON);
        world.replicas[C].alive = false;
        world.run(6_000);
        world.bare_pod_gets(B, "b") && world.bare_pod_gets(B, "b")
    });
}

#[test]
fn a_leader_whose_clock_is_behind_does_not_bring_back_a_grant() {
    needs(Rule::GrantsKeepTheirTime, || {
        let mut world = divided();
        world.grants.skews = vec![-20_000, 0, 0];
        world.run(30_000);
        world.grant(Raise::of(3, Team::None), 0, 10);
        world.run(14_000);
        (0..100).all(|_| {
            world.run(100);
            world.phase_of(0) != Some(GrantPhase::Active)
        })
    });
}

#[test]
fn a_grant_begins_and_ends_on_time_while_no_replica_leads() {
    needs(Rule::AnyReplicaEndsGrants, || {
        let mut world = divided();
        world.grant(Raise::of(3, Team::None), 3, 8);
        world.run(2_000);
        world.replicas[A].alive = false;
        world.run(5_000);
        let has_begun = world.bare_pod_gets(B, "c");
        world.run(5_000);
        has_begun && !world.bare_pod_gets(B, "c")
    });
}

#[test]
fn promise_6_a_replica_that_has_missed_the_end_of_a_grant_takes_no_room_once_another_has() {
    let mut world = divided();
    world.grant(Raise::of(3, Team::None), 0, 5);
    world.run(2_000);
    world.stall(C, &GroupResource::CLUSTER_QUOTAS, 30_000);
    world.run(5_000);
    assert!(world.bare_pod_gets(B, "b"));
    assert!(!world.bare_pod_gets(C, "c"));
    assert_eq!(world.phase_of(0), Some(GrantPhase::Ended));
}
