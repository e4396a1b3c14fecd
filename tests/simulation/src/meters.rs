//! Edits of a Meter, which bind as edits of its quotas do.

use kquota_evaluators::{GroupResource, ObjectKey, Rule, Version, without};

use super::model::{Change, ModelQuota, Spec};
use super::object::CONFIG_MAPS;
use super::script::{A, B, SOON, key};
use super::storm::{Also, assert_never_over, assert_notices, storm_of};
use super::terms::Terms;
use super::world::World;

fn with_meter(limit: u64, terms: Terms) -> World {
    let spec = Spec {
        metered: Some(limit),
        ..Spec::of_cpu(100)
    };
    let mut quota = ModelQuota::new("q".into(), spec, ["a"]);
    quota.meter = Some((terms, Version(0)));
    World::new(0, 2, vec![quota])
}

fn per_cpu(per_cpu: u64) -> Terms {
    Terms {
        per_cpu,
        ..Terms::default()
    }
}

fn map_key(name: &str) -> ObjectKey {
    ObjectKey {
        resource: CONFIG_MAPS,
        ..key(name)
    }
}

/// Asserts that a history holds, and that it ends in an overrun without the rule.
fn needs(rule: Rule, history: fn() -> World) {
    assert_eq!(history().violation.take(), None);
    let violation = without(rule, history).violation.take();
    assert!(
        violation.as_ref().is_some_and(|it| it.contains("overrun")),
        "{violation:?}"
    );
}

#[test]
fn an_edit_recounts_what_is_stored() {
    needs(Rule::MetersBindLikeEdits, || {
        let mut world = with_meter(8, per_cpu(1));
        world.pod(A, "first", 4, SOON);
        world.store(Change::Meter(0, per_cpu(2)));
        world.run(1_000);
        world.pod(A, "second", 1, SOON);
        world
    });
}

#[test]
fn a_replica_that_has_not_seen_an_edit_takes_no_room_once_another_has() {
    let mut world = with_meter(8, per_cpu(1));
    world.stall(B, &GroupResource::CLUSTER_QUOTAS, 20_000);
    world.store(Change::Meter(0, per_cpu(2)));
    world.run(100);
    let first = world.pod(A, "first", 4, SOON);
    world.run(2_000);

    // Under the terms that B knows, 4 of 8 are free.
    let second = world.pod(B, "second", 4, SOON);
    world.run(30_000);
    assert!(world.was_admitted(first) && !world.was_admitted(second));
}

#[test]
fn an_edit_that_lowers_the_charge_frees_room_at_once() {
    let mut world = with_meter(8, per_cpu(2));
    world.pod(A, "first", 4, SOON);
    world.run(2_000);
    world.store(Change::Meter(0, per_cpu(1)));
    world.run(100);
    let second = world.pod(B, "second", 4, SOON);
    assert!(world.was_admitted(second));
}

/// A ConfigMap of 6 is stored. Then the Meter comes to charge it, and A is slow to list it again.
fn with_an_unread_map() -> World {
    let terms = Terms {
        per_map: 1,
        ..per_cpu(1)
    };
    let mut world = with_meter(12, terms);
    world.create(A, map_key("map"), (6, false), SOON);
    world.run(2_000);
    world.stall(A, &CONFIG_MAPS, 2_000);
    let terms = Terms {
        map_field: 1,
        ..terms
    };
    world.store(Change::Meter(0, terms));
    world.run(100);
    world
}

#[test]
fn no_room_is_taken_until_every_object_has_been_read_with_the_new_terms() {
    needs(Rule::WaitForFields, || {
        let mut world = with_an_unread_map();
        world.pod(A, "pod", 6, SOON);
        world.run(5_000);
        world
    });
}

/// The storms do not reach this: it takes a request that the Meter does not charge, between the edit and
/// the list, to a replica that has been prefetching.
#[test]
fn room_that_was_prefetched_while_objects_were_unread_is_given_up() {
    needs(Rule::NewEpochOnceRead, || {
        let by_size = |map_field| Terms {
            map_field,
            ..Terms::default()
        };
        let create = |world: &mut World, name: &str, size| {
            world.create(A, map_key(name), (size, false), SOON);
            world.run(100);
        };
        let mut world = with_meter(63, by_size(1));
        for name in ["first", "second", "third", "fourth"] {
            create(&mut world, name, 5);
        }
        world.stall(A, &CONFIG_MAPS, 600);
        world.store(Change::Meter(0, by_size(3)));
        world.run(100);
        create(&mut world, "free", 0);
        world.run(500);
        // 60 of 63 are used now, and each of these costs 3.
        for name in ["fits", "too-much"] {
            world.create(A, map_key(name), (1, false), Some(1_000));
        }
        world.run(5_000);
        world
    });
}

#[test]
fn promise_6_never_over_while_a_meter_is_edited() {
    assert_never_over(Also::Meter);
}

#[test]
fn the_storms_notice_each_main_rule_of_meters_being_taken_out() {
    for rule in [Rule::MetersBindLikeEdits, Rule::WaitForFields] {
        assert_notices(rule, 0..2_000, |seed| storm_of(Also::Meter, seed));
    }
}
