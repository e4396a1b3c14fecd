//! A history for each rule of kept room and the surge. Each says whether its promise was kept, and
//! is run with its rule and without.

use kquota_evaluators::{Rule, without};

use super::controllers::Strategy;
use super::model::{Change, ModelQuota, NAMESPACES, Spec, Time};
use super::object::Object;
use super::script::{A, B, C, LATE, NEVER, SOON, key};
use super::shares::Shares;
use super::world::World;

/// Returns whether its promise was kept.
type History = fn() -> bool;

const OLD: (&str, usize) = ("web", 0);
const NEW: (&str, usize) = ("web", 1);

/// A quota in which `web` runs so many pods of one CPU. The history acts as its controller.
fn running(pods: usize, spec: Spec) -> World {
    let mut world = World::new(1, 3, vec![ModelQuota::new("q".into(), spec, NAMESPACES)]);
    world.add_workload("web", Strategy::Recreate, pods, 1);
    world.start_reporting();
    world.run(100);
    world
}

fn full(pods: usize, surge: u64) -> World {
    running(
        pods,
        Spec {
            surge,
            ..Spec::of_cpu(pods as u64)
        },
    )
}

impl World {
    fn lose(&mut self, pod: &str) {
        self.delete(&key(pod));
        self.run(100);
    }

    /// Whether a controller's pod is admitted.
    fn gets(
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
    fn bare_pod_gets(&mut self, replica: usize, namespace: &str) -> bool {
        let id = self.create(
            replica,
            key(&format!("{namespace}/{}", self.attempts.len())),
            (1, false),
            SOON,
        );
        self.run_until_answered(id)
    }

    fn run_until_answered(&mut self, id: usize) -> bool {
        while self.attempts[id].outcome.is_none() && self.violation.is_none() {
            self.run(20);
        }
        self.run(20);
        self.was_admitted(id)
    }
}

fn a_lost_pods_room_goes_to_its_replacement_and_not_to_a_rival() -> bool {
    let mut world = full(3, 0);
    world.lose("web-0");
    !world.bare_pod_gets(A, "c") && world.gets(B, OLD, 1, SOON)
}

fn a_replacement_does_not_wait_for_another_workloads_that_is_never_stored() -> bool {
    let mut world = running(1, Spec::of_cpu(2));
    world.add_workload("api", Strategy::Recreate, 1, 1);
    world.lose("web-0");
    world.lose("api-0");
    world.gets(A, OLD, 1, NEVER) && world.gets(B, ("api", 0), 1, SOON)
}

fn a_replacement_is_not_held_back_for_the_failures_of_its_namespace() -> bool {
    let mut world = running(1, Spec::of_cpu(2));
    let is_admitted = world.gets(A, ("broken", 0), 1, NEVER);
    world.run(3_000);
    world.lose("web-0");
    is_admitted && world.gets(A, OLD, 1, SOON)
}

fn a_scale_down_frees_its_room_as_soon_as_its_pods_have_gone() -> bool {
    let mut world = full(3, 0);
    world.scale(0, 2);
    world.lose("web-0");
    world.bare_pod_gets(A, "c") && !world.bare_pod_gets(B, "c")
}

fn kept_room_lapses_after_ten_minutes() -> bool {
    let mut world = full(3, 0);
    world.lose("web-0");
    world.run(590_000);
    let is_kept = !world.bare_pod_gets(A, "c");
    world.run(12_000);
    is_kept && world.bare_pod_gets(A, "c")
}

fn a_replica_that_starts_after_the_leader_was_lost_with_the_pod_keeps_its_room() -> bool {
    let mut world = full(1, 0);
    world.replicas[A].alive = false;
    world.lose("web-0");
    world.start_replica();
    world.run(1_500);
    !world.bare_pod_gets(3, "c") && world.gets(3, OLD, 1, SOON)
}

fn a_pod_that_is_taken_out_of_its_workload_is_not_replaced_from_the_surge() -> bool {
    let mut world = full(3, 3);
    let pod = world.state.objects[&key("web-0")].clone();
    world.store(Change::Put(Object {
        workload: None,
        ..pod
    }));
    world.run(100);
    !world.gets(A, OLD, 1, SOON)
}

fn a_bare_pod_with_an_owner_reference_gets_neither_kept_room_nor_the_surge() -> bool {
    let mut world = full(3, 3);
    let to_surge = world.send_forged_pod(A, NEW, 1, SOON);
    let has_surge = world.run_until_answered(to_surge);
    world.lose("web-0");
    let to_kept = world.send_forged_pod(A, OLD, 1, SOON);
    !has_surge && !world.run_until_answered(to_kept) && world.gets(A, OLD, 1, SOON)
}

fn a_scale_up_that_comes_with_a_rollout_gets_no_surge() -> bool {
    let mut world = full(3, 3);
    world.scale(0, 6);
    world.run(100);
    !world.gets(A, NEW, 1, SOON)
}

fn larger_pods_get_the_surge_only_while_their_result_fits() -> bool {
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
}

fn restarts_that_leave_pods_running_take_no_more_than_the_baseline_of_the_surge() -> bool {
    let mut world = full(1, 5);
    let has_first = world.gets(A, NEW, 1, SOON);
    let old = world.state.objects[&key("web-0")].clone();
    world.evict(&old, 1_000_000);
    has_first && !world.gets(B, ("web", 2), 1, SOON)
}

fn pods_that_are_sent_at_once_do_not_all_pass_for_the_missing_one() -> bool {
    let mut world = full(3, 3);
    world.scale(0, 6);
    world.lose("web-0");
    let sent = [A, B, C].map(|replica| world.send_pod(replica, OLD, 1, LATE));
    world.run(5_000);
    sent.iter().filter(|id| world.was_admitted(**id)).count() == 1
}

fn room_that_is_prefetched_during_a_rollout_does_not_let_growth_past_hard() -> bool {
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
    let sent = [0, 1, 2].map(|name| world.create(A, key(&format!("c/{name}")), (1, false), LATE));
    world.run(9_500);
    has_all && sent.iter().filter(|id| world.was_admitted(**id)).count() == 1
}

fn a_rollout_takes_nothing_from_another_members_floor() -> bool {
    let shares = Shares {
        floors: [0, 1],
        caps: [Some(3), None, None],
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
}

#[test]
fn promise_13_each_history_keeps_its_promise_and_breaks_it_without_its_rule() {
    let histories: [(Rule, History); _] = [
        (
            Rule::KeepRoom,
            a_lost_pods_room_goes_to_its_replacement_and_not_to_a_rival,
        ),
        (
            Rule::KeptRoomIsSeparate,
            a_replacement_does_not_wait_for_another_workloads_that_is_never_stored,
        ),
        (
            Rule::KeptRoomPassesThrottle,
            a_replacement_is_not_held_back_for_the_failures_of_its_namespace,
        ),
        (
            Rule::LimitBaselineToDesired,
            a_scale_down_frees_its_room_as_soon_as_its_pods_have_gone,
        ),
        (Rule::KeptRoomLapses, kept_room_lapses_after_ten_minutes),
        (
            Rule::AdoptBaselines,
            a_replica_that_starts_after_the_leader_was_lost_with_the_pod_keeps_its_room,
        ),
        (
            Rule::OrphansTakeTheirRoom,
            a_pod_that_is_taken_out_of_its_workload_is_not_replaced_from_the_surge,
        ),
        (
            Rule::OnlyControllersReplace,
            a_bare_pod_with_an_owner_reference_gets_neither_kept_room_nor_the_surge,
        ),
        (
            Rule::GrowthFitsWithoutSurge,
            a_scale_up_that_comes_with_a_rollout_gets_no_surge,
        ),
        (
            Rule::GrowthFitsWithoutSurge,
            larger_pods_get_the_surge_only_while_their_result_fits,
        ),
        (
            Rule::LimitSurgeToBaseline,
            restarts_that_leave_pods_running_take_no_more_than_the_baseline_of_the_surge,
        ),
        (
            Rule::CountPodsInFlight,
            pods_that_are_sent_at_once_do_not_all_pass_for_the_missing_one,
        ),
        (
            Rule::PrefetchWithoutSurge,
            room_that_is_prefetched_during_a_rollout_does_not_let_growth_past_hard,
        ),
        (
            Rule::FloorsPassSurge,
            a_rollout_takes_nothing_from_another_members_floor,
        ),
    ];
    for (row, (rule, history)) in histories.into_iter().enumerate() {
        assert!(history(), "row {row} breaks its promise with {rule:?}");
        assert!(!without(rule, history), "row {row} does not need {rule:?}");
    }
}

#[test]
fn a_floor_that_was_short_anyway_does_not_use_up_the_surge() {
    let shares = Shares {
        floors: [0, 1],
        caps: [None; 3],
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

#[test]
fn a_replica_that_has_just_started_keeps_a_short_workloads_room_across_an_edit() {
    let mut world = full(2, 0);
    world.scale(0, 3);
    world.run(1_000);
    for replica in [A, B, C] {
        world.replicas[replica].alive = false;
    }
    world.start_replica();
    world.run(3_000);
    world.lose("web-0");
    let shares = Some(Shares::default());
    world.store(Change::Quota(
        0,
        Spec {
            shares,
            ..Spec::of_cpu(2)
        },
    ));
    world.run(100);
    assert!(!world.bare_pod_gets(3, "c"));
}

#[test]
fn a_scale_down_that_is_undone_at_once_frees_its_room_whatever_a_replica_sees_first() {
    let mut world = full(2, 2);
    world.stall_pods(B, 2_000);
    world.scale(0, 1);
    world.lose("web-0");
    world.scale(0, 2);
    assert!(world.bare_pod_gets(A, "c"));
    world.run(3_000);
    assert!(!world.gets(B, OLD, 1, SOON));
}

#[test]
fn a_pod_in_the_surge_that_is_seen_only_after_a_scale_up_still_leaves_a_floor_its_room() {
    let shares = Some(Shares {
        floors: [0, 1],
        caps: [None; 3],
    });
    let mut world = running(
        1,
        Spec {
            surge: 1,
            shares,
            ..Spec::of_cpu(2)
        },
    );
    world.stall_pods(B, 2_000);
    assert!(world.gets(A, NEW, 1, SOON));
    world.scale(0, 2);
    world.run(3_000);
    assert!(world.bare_pod_gets(B, "b"));
}

#[test]
fn a_replica_that_starts_after_an_edit_that_no_leader_has_seen_keeps_the_room() {
    let mut world = full(1, 0);
    world.lose("web-0");
    world.run(60_000);
    world.replicas[A].alive = false;
    world.store(Change::Quota(
        0,
        Spec {
            surge: 1,
            ..Spec::of_cpu(1)
        },
    ));
    world.start_replica();
    world.run(3_000);
    assert!(!world.bare_pod_gets(3, "c"));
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
    world.store(Change::Team("a", super::shares::Team::Blue));
    world.run(50);
    assert!(!world.bare_pod_gets(A, "c"));
    assert!(world.gets(B, OLD, 1, SOON));
}
