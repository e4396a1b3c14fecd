//! Histories of the surge.

use kquota_evaluators::Rule;

use super::controllers::Strategy;
use super::full_quota::{NEW, OLD, full, needs, running};
use super::model::{Change, Spec};
use super::object::Object;
use super::script::{A, B, C, LATE, SOON, key};
use super::shares::Shares;

#[test]
fn promise_13_a_pod_that_is_taken_out_of_its_workload_is_not_replaced_from_the_surge() {
    needs(Rule::OrphansTakeTheirRoom, || {
        let mut world = full(3, 3);
        let pod = world.state.objects[&key("web-0")].clone();
        world.store(Change::Put(Object {
            workload: None,
            ..pod
        }));
        world.run(100);
        !world.gets(A, OLD, 1, SOON)
    });
}

#[test]
fn promise_13_a_bare_pod_with_an_owner_reference_gets_neither_kept_room_nor_the_surge() {
    needs(Rule::OnlyControllersReplace, || {
        let mut world = full(3, 3);
        let to_surge = world.send_forged_pod(A, NEW, 1, SOON);
        let has_surge = world.run_until_answered(to_surge);
        world.lose("web-0");
        let to_kept = world.send_forged_pod(A, OLD, 1, SOON);
        !has_surge && !world.run_until_answered(to_kept) && world.gets(A, OLD, 1, SOON)
    });
}

#[test]
fn promise_13_a_scale_up_that_comes_with_a_rollout_gets_no_surge() {
    needs(Rule::GrowthFitsWithoutSurge, || {
        let mut world = full(3, 3);
        world.scale(0, 6);
        world.run(100);
        !world.gets(A, NEW, 1, SOON)
    });
}

#[test]
fn promise_13_larger_pods_get_the_surge_only_while_their_result_fits() {
    needs(Rule::GrowthFitsWithoutSurge, || {
        let mut world = running(
            2,
            Spec {
                surge: 5,
                ..Spec::of_cpu(3)
            },
        );
        let has_first = world.gets(A, NEW, 2, SOON);
        world.lose("web-0");
        has_first && !world.gets(B, NEW, 2, SOON)
    });
}

#[test]
fn promise_13_restarts_that_leave_pods_running_take_no_more_than_the_baseline_of_the_surge() {
    needs(Rule::LimitSurgeToBaseline, || {
        let mut world = full(1, 5);
        let has_first = world.gets(A, NEW, 1, SOON);
        let old = world.state.objects[&key("web-0")].clone();
        world.evict(&old, 1_000_000);
        has_first && !world.gets(B, ("web", 2), 1, SOON)
    });
}

#[test]
fn promise_13_pods_that_are_sent_at_once_do_not_all_pass_for_the_missing_one() {
    needs(Rule::CountPodsInFlight, || {
        let mut world = full(3, 3);
        world.scale(0, 6);
        world.lose("web-0");
        let sent = [A, B, C].map(|replica| world.send_pod(replica, OLD, 1, LATE));
        world.run(5_000);
        sent.iter().filter(|id| world.was_admitted(**id)).count() == 1
    });
}

#[test]
fn promise_13_room_that_is_prefetched_during_a_rollout_does_not_let_growth_past_hard() {
    needs(Rule::PrefetchWithoutSurge, || {
        let mut world = running(
            8,
            Spec {
                surge: 100,
                ..Spec::of_cpu(8)
            },
        );
        let has_all = (0..4).all(|_| world.gets(A, NEW, 1, SOON));
        for index in 0..5 {
            world.lose(&format!("web-{index}"));
        }
        world.scale(0, 7);
        world.run(20);
        // One CPU is free, and the cache shows it to each of these.
        let sent =
            [0, 1, 2].map(|name| world.create(A, key(&format!("c/{name}")), (1, false), LATE));
        world.run(9_500);
        has_all && sent.iter().filter(|id| world.was_admitted(**id)).count() == 1
    });
}

#[test]
fn promise_13_a_rollout_takes_nothing_from_another_members_floor() {
    needs(Rule::FloorsPassSurge, || {
        let shares = Shares {
            floors: [0, 1],
            caps: [Some(3), None, None],
            is_metered: false,
        };
        let mut world = running(
            3,
            Spec {
                surge: 1,
                shares: Some(shares),
                ..Spec::of_cpu(4)
            },
        );
        world.gets(A, NEW, 1, SOON) && world.bare_pod_gets(B, "b") && !world.gets(C, NEW, 1, SOON)
    });
}

#[test]
fn a_floor_that_was_short_anyway_does_not_use_up_the_surge() {
    let shares = Shares {
        floors: [0, 1],
        caps: [None; 3],
        is_metered: false,
    };
    let mut world = running(
        3,
        Spec {
            surge: 2,
            shares: Some(shares),
            ..Spec::of_cpu(3)
        },
    );
    assert!(!world.bare_pod_gets(A, "b"));
}

#[test]
fn an_edit_of_the_quota_does_not_count_a_stopping_pod_and_its_replacement_as_two() {
    let mut world = full(1, 1);
    world.scale(0, 2);
    let old = world.state.objects[&key("web-0")].clone();
    world.evict(&old, 5_000);
    world.run(100);
    assert!(world.gets(A, OLD, 1, SOON));
    world.store(Change::Quota(
        0,
        Spec {
            surge: 2,
            ..Spec::of_cpu(1)
        },
    ));
    world.run(6_000);
    assert!(!world.gets(A, OLD, 1, SOON));
}

#[test]
fn a_pod_that_a_scale_up_leaves_in_the_surge_is_replaced_only_once_it_has_fitted() {
    for (hard, is_replaced) in [(1, false), (2, true)] {
        let mut world = full(1, 1);
        assert!(world.gets(A, NEW, 1, SOON));
        world.scale(0, 2);
        world.store(Change::Quota(
            0,
            Spec {
                surge: 1,
                ..Spec::of_cpu(hard)
            },
        ));
        world.run(8_000);
        world.store(Change::Quota(
            0,
            Spec {
                surge: 1,
                ..Spec::of_cpu(1)
            },
        ));
        world.lose("web-0");
        assert_eq!(world.gets(A, NEW, 1, SOON), is_replaced, "under {hard}");
    }
}

#[test]
fn a_stored_pod_that_is_given_to_a_workload_in_an_overdrawn_quota_wins_it_no_surge() {
    let mut world = full(1, 5);
    assert!(world.gets(A, NEW, 1, SOON));
    world.store(Change::Scale("api", 1));
    let pod = world.state.objects[&key("web-0")].clone();
    world.store(Change::Put(Object {
        workload: Some(("api", 0)),
        ..pod
    }));
    world.run(8_000);
    assert!(!world.gets(A, ("api", 1), 1, SOON));
}

#[test]
fn a_larger_pod_whose_result_fits_is_not_kept_out_by_another_rollout() {
    let mut world = running(
        2,
        Spec {
            surge: 4,
            ..Spec::of_cpu(4)
        },
    );
    world.add_workload("api", Strategy::Recreate, 1, 1);
    world.run(100);
    assert!(world.gets(A, NEW, 1, SOON) && world.gets(A, NEW, 1, SOON));
    assert!(!world.gets(B, ("api", 1), 3, SOON));
    assert!(world.gets(B, ("api", 1), 2, SOON));
}

#[test]
fn pods_that_outlast_a_scale_down_make_no_room_for_a_neighbours_larger_pod() {
    let mut world = running(
        4,
        Spec {
            surge: 5,
            ..Spec::of_cpu(5)
        },
    );
    world.add_workload("api", Strategy::Recreate, 1, 1);
    world.run(100);
    world.scale(0, 1);
    world.scale(0, 4);
    world.run(100);
    assert!(!world.gets(B, ("api", 1), 3, SOON));
    assert!(world.gets(B, ("api", 1), 1, SOON));
}
