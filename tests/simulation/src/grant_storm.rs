//! Seeded storms in which grants begin, end and drain, on replicas that lag, die and disagree on the
//! time. A rival takes all that it is granted, and other members must lose nothing by that.

use kquota_evaluators::{GrantPhase, GroupResource, Rule};
use kquota_ledger::Outcome;
use rayon::prelude::*;

use super::controllers::{STOPPING, Strategy};
use super::grants::{ModelGrant, Raise};
use super::model::{ModelQuota, NAMESPACES, Spec, Time};
use super::script::key;
use super::shares::{Shares, Team};
use super::storm::{assert_notices, seeds};
use super::world::World;

/// The floor of member blue, which has no workloads, and takes it pod by pod.
const IDLE_FLOOR: u64 = 3;
/// How soon after its time a grant begins or ends, by the clocks of healthy replicas.
const PROMPTLY: Time = 5_000;

struct Storm {
    world: World,
    floor_requests: Vec<usize>,
    /// For each grant: whether it has been in the record, and whether it has been over there.
    seen: Vec<(bool, bool)>,
    most_skew: Time,
    has_lag: bool,
    has_drained: bool,
    broken: Option<String>,
}

impl Storm {
    fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let workloads = ["web", "db"].map(|name| (name, rng.usize(1..4), rng.usize(1..3)));
        let used: usize = workloads.iter().map(|(_, pods, cpu)| pods * cpu).sum();
        let (used, spare) = (used as u64, rng.u64(0..3));
        let shares = (rng.u8(0..4) > 0).then(|| Shares {
            floors: [rng.u64(0..=used), IDLE_FLOOR],
            caps: [
                rng.bool().then_some(used),
                None,
                rng.bool().then_some(spare),
            ],
            is_metered: false,
        });
        let spec = Spec {
            surge: rng.choice([0, 0, 2]).unwrap(),
            shares,
            ..Spec::of_cpu(used + shares.map_or(0, |_| IDLE_FLOOR) + spare)
        };
        let mut world = World::new(seed, 3, vec![ModelQuota::new("q".into(), spec, NAMESPACES)]);
        for (name, pods, cpu) in workloads {
            let rolling = Strategy::Rolling {
                surge: 1,
                unavailable: 1,
            };
            let strategy = rng.choice([rolling, Strategy::Recreate, Strategy::Ordered]);
            world.add_workload(name, strategy.unwrap(), pods, cpu);
        }
        let most_skew = rng.choice([0, 500, 4_000]).unwrap();
        world.grants.skews = (0..5).map(|_| rng.i64(-most_skew..=most_skew)).collect();
        world.grants.lag = rng.choice([0, 0, 1_500]).unwrap();
        world.start_reporting();
        world.run(31_000);
        world.start_controllers();
        world.trouble = rng.choice([0, 0, 2, 10]).unwrap();
        world.controllers.has_slow_commits = rng.u8(0..4) == 0;
        Self {
            has_lag: world.trouble > 0,
            most_skew: most_skew.unsigned_abs(),
            world,
            floor_requests: Vec::new(),
            seen: Vec::new(),
            has_drained: false,
            broken: None,
        }
    }

    fn disturb(&mut self) {
        let world = &mut self.world;
        let index = world.rng.usize(..world.controllers.workloads.len());
        let workload = &world.controllers.workloads[index];
        let (name, template) = (workload.name, workload.template());
        match world.rng.u8(0..16) {
            0..4 => self.grant(),
            4 => {
                if let Some(grant) = world.rng.choice(0..world.grants.all.len()) {
                    world.delete_grant(grant);
                }
            }
            5 | 6 => world.roll_out(index, template),
            7..10 => {
                if let Some(pod) = world.rng.choice(world.live_pods_of(name)) {
                    let stopping = world.rng.choice([0, STOPPING]).unwrap();
                    world.evict(&pod, stopping);
                }
            }
            10 => self.give_back(1),
            11 => world.replace_replica(),
            12 => {
                let kinds = [GroupResource::PODS, GroupResource::CLUSTER_QUOTAS];
                let (replica, kind) = (world.ready_replica(), world.rng.choice(kinds).unwrap());
                world.stall(replica, &kind, 2_000);
                self.has_lag = true;
            }
            _ => self.ask_within_floor(),
        }
    }

    fn grant(&mut self) {
        let world = &mut self.world;
        let mut raise = Raise::of(world.rng.u64(1..5), Team::None);
        if world.state.quotas[0].spec.shares.is_none() {
            raise.team = None;
        } else if world.rng.u8(0..4) == 0 {
            raise.team = Some(Team::Blue);
            raise.floor = world.rng.u64(1..=raise.hard);
        }
        let begins_in = world.rng.choice([0, 0, 3]).unwrap();
        let ends_in = begins_in + world.rng.u64(2..12);
        world.grant(raise, begins_in, ends_in);
        self.seen.push((false, false));
    }

    /// Deletes up to so many of the rival's pods.
    fn give_back(&mut self, pods: usize) {
        let keys = self.world.state.objects.keys();
        let own = keys.filter(|key| key.namespace == "c").take(pods);
        for key in Vec::from_iter(own.cloned()) {
            self.world.delete(&key);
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

    fn run(&mut self, duration: Time) {
        for _ in 0..duration / 100 {
            self.world.run(100);
            for index in 0..self.seen.len() {
                if let Some(what) = self.check_times(index) {
                    let now = self.world.now;
                    self.broken
                        .get_or_insert(format!("at {now} ms, grant {index} {what}"));
                }
            }
        }
    }

    /// A grant is active for just its term, as near as the clocks allow, and only once.
    fn check_times(&mut self, index: usize) -> Option<&'static str> {
        let phase = self.world.phase_of(index);
        let is_active = phase == Some(GrantPhase::Active);
        let (was_recorded, was_over) = self.seen[index];
        let is_over = phase.is_some_and(|phase| !phase.is_scheduled());
        self.seen[index] = (was_recorded || phase.is_some(), was_over || is_over);
        self.has_drained |= phase == Some(GrantPhase::Draining);

        let ModelGrant {
            begins,
            ends,
            created,
            deleted,
            ..
        } = self.world.grants.all[index];
        let now = self.world.now;
        if is_active && was_over {
            return Some("has come back");
        }
        if is_active && now + self.most_skew < begins {
            return Some("has begun early");
        }
        if self.has_lag {
            return None;
        }
        let is_past = |time: Time| now > time + PROMPTLY + self.most_skew;
        // Only a leader sees a grant being made or deleted.
        let has_leader = self.world.replicas.len() == 3;
        if is_active && (is_past(ends) || has_leader && deleted.is_some_and(is_past)) {
            return Some("has not ended");
        }
        let is_due = is_past(begins.max(created)) && now + self.most_skew < ends;
        (is_due && deleted.is_none() && has_leader && !is_active).then_some("is not active")
    }

    /// Once every grant is over, the other members are whole, although the rival gives nothing back.
    fn check_bystanders(&mut self) {
        self.world.trouble = 0;
        self.world.controllers.has_slow_commits = false;
        self.run(20_000);
        self.world.run(120_000);
        let world = &self.world;
        let mut workloads = world.controllers.workloads.iter();
        if let Some(workload) = workloads.find(|workload| !world.is_whole(workload)) {
            let name = workload.name;
            self.broken.get_or_insert(format!("{name} is not whole"));
        }

        let asked_earlier = self.floor_requests.len();
        for _ in 0..IDLE_FLOOR {
            self.ask_within_floor();
        }
        self.world.run(5_000);
        // Room that was reserved before a change of the grants counts in full, until it is settled.
        let may_be_reserved = self.has_lag || self.world.replicas.len() > 3;
        for (index, id) in self.floor_requests.iter().enumerate() {
            match &self.world.attempts[*id].outcome {
                Some((Outcome::Admitted, _)) => {}
                None | Some((Outcome::Withheld(..) | Outcome::Delayed(..), _))
                    if may_be_reserved && index < asked_earlier => {}
                outcome => {
                    self.broken
                        .get_or_insert(format!("a floor was refused: {outcome:?}"));
                }
            }
        }
    }

    /// Once the rival has given all back, nothing is left of any grant.
    fn check_end(&mut self) {
        self.give_back(usize::MAX);
        self.world.run(70_000);
        let quota = &self.world.state.quotas[0];
        if !quota.grants().is_empty() || !quota.quota.hard().covers(&quota.used) {
            let left = format!("in the end {} is used, with {:?}", quota.used, quota.record);
            self.broken.get_or_insert(left);
        }
    }
}

/// Returns whether a grant drained.
fn storm(seed: u64) -> Result<bool, String> {
    let mut storm = Storm::new(seed);
    storm.grant();
    for _ in 0..14 {
        let pause = storm.world.rng.choice([0, 100, 1_000, 4_000]).unwrap();
        storm.run(pause);
        storm.disturb();
    }
    storm.check_bystanders();
    storm.check_end();
    let violation = storm.world.violation.take();
    match violation
        .or(storm.world.controllers.loss.take())
        .or(storm.broken.take())
    {
        Some(broken) => Err(format!("seed {seed}: {broken}")),
        None => Ok(storm.has_drained),
    }
}

#[test]
fn grants_begin_end_and_drain_without_harm_to_others_in_any_storm() {
    let results: Vec<_> = seeds().into_par_iter().map(storm).collect();
    let failures: Vec<_> = results.iter().filter_map(|it| it.as_ref().err()).collect();
    assert!(failures.is_empty(), "{failures:#?}");

    let drained = results.iter().filter(|it| **it == Ok(true)).count();
    assert!(drained > results.len() / 2, "only {drained} drained");
    println!("seeds {:?}: no violation, and {drained} drained", seeds());
}

#[test]
fn the_storms_of_grants_notice_each_main_rule_being_taken_out() {
    for rule in [
        Rule::GrantsDrain,
        Rule::GrantsKeepTheirTime,
        Rule::AnyReplicaEndsGrants,
    ] {
        assert_notices(rule, 0..2_000, storm);
    }
}
