//! Histories in which replicas start, lag or list again, and must come to the same baselines.

use kquota_evaluators::{GroupResource, Owner, Rule, without};
use kquota_ledger::Outcome;

use super::full_quota::{NEW, OLD, full, needs, running};
use super::model::{Change, DEPLOYMENTS, Spec};
use super::script::{A, B, C, SOON, key};
use super::shares::Shares;
use super::world::World;

/// A pod of 2 CPUs has replaced both of 1 CPU. That raised the baseline to 3, but replica B has seen it
/// all in one list, and has 2.
fn after_a_list_that_hides_a_larger_pods_growth() -> World {
    let mut world = running(
        2,
        Spec {
            surge: 2,
            ..Spec::of_cpu(3)
        },
    );
    world.interrupt(B, &GroupResource::PODS);
    assert!(world.gets(A, NEW, 2, SOON));
    world.lose("web-0");
    world.lose("web-1");
    world.relist(B, GroupResource::PODS);
    world.run(100);
    assert_eq!(world.baselines(), ["cpu=3", "cpu=2", "cpu=3"]);
    world
}

/// `web` runs one pod, and the member of namespace `b` has a floor of one CPU that it does not use.
fn beside_an_idle_floor(hard: u64, surge: u64) -> World {
    let shares = Some(Shares {
        floors: [0, 1],
        caps: [None; 3],
        is_metered: false,
    });
    running(
        1,
        Spec {
            surge,
            shares,
            ..Spec::of_cpu(hard)
        },
    )
}

impl World {
    /// The baseline of `web` on replicas A, B and C.
    fn baselines(&self) -> [String; 3] {
        [A, B, C].map(|replica| {
            let cache = self.replicas[replica].cache.read();
            let quota = cache.quota(&self.state.quotas[0].uid).unwrap();
            let baseline = quota
                .baseline("a", &Owner::new("Deployment", "web"))
                .unwrap();
            format!("cpu={}", baseline.amount().amount(&"cpu".into()))
        })
    }
}

#[test]
fn promise_13_a_replica_that_starts_after_the_leader_was_lost_with_the_pod_keeps_its_room() {
    needs(Rule::AdoptBaselines, || {
        let mut world = full(1, 0);
        world.replicas[A].alive = false;
        world.lose("web-0");
        world.start_replica();
        world.run(1_500);
        !world.bare_pod_gets(3, "c") && world.gets(3, OLD, 1, SOON)
    });
}

#[test]
fn promise_13_a_replica_that_starts_while_there_is_no_leader_does_not_adopt_an_outdated_baseline() {
    needs(Rule::AnyReplicaPublishes, || {
        let mut world = full(2, 2);
        world.lose("web-0");
        world.run(2_000);
        world.replicas[A].alive = false;
        world.scale(0, 1);
        world.run(100);
        let is_given_out = world.bare_pod_gets(B, "c");
        world.scale(0, 2);
        world.start_replica();
        world.run(3_000);
        is_given_out && !world.gets(3, OLD, 1, SOON)
    });
}

#[test]
fn promise_13_a_replica_that_starts_does_not_take_a_pod_that_was_replaced_for_a_missing_one() {
    needs(Rule::PublishShortWorkloads, || {
        let mut world = full(1, 1);
        world.run(1_550);
        assert!(world.gets(A, NEW, 1, SOON));
        let old = world.state.objects[&key("web-0")].clone();
        world.evict(&old, 100);
        world.run(20);
        world.scale(0, 2);
        world.start_replica();
        world.run(120);
        world.store(Change::Quota(
            0,
            Spec {
                surge: 2,
                ..Spec::of_cpu(1)
            },
        ));
        world.run(3_000);
        !world.gets(3, NEW, 1, SOON)
    });
}

#[test]
fn promise_13_replicas_agree_after_one_has_listed_again() {
    needs(Rule::AgreeOnBaselines, || {
        let mut world = after_a_list_that_hides_a_larger_pods_growth();
        world.run(3_000);
        let [a, b, c] = world.baselines();
        a == b && b == c
    });
}

#[test]
fn promise_13_a_floor_is_not_refused_for_room_that_a_lagging_replica_still_keeps() {
    needs(Rule::FloorsAwaitKeptRoom, || {
        let mut world = beside_an_idle_floor(2, 0);
        world.stall(B, &DEPLOYMENTS, 2_000);
        world.scale(0, 0);
        world.lose("web-0");
        world.bare_pod_gets(A, "c") && world.bare_pod_gets(B, "b")
    });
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
    let mut world = beside_an_idle_floor(2, 1);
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
fn room_that_one_replica_has_given_out_is_not_taken_back_by_adopting_a_baseline() {
    let mut world = after_a_list_that_hides_a_larger_pods_growth();
    assert!(world.bare_pod_gets(B, "c"));
    // Only the leader reports, so B hears of the larger baseline before the others hear of its own.
    without(Rule::AnyReplicaPublishes, || world.run(1_000));
    world.run(3_000);
    assert_eq!(world.baselines(), ["cpu=2"; 3]);
}

#[test]
fn an_entry_that_is_unchanged_in_a_new_status_does_not_undo_a_scale_down() {
    let mut world = running(2, Spec::of_cpu(3));
    world.lose("web-0");
    world.run(2_000);
    let outdated = world.state.quotas[0].to_json()["status"].clone();
    world.scale(0, 1);
    world.scale(0, 2);
    world.run(100);
    world.store(Change::Status(0, outdated));
    world.run(100);
    assert_eq!(world.baselines(), ["cpu=1"; 3]);
}

#[test]
fn a_scale_down_in_a_long_rollout_is_not_undone_before_its_pods_are_seen_to_go() {
    let mut world = running(2, Spec::of_cpu(3));
    assert!(world.gets(A, NEW, 1, SOON));
    world.run(10_000);
    world.scale(0, 1);
    world.run(3_000);
    assert_eq!(world.baselines(), ["cpu=1"; 3]);
}

#[test]
fn a_floor_that_stays_short_is_refused_at_once() {
    let mut world = beside_an_idle_floor(1, 0);
    world.lose("web-0");
    world.run(6_000);
    let id = world.pod(B, "b/p", 1, SOON);
    assert!(matches!(
        world.attempts[id].outcome,
        Some((Outcome::Refused(..), _))
    ));
}

#[test]
fn a_replica_that_starts_does_not_take_turns_with_the_leader_at_writing_status() {
    let mut world = full(2, 0);
    world.scale(0, 3);
    world.lose("web-0");
    assert!(world.gets(A, OLD, 1, SOON));
    world.run(2_000);
    world.start_replica();
    let version = world.state.quotas[0].version();
    world.run(15_000);
    assert_eq!(world.state.quotas[0].version(), version);
}

#[test]
fn a_replica_that_sees_a_scale_down_late_takes_the_baseline_that_was_published_meanwhile() {
    let mut world = running(3, Spec::of_cpu(4));
    world.stall(B, &DEPLOYMENTS, 2_000);
    world.scale(0, 2);
    for pod in ["web-0", "web-1", "web-2"] {
        world.lose(pod);
    }
    assert!(world.gets(A, NEW, 2, SOON));
    without(Rule::AnyReplicaPublishes, || world.run(1_500));
    assert_eq!(world.baselines(), ["cpu=2", "cpu=3", "cpu=2"]);
    without(Rule::AnyReplicaPublishes, || world.run(300));
    assert_eq!(world.baselines(), ["cpu=2"; 3]);
}
