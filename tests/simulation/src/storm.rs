//! Seeded storms of requests and faults.
//!
//! `KQUOTA_SEEDS=a..b` picks the seeds. A failure prints its own, and replays exactly.

use std::ops::Range;

use kquota_evaluators::{Enforcement, GroupResource, ObjectKey, Version};
use kquota_evaluators::{Rule, without};
use kquota_ledger::{Event, Outcome};
use rayon::prelude::*;

use super::admission::DEADLINE;
use super::model::{Change, KINDS, LEDGERS, ModelQuota, NAMESPACES, NEW_NAMESPACE, Spec, Time};
use super::object::{CLAIMS, CONFIG_MAPS, Object};
use super::script::key;
use super::shares::{Shares, Team};
use super::terms::Terms;
use super::world::World;

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    Stop,
    Pause,
    EditQuota,
    /// The same while a replica is busy, and so has reserved ahead.
    EditInARush,
    /// Only the amounts in `hard` change.
    EditHard,
    /// A quota gets another record of grants.
    Regrant,
    /// A quota records other terms of the Meter.
    EditMeter,
    /// The same while a replica is busy.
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

const ALL_FAULTS: &[Fault] = {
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
const CHANGES_OF_EPOCH: &[Fault] = {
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

/// What a storm has beside quotas of CPU and counts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Also {
    Nothing,
    /// The devices that pods and claims compete for.
    Devices,
    /// A Meter, whose terms are edited. The floors and the caps are on it too.
    Meter,
    /// Namespaces that keep being created in the quotas.
    NewNamespaces,
}

fn random_shares(rng: &mut fastrand::Rng, hard: u64, also: Also) -> Shares {
    Shares {
        is_metered: also == Also::Meter,
        ..Shares::random(rng, hard)
    }
}

fn random_spec(rng: &mut fastrand::Rng, also: Also) -> Spec {
    let cpu = rng.choice([4, 6, 12, 30]).unwrap();
    Spec {
        cpu,
        surge: 0,
        devices: (also == Also::Devices).then_some(cpu),
        metered: (also == Also::Meter).then_some(2 * cpu),
        shares: rng.bool().then(|| random_shares(rng, cpu, also)),
        count: rng.choice([3, 8, 30]).unwrap(),
        batch_only: rng.u8(0..4) == 0,
        enforcement: if rng.u8(0..8) == 0 {
            Enforcement::Warn
        } else {
            Enforcement::Deny
        },
    }
}

/// Namespaces differ in their quotas, and some have none. Most requests go to `a`, which most
/// quotas cover.
fn random_budget(rng: &mut fastrand::Rng, index: usize, also: Also) -> ModelQuota {
    let uid = format!("{}-{index}", rng.u8(..));
    let spec = random_spec(rng, also);
    let namespaces = NAMESPACES
        .into_iter()
        .filter(|namespace| rng.u8(0..8) < if *namespace == "a" { 7 } else { 4 });
    let mut quota = ModelQuota::new(uid.as_str().into(), spec, namespaces);
    quota.meter = (also == Also::Meter).then(|| (Terms::random(rng), Version(0)));
    quota
}

impl World {
    pub(crate) fn random_replica(&mut self) -> usize {
        let alive: Vec<_> = (0..self.replicas.len())
            .filter(|index| self.replicas[*index].alive)
            .collect();
        self.rng.choice(alive).unwrap()
    }

    fn random_object(&mut self) -> Option<Object> {
        self.rng.choice(self.state.objects.values()).cloned()
    }

    pub(crate) fn commit_delay(&mut self) -> Option<Time> {
        match self.rng.u8(0..20) {
            0 => None,
            1 => Some(self.rng.u64(0..40_000)),
            2..6 => Some(self.rng.u64(0..3_000)),
            _ => Some(self.rng.u64(1..10)),
        }
    }

    fn client_step(&mut self, names: u8, also: Also) {
        let replica = self.random_replica();
        let delay = self.commit_delay();
        let size = (
            self.rng.choice([1, 1, 1, 1, 2, 3, 4]).unwrap(),
            self.rng.bool(),
        );
        match (self.rng.u8(0..10), self.random_object()) {
            (0..3, Some(old)) => self.delete(&old.key),
            (3, Some(old)) => self.store(Change::Put(old)),
            (4 | 5, Some(old)) => {
                _ = self.send(
                    replica,
                    Object {
                        cpu: size.0,
                        batch: size.1,
                        ..old.clone()
                    },
                    Some(old),
                    delay,
                );
            }
            _ => {
                let kind = if self.rng.u8(0..6) == 0 {
                    CONFIG_MAPS
                } else if also == Also::Devices && self.rng.bool() {
                    CLAIMS
                } else {
                    GroupResource::PODS
                };
                let namespaces: Vec<_> =
                    self.state.namespaces.keys().copied().chain(["a"]).collect();
                let namespace = self.rng.choice(namespaces).unwrap().into();
                let name = self.rng.u8(0..names).to_string().into();
                let id = self.create(
                    replica,
                    ObjectKey {
                        resource: kind,
                        namespace,
                        name,
                    },
                    size,
                    delay,
                );
                if let Some(deployment) =
                    self.rng.choice([None, Some("web"), Some("api")]).flatten()
                {
                    self.own(id, deployment, "1");
                }
            }
        }
    }

    /// A run of small creates through one replica. Those that are stored at once go again.
    pub(crate) fn rush(&mut self, replica: usize, commit_delay: Time) {
        for _ in 0..6 {
            let pod = key(&format!("rush-{}", self.attempts.len()));
            self.create(replica, pod.clone(), (1, true), Some(commit_delay));
            self.run(40);
            if self.state.objects.contains_key(&pod) {
                self.delete(&pod);
            }
        }
    }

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

    fn fault(&mut self, fault: Fault, also: Also) {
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

    /// Without faults, requests sent at once through all replicas are each admitted, or refused by
    /// a full quota.
    fn check_nobody_starves(&mut self) {
        let first = self.attempts.len();
        for name in 0..6 {
            let key = ObjectKey {
                resource: GroupResource::PODS,
                namespace: "a".into(),
                name: format!("calm-{name}").into(),
            };
            let replica = self.random_replica();
            let cpu = self.rng.usize(1..4);
            self.create(replica, key, (cpu, true), Some(2));
        }
        self.run(DEADLINE + 100);
        for id in first..self.attempts.len() {
            let attempt = &self.attempts[id];
            match &attempt.outcome {
                Some((Outcome::Admitted, _)) => {}
                Some((Outcome::Refused(..), _)) if self.is_full_for(&attempt.object) => {}
                outcome => self.fail(format!("request {id} starved: {outcome:?}")),
            }
        }
    }
}

/// Runs one seed, and returns how many requests were admitted.
fn storm(seed: u64) -> Result<usize, String> {
    storm_of(Also::Nothing, seed)
}

pub(crate) fn storm_of(also: Also, seed: u64) -> Result<usize, String> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let quotas = (0..rng.usize(1..=3))
        .map(|index| random_budget(&mut rng, index, also))
        .collect();
    let mut world = World::new(seed, rng.usize(1..=5), quotas);
    world.trouble = rng.choice([0, 2, 10, 25]).unwrap();
    world.list_pause = 0..=rng.choice([0, 3, 300]).unwrap();
    let names = rng.choice([2, 6, 100]).unwrap();
    // Some storms are mostly about quotas and their namespaces.
    let (faults, one_in) = rng
        .choice([(ALL_FAULTS, 8), (ALL_FAULTS, 8), (CHANGES_OF_EPOCH, 5)])
        .unwrap();
    for _ in 0..100 {
        if also == Also::Meter && rng.u8(0..16) == 0 {
            let edits = [Fault::EditMeter, Fault::EditMeter, Fault::EditMeterInARush];
            world.fault(rng.choice(edits).unwrap(), also);
        } else if also == Also::NewNamespaces && rng.u8(0..12) == 0 {
            world.create_namespace_in_a_rush();
        } else if rng.u8(0..one_in) == 0 {
            world.fault(*rng.choice(faults).unwrap(), also);
        } else {
            world.client_step(names, also);
        }
        world.run(match rng.u8(0..50) {
            0 => rng.u64(40_000..60_000),
            1..6 => rng.u64(0..3_000),
            _ => rng.u64(0..30),
        });
    }
    world.trouble = 0;
    // Long enough for every hold to go, and for the longest pause of a suspect to end.
    world.run(1_300_000);
    world.check_at_rest();
    world.check_nobody_starves();
    match world.violation.take() {
        Some(violation) => Err(format!("seed {seed} {violation}")),
        None => Ok(world.reserved.len()),
    }
}

pub(crate) fn seeds() -> Range<u64> {
    let seeds = std::env::var("KQUOTA_SEEDS").unwrap_or("0..200".into());
    let (from, to) = seeds
        .split_once("..")
        .expect("KQUOTA_SEEDS is a range, such as 0..1000000");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn promise_6_never_over_in_any_storm() {
    let seeds = seeds();
    let admitted: Result<usize, String> = seeds.clone().into_par_iter().map(storm).sum();
    let admitted = admitted.unwrap();
    println!("seeds {seeds:?}: {admitted} requests admitted, no violation");
    assert!(
        admitted >= seeds.count(),
        "a protocol that admits nothing is safe too"
    );
}

#[test]
fn a_storm_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(storm(seed), storm(seed));
    }
}

/// Asserts that a storm with something more in it overruns no quota, and admits requests.
pub(crate) fn assert_never_over(also: Also) {
    // A quarter as many as the main storm, which covers all that does not depend on `also`.
    let seeds = Vec::from_iter(seeds().step_by(4));
    let storms = seeds.par_iter().map(|seed| storm_of(also, *seed));
    let admitted = storms.sum::<Result<usize, String>>().unwrap();
    println!(
        "{} seeds: {admitted} requests admitted, no violation",
        seeds.len()
    );
    assert!(admitted >= seeds.len());
}

/// Asserts that some seed of a storm fails without a rule, and holds with it.
pub(crate) fn assert_notices<T>(
    rule: Rule,
    mut seeds: Range<u64>,
    storm: impl Fn(u64) -> Result<T, String>,
) {
    let failure = |seed| Some((seed, without(rule, || storm(seed)).err()?));
    let caught = seeds.find_map(failure);
    let (seed, violation) = caught.unwrap_or_else(|| panic!("no storm misses {rule:?}"));
    println!("without {rule:?}: {violation}");
    assert!(storm(seed).is_ok(), "seed {seed} fails with {rule:?} too");
}

#[test]
fn the_storms_notice_each_rule_being_taken_out() {
    // Each with a seed that is known to show it. If a change moves that, the search goes on from there.
    let rules = [
        (Rule::SettleCreatesByUid, 10),
        (Rule::SettleUpdatesByVersion, 261),
        (Rule::GiveUpBeforeSending, 387),
        (Rule::ListBeforeRemoving, 131),
        (Rule::SpendInItsEpoch, 15_352),
        (Rule::ListOnNewEpoch, 3_104),
        (Rule::WaitForSeen, 111),
    ];
    for (rule, first) in rules {
        assert_notices(rule, first..first + 20_000, storm);
    }
}
