//! Histories of kept room.

use kquota_evaluators::Rule;

use super::controllers::Strategy;
use super::full_quota::{OLD, full, needs, running};
use super::model::{Change, Spec};
use super::script::{A, B, NEVER, SOON};
use super::shares::{Shares, Team};

#[test]
fn promise_13_a_lost_pods_room_goes_to_its_replacement_and_not_to_a_rival() {
    needs(Rule::KeepRoom, || {
        let mut world = full(3, 0);
        world.lose("web-0");
        !world.bare_pod_gets(A, "c") && world.gets(B, OLD, 1, SOON)
    });
}

#[test]
fn promise_13_a_replacement_does_not_wait_for_another_workloads_that_is_never_stored() {
    needs(Rule::KeptRoomIsSeparate, || {
        let mut world = running(1, Spec::of_cpu(2));
        world.add_workload("api", Strategy::Recreate, 1, 1);
        world.lose("web-0");
        world.lose("api-0");
        world.gets(A, OLD, 1, NEVER) && world.gets(B, ("api", 0), 1, SOON)
    });
}

#[test]
fn promise_13_a_replacement_is_not_held_back_for_the_failures_of_its_namespace() {
    needs(Rule::KeptRoomPassesThrottle, || {
        let mut world = running(1, Spec::of_cpu(2));
        let is_admitted = world.gets(A, ("broken", 0), 1, NEVER);
        world.run(3_000);
        world.lose("web-0");
        is_admitted && world.gets(A, OLD, 1, SOON)
    });
}

#[test]
fn promise_13_a_scale_down_frees_its_room_as_soon_as_its_pods_have_gone() {
    needs(Rule::LimitBaselineToDesired, || {
        let mut world = full(3, 0);
        world.scale(0, 2);
        world.lose("web-0");
        world.bare_pod_gets(A, "c") && !world.bare_pod_gets(B, "c")
    });
}

#[test]
fn promise_13_kept_room_lapses_after_ten_minutes() {
    needs(Rule::KeptRoomLapses, || {
        let mut world = full(3, 0);
        world.lose("web-0");
        world.run(590_000);
        let is_kept = !world.bare_pod_gets(A, "c");
        world.run(12_000);
        is_kept && world.bare_pod_gets(A, "c")
    });
}

#[test]
fn in_a_quota_that_is_over_its_limit_kept_room_passes_no_limit_and_blocks_no_replacement() {
    let mut world = running(2, Spec::of_cpu(3));
    world.add_workload("api", Strategy::Recreate, 2, 1);
    world.lose("web-0");
    assert!(!world.gets(A, OLD, 1, SOON));
    world.lose("api-0");
    assert!(world.gets(A, OLD, 1, SOON));
    assert!(!world.gets(B, ("api", 0), 1, SOON));
}

#[test]
fn kept_room_outlasts_an_edit_of_the_quota_and_a_move_to_another_member() {
    let mut world = full(1, 0);
    world.lose("web-0");
    let shares = Some(Shares::default());
    world.store(Change::Quota(
        0,
        Spec {
            shares,
            ..Spec::of_cpu(1)
        },
    ));
    world.store(Change::Team("a", Team::Blue));
    world.run(50);
    assert!(!world.bare_pod_gets(A, "c"));
    assert!(world.gets(B, OLD, 1, SOON));
}

#[test]
fn without_a_surge_a_controller_that_runs_as_an_unknown_user_gets_its_workloads_room() {
    let mut world = full(2, 0);
    world.lose("web-0");
    let sent = [A, B].map(|replica| world.send_forged_pod(replica, OLD, 1, SOON));
    world.run(10_000);
    assert_eq!(sent.iter().filter(|id| world.was_admitted(**id)).count(), 1);
}
