//! Seeded storms of rollouts, evictions, scaling and killed replicas in a full quota.

use kquota_evaluators::{GroupResource, Quantity, Rule};
use kquota_ledger::Outcome;
use rayon::prelude::*;

use super::controllers::{STOPPING, Strategy, Template};
use super::model::{Change, ModelQuota, NAMESPACES, Spec};
use super::script::key;
use super::shares::Shares;
use super::storm::{assert_notices, seeds};
use super::world::World;

const NAMES: [&str; 4] = ["web", "api", "db", "queue"];
/// The floor of member blue, which has no workloads, and takes it pod by pod.
const IDLE_FLOOR: u64 = 3;

/// How a storm ended that passed no ceiling.
#[derive(Clone, Debug, PartialEq)]
enum Ending {
    WithinHard,
    /// A workload was scaled up while it had pods in the surge, and its controller kept them. kquota
    /// deletes no pod, so they stay until one of its pods next goes.
    ScaledUpInSurge,
}

struct Storm {
    world: World,
    floor_requests: Vec<usize>,

    has_lag: bool,
    has_edit: bool,
    /// The first promise that was broken, other than a ceiling.
    broken: Option<String>,
}

impl Storm {
    fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut workloads = Vec::new();
        for name in &NAMES[..rng.usize(2..=NAMES.len())] {
            let strategies = [
                Strategy::Rolling {
                    surge: rng.usize(1..4),
                    unavailable: 0,
                },
                Strategy::Rolling {
                    surge: rng.usize(0..3),
                    unavailable: rng.usize(1..3),
                },
                Strategy::Recreate,
                Strategy::Ordered,
            ];
            workloads.push((
                *name,
                rng.choice(strategies).unwrap(),
                rng.usize(1..5),
                rng.usize(1..3),
            ));
        }
        let used = workloads
            .iter()
            .map(|(.., replicas, cpu)| (replicas * cpu) as u64)
            .sum();
        let shares = rng.bool().then(|| Shares {
            floors: [rng.u64(0..=used), IDLE_FLOOR],
            caps: [rng.bool().then_some(used), None, None],
            is_metered: false,
        });
        let spec = Spec {
            surge: rng.choice([0, 2, 2, 5]).unwrap(),
            shares,
            ..Spec::of_cpu(used + shares.map_or(0, |_| IDLE_FLOOR) + rng.u64(0..3))
        };
        let mut world = World::new(seed, 3, vec![ModelQuota::new("q".into(), spec, NAMESPACES)]);
        for (name, strategy, replicas, cpu) in workloads {
            world.add_workload(name, strategy, replicas, cpu);
        }
        world.start_reporting();
        // For its first 30 s, a replica treats published baselines differently.
        world.run(rng.choice([100, 31_000]).unwrap());
        world.start_controllers();
        world.trouble = rng.choice([0, 0, 2, 10]).unwrap();
        world.controllers.has_slow_commits = rng.u8(0..4) == 0;
        Self {
            has_lag: world.trouble > 0,
            has_edit: false,
            broken: None,
            world,
            floor_requests: Vec::new(),
        }
    }

    fn disturb(&mut self) {
        let world = &mut self.world;
        let index = world.rng.usize(..world.controllers.workloads.len());
        let workload = &world.controllers.workloads[index];
        let (name, cpu) = (workload.name, workload.template().cpu);
        match world.rng.u8(0..16) {
            0..4 => {
                let cpu = world.rng.choice([cpu, cpu, cpu, 1, 2]).unwrap();
                let becomes_ready = world.rng.u8(0..6) > 0;
                world.roll_out(index, Template { cpu, becomes_ready });
            }
            4..8 => {
                if let Some(pod) = world.rng.choice(world.live_pods_of(name)) {
                    let stopping = world.rng.choice([0, STOPPING, 8_000]).unwrap();
                    world.evict(&pod, stopping);
                }
            }
            8 | 9 => {
                let replicas = world.rng.usize(0..6);

                world.scale(index, replicas);
            }
            10 | 11 => world.replace_replica(),
            12 => {
                let replica = world.ready_replica();
                world.stall(replica, &GroupResource::PODS, 2_000);
                self.has_lag = true;
            }
            // An edit that changes nothing for these pods has every replica count them anew.
            13 => {
                let spec = world.state.quotas[0].spec;
                let devices = spec.devices.xor(Some(1_000));
                world.store(Change::Quota(0, Spec { devices, ..spec }));
                self.has_edit = true;
            }
            _ => self.ask_within_floor(),
        }
    }

    fn ask_within_floor(&mut self) {
        let world = &mut self.world;
        let count = self.floor_requests.len();
        if world.state.quotas[0].spec.shares.is_some() && (count as u64) < IDLE_FLOOR {
            let replica = world.ready_replica();
            let id = world.create(replica, key(&format!("b/{count}")), (1, false), Some(2));
            self.floor_requests.push(id);
        }
    }

    /// A request within a floor can be short only of what its own member, or a replica that died
    /// around an edit, has reserved.
    fn check_floor(&mut self) {
        let may_be_reserved = self.has_lag || self.has_edit || self.world.replicas.len() > 3;
        for id in self.floor_requests.clone() {
            match self.world.attempts[id].outcome.clone() {
                Some((Outcome::Withheld(..), _)) if may_be_reserved => {}
                Some((outcome @ (Outcome::Refused(..) | Outcome::Withheld(..)), at)) => {
                    self.broken
                        .get_or_insert(format!("a floor was refused at {at}: {outcome:?}"));
                }
                _ => {}
            }
        }
    }

    fn excess(&self) -> Quantity {
        let quota = &self.world.state.quotas[0];
        quota.used.beyond(quota.quota.hard()).amount(&"cpu".into())
    }

    /// Mends every broken template, and lets the cluster come to rest.
    fn end(&mut self) -> Ending {
        self.world.trouble = 0;
        self.world.controllers.has_slow_commits = false;
        for index in 0..self.world.controllers.workloads.len() {
            let template = self.world.controllers.workloads[index].template();
            if !template.becomes_ready {
                self.world.roll_out(
                    index,
                    Template {
                        becomes_ready: true,
                        ..template
                    },
                );
            }
        }
        // Long enough for a dead replica's hold to go, and for a workload's first pause to end.
        self.world.run(180_000);
        self.check_floor();
        let excess = self.excess();
        if excess.is_zero() {
            return Ending::WithinHard;
        }
        if excess > (self.world.controllers.spared as u64).into() {
            self.broken
                .get_or_insert(format!("at rest, usage is {excess} above hard"));
        }
        Ending::ScaledUpInSurge
    }

    /// Once no workload asks for more than it is owed, each has all of that, and none is above it.
    fn check_whole(&mut self) {
        for index in 0..self.world.controllers.workloads.len() {
            let workload = &self.world.controllers.workloads[index];
            let (replicas, cpu) = workload.owed;
            if workload.template().cpu != cpu {
                self.world.roll_out(
                    index,
                    Template {
                        cpu,
                        becomes_ready: true,
                    },
                );
            }
            self.world.scale(index, replicas);
        }
        self.world.run(60_000);
        let world = &self.world;
        let has_surge = world.state.quotas[0].spec.surge > 0;
        let broken = world.controllers.workloads.iter().find(|workload| {
            let has: usize = world
                .live_pods_of(workload.name)
                .iter()
                .map(|pod| pod.cpu)
                .sum();
            let (replicas, cpu) = workload.owed;
            // A workload that was given larger pods may have spent its room on fewer of them.
            let is_of_one_size = workload.templates.iter().all(|it| it.cpu == cpu);
            has + cpu <= replicas * cpu
                || (has_surge && is_of_one_size && !world.is_whole(workload))
        });
        if let Some(name) = broken.map(|workload| workload.name) {
            self.broken
                .get_or_insert(format!("at rest, {name} is not whole"));
        }
        let excess = self.excess();
        if !excess.is_zero() {
            self.broken
                .get_or_insert(format!("in the end, usage is {excess} above hard"));
        }
    }
}

fn storm(seed: u64) -> Result<Ending, String> {
    let mut storm = Storm::new(seed);
    for _ in 0..12 {
        storm.disturb();
        let pause = storm.world.rng.choice([0, 100, 1_000, 4_000]).unwrap();
        storm.world.run(pause);
    }
    let ending = storm.end();
    storm.check_whole();
    if let Some(violation) = storm.world.violation.take() {
        return Err(format!("seed {seed} {violation}"));
    }
    match storm.world.controllers.loss.take().or(storm.broken.take()) {
        Some(broken) => Err(format!("seed {seed}: {broken}")),
        None => Ok(ending),
    }
}

#[test]
fn promise_13_what_runs_keeps_its_room_in_any_storm() {
    let run = |seed| (seed, storm(seed));
    let mut results: Vec<_> = seeds().into_par_iter().map(run).collect();
    results.retain(|(_, result)| *result != Ok(Ending::WithinHard));
    for (seed, result) in &results {
        println!("seed {seed}: {result:?}");
    }
    assert!(results.iter().all(|(_, result)| result.is_ok()));

    // The exception must stay rare, or a broken rule could hide behind it.
    let count = seeds().count();
    assert!(
        results.len() <= 1 + count / 200,
        "{} of {count}",
        results.len()
    );

    println!(
        "seeds {:?}: no violation, and {} scaled up in the surge",
        seeds(),
        results.len()
    );
}

#[test]
fn a_storm_of_rollouts_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(storm(seed), storm(seed));
    }
}

#[test]
fn the_storms_of_rollouts_notice_each_main_rule_being_taken_out() {
    for rule in [
        Rule::KeepRoom,
        Rule::GrowthFitsWithoutSurge,
        Rule::AdoptBaselines,
        Rule::FloorsPassSurge,
    ] {
        assert_notices(rule, 0..2_000, storm);
    }
}
