//! Seeded storms of requests and faults.

mod assertions;
mod faults;

use kquota_evaluators::{Enforcement, GroupResource, ObjectKey, Version};
use kquota_ledger::Outcome;

pub(crate) use self::assertions::{assert_never_over, assert_notices, seeds};
use self::faults::{ALL_FAULTS, CHANGES_OF_EPOCH, Fault};
use crate::admission::DEADLINE;
use crate::model::{Change, ModelQuota, NAMESPACES, Spec, Time};
use crate::object::{CLAIMS, CONFIG_MAPS, Object};
use crate::script::key;
use crate::shares::Shares;
use crate::terms::Terms;
use crate::world::World;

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
