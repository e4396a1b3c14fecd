//! Scripted histories of consistent lists: which are saved, which cannot be, and a relist in pieces.

use std::collections::BTreeMap;

use kquota_controller::WatchedLabels;
use kquota_evaluators::{Enforcement, GroupResource, Quantity, Version};
use kquota_ledger::Outcome;

use super::model::{Change, Spec};
use super::object::Object;
use super::script::{A, B, SOON, key, world};
use super::world::World;

fn was_refused(world: &World, id: usize) -> bool {
    matches!(world.attempts[id].outcome, Some((Outcome::Refused(..), _)))
}

#[test]
fn a_replicas_own_first_list_serves_its_quotas_through_edits_of_hard() {
    let mut world = world(0, 4, &["a", "b"]);
    for (cpu, fits) in [(4, true), (5, false), (9, true), (6, false)] {
        world.store(Change::Quota(0, Spec::of_cpu(cpu)));
        world.run(10);
        let id = world.pod(A, &format!("p{cpu}"), 3, SOON);
        assert_eq!(
            (world.was_admitted(id), was_refused(&world, id)),
            (fits, !fits)
        );
    }
    assert_eq!(world.listed_namespaces, 0);

    world.store(Change::Quota(0, Spec::of_cpu(30)));
    world.store(Change::Membership(0, "c", true));
    world.run(10);
    let id = world.pod(A, "after-a-join", 1, SOON);
    assert!(world.was_admitted(id));
    assert_eq!(world.listed_namespaces, 1);
}

#[test]
fn a_list_made_ahead_keeps_out_a_cache_that_lacks_what_it_showed() {
    let mut world = world(0, 4, &["a"]);
    world.stall_pods(B, 2_000);
    world.pod(A, "b/outside", 4, SOON);
    world.store(Change::Membership(0, "b", true));
    world.run(10);
    world.list_ahead(B, 0, GroupResource::PODS);
    world.run(20);

    let id = world.pod(B, "p", 1, SOON);
    world.run(3_000);
    assert!(was_refused(&world, id));
    assert_eq!(world.listed_namespaces, 0);
}

#[test]
fn a_list_that_began_before_a_namespace_joined_does_not_cover_it() {
    let mut world = world(0, 4, &["a"]);
    world.list_pause = 200..=200;
    world.pod(A, "c/keeps-the-list-busy", 1, SOON);
    world.relist(B, GroupResource::PODS);
    world.stall_pods(B, 3_000);
    world.pod(A, "b/outside", 4, SOON);
    world.store(Change::Membership(0, "b", true));
    world.run(1_000);

    let id = world.pod(B, "p", 1, SOON);
    world.run(3_000);
    assert!(was_refused(&world, id));
}

/// Stores a pod without asking any replica.
pub(crate) fn store_unasked(world: &mut World, path: &str, cpu: usize) {
    world.store(Change::Put(Object {
        key: key(path),
        uid: path.into(),
        version: Version(world.version().0 + 1),
        cpu,
        batch: false,
        workload: None,
        is_terminating: false,
    }));
}

#[test]
fn a_list_that_began_before_the_rule_was_registered_does_not_count() {
    for has_seen_the_rule in [true, false] {
        let mut world = world(0, 4, &["a"]);
        world.replicas[B].cache.intercept(BTreeMap::new());
        world.relist(B, GroupResource::PODS);
        world.run(100);
        world.stall_pods(B, 2_000);
        store_unasked(&mut world, "a/before-the-rule", 4);
        if has_seen_the_rule {
            let rules = BTreeMap::from([(GroupResource::PODS, WatchedLabels::AnyLabel.into())]);
            world.replicas[B].cache.intercept(rules);
        }

        let id = world.pod(B, "p", 1, SOON);
        world.run(3_000);
        assert!(was_refused(&world, id), "{has_seen_the_rule}");
    }
}

#[test]
fn an_account_that_listed_before_the_rule_was_registered_lists_again() {
    let mut world = world(0, 4, &["a", "b"]);
    world.replicas[B].cache.intercept(BTreeMap::new());
    world.pod(B, "a/brought-by-another-rule", 1, SOON);
    world.stall_pods(B, 2_000);
    store_unasked(&mut world, "b/before-the-rule", 3);
    let rules = BTreeMap::from([(GroupResource::PODS, WatchedLabels::AnyLabel.into())]);
    world.replicas[B].cache.intercept(rules);

    let id = world.pod(B, "p", 1, SOON);
    world.run(3_000);
    assert!(was_refused(&world, id));
}

#[test]
fn a_relist_takes_out_what_has_gone_or_shrunk_before_it_adds_what_replaced_that() {
    let mut world = world(0, 4, &["a", "b"]);
    for path in ["a/gone", "a/shrinks"] {
        store_unasked(&mut world, path, 2);
    }
    world.run(100);
    world.stall_pods(B, 600_000);
    world.delete(&key("a/gone"));
    for path in ["a/shrinks", "a/first", "b/second", "b/third"] {
        store_unasked(&mut world, path, 1);
    }

    world.list_pause = 200..=200;
    world.relist(B, GroupResource::PODS);
    let mut totals = Vec::new();
    for _ in 0..30 {
        world.run(100);
        let cache = world.replicas[B].cache.read();
        let used = cache.quota(&"q".into()).unwrap().used();
        totals.push(used.amount(&"cpu".into()));
    }
    totals.dedup();
    assert_eq!(totals, [4_u64, 2, 1, 2, 3, 4].map(Quantity::from));
}

#[test]
fn an_edit_of_hard_that_is_seen_after_a_gap_may_hide_a_time_without_reservations() {
    let mut world = world(0, 4, &["a"]);
    world.pod(B, "p", 1, SOON);
    world.run(3_000);
    world.stall(B, &GroupResource::CLUSTER_QUOTAS, 600_000);
    world.stall_pods(B, 2_000);
    let warning = Spec {
        enforcement: Enforcement::Warn,
        ..Spec::of_cpu(4)
    };
    world.store(Change::Quota(0, warning));
    world.run(10);
    world.pod(A, "unreserved", 4, SOON);
    world.store(Change::Quota(0, Spec::of_cpu(5)));

    world.relist(B, GroupResource::CLUSTER_QUOTAS);
    world.run(20);
    let id = world.pod(B, "next", 1, SOON);
    world.run(3_000);
    assert!(was_refused(&world, id));
}

#[test]
fn a_cache_that_is_part_way_through_a_list_neither_overruns_nor_refuses_what_fits() {
    for moment in (0..1_500).step_by(50) {
        for (cpu, fits) in [(1, true), (2, false)] {
            let mut world = world(0, 4, &["a", "b"]);
            world.pod(A, "a/old", 3, SOON);
            world.stall_pods(B, 600_000);
            world.delete(&key("a/old"));
            for path in ["a/new", "b/new", "b/newer"] {
                world.pod(A, path, 1, SOON);
            }
            world.run(5_000);

            world.list_pause = 200..=200;
            world.relist(B, GroupResource::PODS);
            world.run(moment);
            let id = world.pod(B, "p", cpu, SOON);
            world.run(3_000);
            let answer = (world.was_admitted(id), was_refused(&world, id));
            assert_eq!(answer, (fits, !fits), "{cpu} after {moment} ms");
        }
    }
}
