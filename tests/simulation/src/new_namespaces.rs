//! Namespaces that are created in a quota, or leave it. Neither costs other namespaces their room.

use std::collections::BTreeMap;

use kquota_controller::WatchedLabels;
use kquota_evaluators::{Enforcement, GroupResource, Rule, Version};
use kquota_ledger::Charge;

use super::histories::needs;
use super::lists::store_unasked;
use super::model::{Change, NEW_NAMESPACE, NEW_NAMESPACES, Spec, Time};
use super::script::{A, B, C, SOON, key, world};
use super::storm::{Also, assert_never_over, assert_notices, storm_of};
use super::world::World;

const NAMESPACES: GroupResource = GroupResource::NAMESPACES;

impl World {
    /// Creates a namespace while a replica has room prefetched, and sends that replica a pod of it.
    pub(crate) fn create_namespace_in_a_rush(&mut self) {
        let is_new = |name: &&str| !self.state.namespaces.contains_key(name);
        let Some(namespace) = NEW_NAMESPACES.into_iter().find(is_new) else {
            return;
        };
        let replica = self.random_replica();
        let quota = self.rng.usize(..self.state.quotas.len());
        self.rush(replica, 2);
        self.store(Change::Membership(quota, namespace, true));
        let pause = self.rng.u64(0..12);
        self.run(pause);
        let delay = self.commit_delay();
        self.create(replica, key(&format!("{namespace}/p")), (1, true), delay);
    }

    /// Room is spent in a namespace only once the ledger has every replica wait for its creation.
    pub(crate) fn check_namespace_is_seen(&mut self, id: usize) {
        let attempt = &self.attempts[id];
        let namespace = attempt.object.key.namespace.as_str();
        if !self.checks_invariant
            || !NEW_NAMESPACES.contains(&namespace)
            || self.is_stale(attempt.replica)
        {
            return;
        }
        let creates = |(change, _): &(Change, _)| matches!(change, Change::Membership(_, name, _) if *name == namespace);
        let created = Version(self.log.iter().position(creates).unwrap() as u64 + 1);
        let is_seen = |charge: &Charge| {
            let stored = &self.state.quotas[self.state.index(&charge.quota)].ledger;
            stored.as_ref().unwrap().ledger.seen.get(&NAMESPACES) >= Some(&created)
        };
        if !attempt.charges.iter().all(is_seen) {
            self.fail(format!("request {id} is in a namespace past `seen`"));
        }
    }

    /// Leaves replica A dead, after it has prefetched room and then stored a pod in a new namespace.
    /// B sees no pod from then on, for `lag`.
    fn die_after_a_pod_in_a_new_namespace(&mut self, lag: Time) {
        for name in ["first", "second"] {
            self.pod(A, name, 2, SOON);
            self.delete(&key(name));
        }
        self.run(10);
        self.stall_pods(B, lag);
        self.store(Change::Membership(0, NEW_NAMESPACE, true));
        self.run(10);
        let id = self.pod(A, "d/p", 2, SOON);
        assert!(self.was_admitted(id));
        self.replicas[A].alive = false;
    }
}

#[test]
fn a_write_in_flight_keeps_its_room_while_namespaces_come_and_go() {
    let mut world = world(0, 100, &["a", "b"]);
    world.pod(A, "reads-the-ledger", 1, SOON);
    world.run(10_000);
    let writes = world.writes;

    world.replicas[A].reply_delay = 200;
    let id = world.create(A, key("p"), (1, false), SOON);
    for namespace in NEW_NAMESPACES {
        world.run(20);
        world.store(Change::Membership(0, namespace, true));
    }
    world.store(Change::Membership(0, "b", false));
    world.run(60);
    assert!(world.was_admitted(id));
    assert_eq!((world.writes - writes, world.listed_namespaces), (1, 0));
}

#[test]
fn a_namespace_that_appears_after_a_quota_may_have_objects_from_before_it() {
    needs(Rule::EmptyOnlyIfCreatedUnderQuota, 4, |world| {
        let warning = Spec {
            enforcement: Enforcement::Warn,
            ..Spec::of_cpu(4)
        };
        world.store(Change::Quota(0, warning));
        world.stall(B, &NAMESPACES, 1_000);
        world.stall_pods(B, 5_000);
        world.store(Change::Membership(0, NEW_NAMESPACE, true));
        world.run(100);
        world.pod(A, "d/unreserved", 4, SOON);
        world.store(Change::Quota(0, Spec::of_cpu(4)));
        world.run(2_000);
        world.pod(B, "p", 1, SOON);
    });
}

#[test]
fn and_from_before_its_rule_was_registered() {
    for lag in [0, 1_000] {
        needs_a_list_after_the_rule(lag);
    }
}

fn needs_a_list_after_the_rule(lag: Time) {
    let mut world = world(0, 4, &["a"]);
    world.replicas[B].cache.intercept(BTreeMap::new());
    world.stall(B, &NAMESPACES, lag);
    world.stall_pods(B, 5_000);
    world.store(Change::Membership(0, NEW_NAMESPACE, true));
    world.run(100);
    store_unasked(&mut world, "d/before-the-rule", 4);
    let rules = BTreeMap::from([(GroupResource::PODS, WatchedLabels::AnyLabel.into())]);
    world.replicas[B].cache.intercept(rules);
    world.date_bindings(B);
    world.run(2_000);

    let id = world.pod(B, "p", 1, SOON);
    world.run(10_000);
    assert!(!world.was_admitted(id), "{lag}");
}

#[test]
fn a_dead_hold_is_not_removed_by_a_replica_that_lacks_a_namespace_that_it_was_spent_in() {
    needs(Rule::SpendInItsEpoch, 20, |world| {
        world.stall(B, &NAMESPACES, 70_000);
        world.replicas[C].alive = false;
        world.die_after_a_pod_in_a_new_namespace(0);
        world.run(60_000);
        world.pod(B, "p", 20, SOON);
    });
}

#[test]
fn nor_by_a_list_from_before_it_learned_of_that_namespace() {
    needs(Rule::ListKnownNamespaces, 20, |world| {
        world.stall(B, &NAMESPACES, 58_000);
        world.replicas[C].alive = false;
        world.die_after_a_pod_in_a_new_namespace(70_000);
        world.run(60_000);
        world.pod(B, "p", 20, SOON);
    });
}

#[test]
fn a_dead_hold_is_removed_while_namespaces_keep_being_created() {
    let mut world = world(0, 20, &["a"]);
    world.replicas[C].alive = false;
    world.pod(A, "p", 2, SOON);
    world.replicas[A].alive = false;
    world.replicas[B].reply_delay = 400;
    world.run(49_900);
    for namespace in NEW_NAMESPACES {
        world.store(Change::Membership(0, namespace, true));
        world.run(250);
    }
    assert_eq!(world.reserved_cpu(), "0");
}

#[test]
fn promise_6_never_over_while_namespaces_are_created() {
    assert_never_over(Also::NewNamespaces);

    let storm = |seed| storm_of(Also::NewNamespaces, seed);
    assert_notices(Rule::SpendInItsEpoch, 0..2_000, storm);
}
