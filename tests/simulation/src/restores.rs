//! Restores of etcd, after which replicas know versions that never came to be.
//!
//! The model assumes what the guarantee does: the API server is away for longer than room may be
//! spent, and a replica's first list or write after that finds the versions lower than it knew.

use kquota_evaluators::{GroupResource, Version};
use kquota_ledger::{Event, StoredLedger};

use super::model::{Change, Time, watched_kinds};
use super::object::Object;
use super::script::{A, B, SOON, key, world};
use super::world::World;

const OUTAGE: Time = 6_000;

impl World {
    /// Takes the cluster back to version `to`. Every call and request on its way is lost. The
    /// replicas run on, and their watches stay silent.
    pub(crate) fn restore(&mut self, to: Version) {
        for replica in 0..self.replicas.len() {
            for kind in watched_kinds() {
                if self.replicas[replica].alive {
                    self.interrupt(replica, &kind);
                }
            }
        }
        self.era += 1;
        self.reserved.clear();
        let undone = self.log.split_off(to.0 as usize);
        let is_of_a_quota = |(change, _): &(Change, _)| {
            !matches!(
                change,
                Change::Put(_) | Change::Delete(_) | Change::Ledger(..)
            )
        };
        for replica in &mut self.replicas {
            replica.is_misled |= undone.iter().any(is_of_a_quota);
            // The checks go by this. Whatever its cache believes, it has seen no later change.
            for watch in replica.watches.values_mut() {
                watch.position = watch.position.min(to);
            }
        }
        self.state = self.origin.clone();
        for (index, (change, _)) in self.log.iter().enumerate() {
            self.state.apply(Version(index as u64 + 1), change);
        }
        self.run(OUTAGE);
    }

    pub(crate) fn is_stale(&self, replica: usize) -> bool {
        self.replicas[replica].era != self.era
    }

    pub(crate) fn start_over(&mut self, replica: usize) {
        assert!(self.is_stale(replica), "replica {replica} has no cause to");
        if std::mem::take(&mut self.replicas[replica].alive) {
            self.start_replica();
        }
    }

    /// Gives a ledger a `seen` that no cache will reach, as a move to another store does.
    pub(crate) fn see_the_future(&mut self, quota: usize, kind: GroupResource) {
        let Some(StoredLedger { mut ledger, .. }) = self.state.quotas[quota].ledger.clone() else {
            return;
        };
        ledger.seen.insert(kind, Version(1_000_000));
        let version = Version(self.version().0 + 1);
        self.store(Change::Ledger(quota, StoredLedger { version, ledger }));
    }
}

#[test]
fn an_update_of_a_restored_version_is_not_taken_for_superseded() {
    let mut world = world(0, 4, &["a"]);
    world.pod(A, "p", 1, SOON);
    let snapshot = world.version();
    let old = world.state.objects[&key("p")].clone();
    world.store(Change::Put(old.clone()));
    world.run(100);
    world.restore(snapshot);

    let resized = Object {
        cpu: 2,
        ..old.clone()
    };
    let id = world.send(A, resized, Some(old), SOON);
    world.run(100);
    assert!(!world.was_admitted(id));
    assert!(!world.replicas[A].alive, "it starts over");
}

#[test]
fn a_replica_that_reads_an_earlier_ledger_than_it_knew_starts_over() {
    let mut world = world(0, 4, &["a"]);
    world.pod(A, "p", 1, SOON);
    let snapshot = world.version();
    world.run(5_000);
    world.restore(snapshot);

    world.tell(B, Event::LedgerChanged("q".into(), None));
    world.run(100);
    assert!(!world.replicas[B].alive);
}

#[test]
fn a_seen_from_the_future_is_corrected_and_still_stops_a_lagging_replica() {
    for kind in [
        GroupResource::PODS,
        GroupResource::NAMESPACES,
        GroupResource::CLUSTER_QUOTAS,
    ] {
        let mut world = world(0, 4, &["a"]);
        world.pod(B, "first", 1, SOON);
        world.run(3_000);
        world.stall_pods(B, 30_000);
        world.pod(A, "unseen", 2, SOON);
        world.run(3_000);
        world.see_the_future(0, kind.clone());
        world.run(10);

        let fits = world.pod(A, "fits", 1, SOON);
        let over = world.pod(B, "over", 2, SOON);
        world.run(10_000);
        assert!(world.was_admitted(fits), "{kind}");
        assert!(!world.was_admitted(over), "{kind}");
    }
}
