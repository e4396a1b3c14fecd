//! What a storm does to replicas, their watches and their quotas, between its requests.

use kquota_evaluators::{Enforcement, GroupResource, Version};
use kquota_ledger::Event;

use super::{Also, random_shares, random_spec};
use crate::model::{Change, KINDS, LEDGERS, NAMESPACES, NEW_NAMESPACE, Spec};
use crate::object::CLAIMS;
use crate::shares::Team;
use crate::terms::Terms;
use crate::world::World;

#[derive(Clone, Copy)]
pub(super) enum Fault {
    Kill,
    Stop,
    Pause,
    EditQuota,
    /// A quota is edited while a replica is busy, and so has reserved ahead.
    EditInARush,
    /// Only the amounts in `hard` change.
    EditHard,
    /// A quota gets another record of grants.
    Regrant,
    /// A quota records other terms of the Meter.
    EditMeter,
    /// A quota records other terms of the Meter while a replica is busy.
    EditMeterInARush,
    /// A quota stops being enforced, or starts again.
    SwitchEnforcement,
    /// A namespace joins or leaves a quota.
    Relabel,
    /// A quota gets other floors and caps, and nothing else changes.
    EditShares,
    /// A namespace moves to another member.
    MoveNamespace,
    StallWatch,
    /// A watch misses changes for a time, and then lists again.
    Gap,
    /// A kind is not synced for a time.
    FailWatch,
    /// A replica lists a quota's namespaces before any request needs that.
    ListAhead,
    /// etcd is restored from a snapshot of any earlier version.
    Restore,
    /// A ledger has seen a version that the cluster has not reached.
    SeenFromTheFuture,
}

pub(super) const ALL_FAULTS: &[Fault] = {
    use Fault::*;
    &[
        Kill,
        Stop,
        Pause,
        EditQuota,
        EditHard,
        Regrant,
        SwitchEnforcement,
        Relabel,
        EditShares,
        MoveNamespace,
        StallWatch,
        StallWatch,
        StallWatch,
        Gap,
        FailWatch,
        ListAhead,
        Restore,
        SeenFromTheFuture,
    ]
};
pub(super) const CHANGES_OF_EPOCH: &[Fault] = {
    use Fault::*;
    &[
        EditQuota,
        EditInARush,
        EditHard,
        Regrant,
        SwitchEnforcement,
        Relabel,
        Relabel,
        EditShares,
        MoveNamespace,
        StallWatch,
        Gap,
        ListAhead,
    ]
};

impl World {
    /// Each replica serves on with what it knew, until a write or one of its watches notices.
    fn restore_at_random(&mut self) {
        let snapshot = Version(self.rng.u64(0..=self.version().0));
        self.restore(snapshot);
        for replica in 0..self.replicas.len() {
            let delay = self.rng.choice([0, 300, 5_000]).unwrap();
            if self.is_stale(replica) {
                self.on(replica, delay, move |world| world.start_over(replica));
            }
        }
    }

    fn edit_meter(&mut self, quota: usize) {
        let terms = Terms::random(&mut self.rng);
        self.store(Change::Meter(quota, terms));
    }

    fn with_other_hard(&mut self, quota: usize) -> Spec {
        let spec = self.state.quotas[quota].spec;
        let Spec { cpu, count, .. } = random_spec(&mut self.rng, Also::Nothing);
        Spec {
            // The floors must still fit.
            cpu: if spec.shares.is_some() {
                cpu.max(spec.cpu)
            } else {
                cpu
            },
            count,
            ..spec
        }
    }

    pub(super) fn fault(&mut self, fault: Fault, also: Also) {
        let replica = self.random_replica();
        let quota = self.rng.usize(..self.state.quotas.len());
        let kind = if also == Also::Devices && self.rng.u8(0..3) == 0 {
            CLAIMS
        } else if self.rng.bool() {
            GroupResource::PODS
        } else {
            self.rng.choice(KINDS).unwrap()
        };
        let duration = self.rng.choice([300, 3_000, 8_000, 70_000]).unwrap();
        match fault {
            Fault::Kill => {
                self.replicas[replica].alive = false;
                self.start_replica();
            }
            Fault::Stop => self.on(replica, 0, move |world| world.tell(replica, Event::Stop)),
            Fault::Pause => self.replicas[replica].paused_until = self.now + duration,
            Fault::EditQuota => {
                let spec = random_spec(&mut self.rng, also);
                self.store(Change::Quota(quota, spec));
            }
            Fault::Regrant => self.record_at_random(quota),
            Fault::EditMeter => self.edit_meter(quota),
            Fault::EditMeterInARush => {
                self.rush(replica, 2);
                self.edit_meter(quota);
                self.rush(replica, 1_000);
            }
            Fault::EditInARush => {
                self.rush(replica, 2);
                let spec = random_spec(&mut self.rng, also);
                self.store(Change::Quota(quota, spec));
                self.rush(replica, 1_000);
            }
            Fault::EditHard => {
                let spec = self.with_other_hard(quota);
                self.store(Change::Quota(quota, spec));
            }
            Fault::ListAhead => self.on(replica, 0, move |world| {
                world.list_ahead(replica, quota, kind);
            }),
            Fault::SwitchEnforcement => {
                let spec = self.state.quotas[quota].spec;
                let enforcement = match spec.enforcement {
                    Enforcement::Deny => self
                        .rng
                        .choice([Enforcement::Warn, Enforcement::Audit])
                        .unwrap(),
                    Enforcement::Warn | Enforcement::Audit => Enforcement::Deny,
                };
                self.store(Change::Quota(
                    quota,
                    Spec {
                        enforcement,
                        ..spec
                    },
                ));
            }
            Fault::Relabel => {
                let namespace = self.rng.choice(["a", "b", "c", NEW_NAMESPACE]).unwrap();
                let joins = !self.state.quotas[quota].namespaces.contains(namespace);
                self.store(Change::Membership(quota, namespace, joins));
            }
            Fault::EditShares => {
                let spec = self.state.quotas[quota].spec;
                let shares = Some(random_shares(&mut self.rng, spec.cpu, also));
                self.store(Change::Quota(quota, Spec { shares, ..spec }));
            }
            Fault::MoveNamespace => {
                let namespace = self.rng.choice(NAMESPACES).unwrap();
                let team = self.rng.choice(Team::ALL).unwrap();
                self.store(Change::Team(namespace, team));
            }
            Fault::StallWatch => self.stall(replica, &kind, duration),
            Fault::Gap => {
                let kind = self.rng.choice(KINDS).unwrap();
                self.stall(replica, &kind, duration + 1);
                self.on(replica, duration, move |world| world.relist(replica, kind));
            }
            Fault::FailWatch => self.on(replica, 0, move |world| {
                world.fail_watch(replica, kind, duration);
            }),
            Fault::Restore => self.restore_at_random(),
            Fault::SeenFromTheFuture if kind == LEDGERS => {}
            Fault::SeenFromTheFuture => self.see_the_future(quota, kind),
        }
    }
}
