//! Many requests that wait for one quota, and what they cost the others.

use std::cell::Cell;

use kquota_evaluators::{
    Baseline, Epoch, GroupResource, Member, ObjectKey, Owner, Quota, ResourceList, Uid, Version,
};
use kquota_ledger::{Cache, CachedQuota, Event, Outcome, RetryReason};
use kquota_webhook::simulation::ReplicaCache;

use super::admission::DEADLINE;
use super::model::{ModelQuota, Spec};
use super::script::{A, SOON, key};
use super::shares::Shares;
use super::world::World;

/// Counts how often the manager looks at the crowded quota.
struct Counting<'a>(ReplicaCache<'a>, Cell<usize>);

impl Cache for Counting<'_> {
    fn quota(&self, quota: &Uid) -> Option<CachedQuota<'_>> {
        let is_crowded = *quota == "crowded".into();
        self.1.set(self.1.get() + usize::from(is_crowded));
        self.0.quota(quota)
    }

    fn epoch_in(&self, quota: &Uid, namespace: &str) -> Option<Epoch> {
        self.0.epoch_in(quota, namespace)
    }

    fn member_of(&self, quota: &Uid, namespace: &str) -> &Member {
        self.0.member_of(quota, namespace)
    }

    fn baseline(&self, _: &Uid, _: &str, _: &Owner) -> Option<&Baseline> {
        None
    }

    fn quotas_of(&self, namespace: &str) -> &[Uid] {
        self.0.quotas_of(namespace)
    }

    fn progress(&self, kind: &GroupResource) -> Option<Version> {
        self.0.progress(kind)
    }

    fn stored(&self, object: &ObjectKey) -> Option<(&Uid, Version)> {
        self.0.stored(object)
    }

    fn in_tree_usage(&self, quota: &Quota) -> ResourceList {
        self.0.in_tree_usage(quota)
    }
}

/// So many requests in `a`, and the first of them.
fn crowd(requests: usize, reply_delay: u64) -> (World, usize) {
    let crowded = ModelQuota::new("crowded".into(), Spec::of_cpu(10_000), ["a"]);
    let quiet = ModelQuota::new("quiet".into(), Spec::of_cpu(10_000), ["b"]);
    let mut world = World::new(0, 1, vec![crowded, quiet]);
    world.checks_invariant = false;
    world.replicas[A].reply_delay = reply_delay;
    let first = world.attempts.len();
    for name in 0..requests {
        world.create(A, key(&name.to_string()), (1, false), None);
    }
    world.run(1);
    (world, first)
}

#[test]
fn a_crowd_is_not_looked_at_for_another_quotas_events_nor_for_each_of_its_own() {
    let (mut world, _) = crowd(1_000, 600_000);
    let start = world.now;
    let mut looks = |path: &str, after| {
        let now = world.instant_at(start + after);
        let replica = &mut world.replicas[A];
        let cache = replica.cache.read();
        let view = Counting(ReplicaCache(&cache, &replica.resource_quotas), Cell::new(0));
        let event = Event::Observed {
            object: key(path),
            uid: "other".into(),
            version: Version(1),
        };
        replica.manager.handle(event, now, &view);
        view.1.get()
    };
    assert_eq!(looks("b/p", 60), 0);
    assert!(looks("a/p", 60) >= 1_000);
    assert_eq!(looks("a/p", 70), 1, "for its usage, and for no request");
}

#[test]
fn a_full_queue_turns_away_only_its_own_quotas_requests() {
    let (mut world, first) = crowd(1_025, 50);
    let other = world.create(A, key("b/p"), (1, false), SOON);
    world.run(DEADLINE);
    assert!(world.was_admitted(other));
    assert!((first..first + 1_024).all(|id| world.was_admitted(id)));
    let last = &world.attempts[first + 1_024].outcome;
    assert!(matches!(
        last,
        Some((Outcome::Delayed(_, RetryReason::Overloaded), _))
    ));
}

#[test]
fn a_crowd_that_is_never_served_is_answered_at_its_deadline() {
    let (mut world, first) = crowd(1_000, 600_000);
    world.run(DEADLINE + 100);
    for attempt in &world.attempts[first..] {
        let outcome = &attempt.outcome;
        assert!(matches!(
            outcome,
            Some((Outcome::Delayed(_, RetryReason::Behind), _))
        ));
    }
}

/// Whether a request in `b` is admitted at once, from room that was reserved ahead, beside so many
/// that are too large for that room. Only `b` has a floor.
fn passes_a_crowd(namespace: &str, requests: usize) -> bool {
    let shares = Shares {
        floors: [0, 1_000],
        caps: [None; 3],
        is_metered: false,
    };
    let spec = Spec {
        shares: Some(shares),
        ..Spec::of_cpu(1_000_000)
    };
    let mut world = World::new(0, 1, vec![ModelQuota::new("q".into(), spec, ["a", "b"])]);
    world.checks_invariant = false;
    for name in 0..20 {
        world.pod(A, &format!("b/reserves-ahead-{name}"), 1, SOON);
    }
    world.replicas[A].reply_delay = 600_000;
    for name in 0..requests {
        world.create(A, key(&format!("{namespace}/{name}")), (100, false), None);
    }
    world.run(1);

    let id = world.create(A, key("b/p"), (1, false), SOON);
    world.run(1);
    world.was_admitted(id)
}

#[test]
fn promise_9_a_request_within_its_floor_waits_out_a_rest_only_for_its_own_members_crowd() {
    assert!(passes_a_crowd("a", 200));
    assert!(passes_a_crowd("b", 100));
    assert!(!passes_a_crowd("b", 200));
}
