//! Scripted histories for the faults that lie between the watches, the cache and the decision.

use kquota_evaluators::{Enforcement, GroupResource};
use kquota_ledger::{Outcome, RetryReason};

use super::model::{Change, ModelQuota, NEW_NAMESPACE, Spec};
use super::script::{A, B, LATE, SOON, key, world};
use super::world::World;

fn warning(cpu: u64) -> Spec {
    Spec {
        enforcement: Enforcement::Warn,
        ..Spec::of_cpu(cpu)
    }
}

fn refuser(world: &World, id: usize) -> Option<String> {
    match &world.attempts[id].outcome {
        Some((Outcome::Refused(quota, _), _)) => Some(quota.to_string()),
        _ => None,
    }
}

#[test]
fn what_a_quota_let_through_while_it_only_warned_counts_once_it_denies_again() {
    let mut world = world(0, 4, &["a"]);
    world.pod(B, "p", 1, SOON);
    world.stall_pods(B, 2_000);
    world.store(Change::Quota(0, warning(4)));
    world.run(10);
    let over = world.pod(A, "over", 8, SOON);
    assert!(world.was_admitted(over));

    world.store(Change::Quota(0, Spec::of_cpu(4)));
    world.run(10);
    let late = world.pod(B, "late", 1, SOON);
    world.run(3_000);
    assert_eq!(refuser(&world, late).as_deref(), Some("q"));
}

#[test]
fn a_replica_admits_nothing_while_a_kind_is_not_synced_and_then_counts_what_it_missed() {
    for kind in [
        GroupResource::PODS,
        GroupResource::NAMESPACES,
        GroupResource::CLUSTER_QUOTAS,
    ] {
        let mut world = world(0, 4, &["a"]);
        world.fail_watch(B, kind.clone(), 5_000);
        let blind = world.pod(B, "blind", 1, SOON);
        world.pod(A, "p", 4, SOON);
        world.run(6_000);
        assert!(
            matches!(
                world.attempts[blind].outcome,
                Some((Outcome::Delayed(_, RetryReason::Behind), _))
            ),
            "{kind}"
        );

        let synced = world.pod(B, "synced", 1, SOON);
        assert_eq!(refuser(&world, synced).as_deref(), Some("q"), "{kind}");
    }
}

#[test]
fn a_relist_settles_and_frees_what_came_and_went_in_its_gap() {
    let mut world = world(0, 4, &["a"]);
    world.pod(B, "gone", 3, SOON);
    world.stall_pods(B, 600_000);
    world.pod(B, "unseen", 1, SOON);
    world.delete(&key("gone"));
    world.run(3_000);
    assert_eq!(world.reserved_cpu(), "1");

    world.relist(B, GroupResource::PODS);
    world.run(2_000);
    assert_eq!(world.reserved_cpu(), "0");
    let next = world.pod(B, "next", 3, SOON);
    assert!(world.was_admitted(next));
}

#[test]
fn a_namespace_that_left_and_joined_again_in_a_gap_is_listed_anew() {
    let mut world = world(0, 8, &["a", "b"]);
    world.pod(B, "p", 1, SOON);
    world.run(3_000);
    world.stall(B, &GroupResource::NAMESPACES, 600_000);
    world.stall_pods(B, 2_000);
    world.store(Change::Membership(0, "b", false));
    world.run(10);
    world.pod(A, "b/outside", 7, SOON);
    world.store(Change::Membership(0, "b", true));

    world.relist(B, GroupResource::NAMESPACES);
    world.run(10);
    let next = world.pod(B, "next", 1, SOON);
    world.run(3_000);
    assert_eq!(refuser(&world, next).as_deref(), Some("q"));
}

#[test]
fn each_namespace_is_bound_by_its_own_quotas_and_a_new_one_from_its_first_request() {
    let wide = ModelQuota::new("wide".into(), Spec::of_cpu(6), ["a", "b"]);
    let narrow = ModelQuota::new("narrow".into(), Spec::of_cpu(2), ["b"]);
    let mut world = World::new(0, 3, vec![wide, narrow]);
    world.stall(A, &GroupResource::NAMESPACES, 1_500);
    world.store(Change::Membership(1, NEW_NAMESPACE, true));
    let cases = [
        ("d/p", 3, Some("narrow")),
        ("b/p", 3, Some("narrow")),
        ("a/p", 5, None),
        ("b/q", 2, Some("wide")),
        ("c/p", 9, None),
    ];
    for (path, cpu, want) in cases {
        let id = world.pod(A, path, cpu, SOON);
        world.run(3_000);
        assert_eq!(
            (refuser(&world, id).as_deref(), world.was_admitted(id)),
            (want, want.is_none()),
            "{path}"
        );
    }
}

#[test]
fn a_quota_that_begins_to_deny_binds_a_request_that_is_waiting_for_another() {
    let busy = ModelQuota::new("busy".into(), Spec::of_cpu(4), ["a", "b"]);
    let lenient = ModelQuota::new("lenient".into(), warning(2), ["a"]);
    let mut world = World::new(0, 3, vec![busy, lenient]);
    world.replicas[A].reply_delay = 500;
    let waiting = world.pod(A, "p", 3, LATE);
    world.store(Change::Quota(1, Spec::of_cpu(2)));
    world.run(15_000);
    assert_eq!(refuser(&world, waiting).as_deref(), Some("lenient"));
}
