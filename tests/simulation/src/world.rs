//! The simulated cluster: a clock, an API server, replicas, and the requests of clients.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use kquota_evaluators::Version;
use kquota_ledger::{Action, Event};
use kquota_webhook::simulation::ReplicaCache;
use serde_json::value::{RawValue, to_raw_value};

use super::attempt::Attempt;
use super::controllers::Controllers;
use super::grants::Grants;
use super::model::{Change, ModelQuota, State, Time};
use super::replica::Replica;

type Step = Box<dyn FnOnce(&mut World)>;

pub(crate) struct World {
    pub rng: fastrand::Rng,
    pub now: Time,
    start: Instant,
    agenda: BTreeMap<(Time, u64), Step>,
    sequence: u64,
    pub state: State,
    /// The state before any change, from which a restore replays the log.
    pub origin: State,
    /// How many restores there have been.
    pub era: u32,
    /// The limit on pods of a ResourceQuota in namespace `a`, if it has one.
    pub in_tree_pods: Option<usize>,
    /// Change `n` has version `n + 1`. Each comes with its object as a watch shows it.
    pub log: Vec<(Change, Box<RawValue>)>,
    /// Killed replicas stay in the list, and a restart adds a new one.
    pub replicas: Vec<Replica>,
    pub attempts: Vec<Attempt>,
    pub controllers: Controllers,
    pub grants: Grants,
    /// The attempts that were admitted with room from a ledger.
    pub reserved: BTreeSet<usize>,
    /// The chance, in percent, of each fault in a call or a watch.
    pub trouble: u32,
    /// How long a watcher pauses between two objects of a list that it takes in.
    pub list_pause: RangeInclusive<Time>,
    /// Off only where a history is run on, past a broken invariant, to the overrun.
    pub checks_invariant: bool,
    /// The first thing that went wrong. Unless a test takes it, it fails the test.
    pub violation: Option<String>,
    pub writes: usize,
    /// How many namespaces have been listed for desks.
    pub listed_namespaces: usize,
}

impl Drop for World {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.violation, None);
        }
    }
}

impl World {
    pub(crate) fn new(seed: u64, replicas: usize, quotas: Vec<ModelQuota>) -> Self {
        let mut world = Self {
            rng: fastrand::Rng::with_seed(seed),
            now: 0,
            start: Instant::now(),
            agenda: BTreeMap::new(),
            sequence: 0,
            state: State::new(quotas.clone()),
            origin: State::new(quotas),
            era: 0,
            in_tree_pods: None,
            log: Vec::new(),
            replicas: Vec::new(),
            attempts: Vec::new(),
            controllers: Controllers::default(),
            grants: Grants::default(),
            reserved: BTreeSet::new(),
            trouble: 0,
            list_pause: 0..=3,
            checks_invariant: true,
            violation: None,
            writes: 0,
            listed_namespaces: 0,
        };
        for _ in 0..replicas {
            world.start_replica();
        }
        world
    }

    pub(crate) fn version(&self) -> Version {
        Version(self.log.len() as u64)
    }

    pub(crate) fn instant_at(&self, time: Time) -> Instant {
        self.start + Duration::from_millis(time)
    }

    /// A number that is larger than any before it.
    pub(crate) fn next_number(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    pub(crate) fn unlucky(&mut self) -> bool {
        self.rng.u32(0..100) < self.trouble
    }

    pub(crate) fn latency(&mut self) -> Time {
        if self.unlucky() {
            self.rng.u64(0..1_500)
        } else {
            self.rng.u64(1..6)
        }
    }

    pub(crate) fn start_replica(&mut self) {
        let index = self.replicas.len();
        self.replicas
            .push(Replica::new(index.to_string(), self.era));
        let now = self.wall_clock();
        self.replicas[index].cache.pass_time(now);
        self.list_everything(index);
    }

    pub(crate) fn after(&mut self, delay: Time, step: impl FnOnce(&mut Self) + 'static) {
        let number = self.next_number();
        self.agenda
            .insert((self.now + delay, number), Box::new(step));
    }

    /// Runs `step` in a replica: never if it is dead, and late if it is paused.
    pub(crate) fn on(
        &mut self,
        replica: usize,
        delay: Time,
        step: impl FnOnce(&mut Self) + 'static,
    ) {
        self.after(delay, move |world| match &world.replicas[replica] {
            Replica { alive: false, .. } => {}
            Replica { paused_until, .. } if *paused_until > world.now => {
                world.on(replica, paused_until - world.now, step);
            }
            _ => step(world),
        });
    }

    pub(crate) fn run(&mut self, duration: Time) {
        let end = self.now + duration;
        while self.violation.is_none()
            && let Some(next) = self.agenda.first_entry()
            && next.key().0 <= end
        {
            self.now = next.key().0;
            next.remove()(self);
        }
        self.now = end;
    }

    pub(crate) fn store(&mut self, change: Change) {
        let kind = change.kind();
        let shown = self.state.apply(Version(self.version().0 + 1), &change);
        self.log.push((change, to_raw_value(&shown).unwrap()));
        self.broadcast(&kind);
    }

    /// Gives an event to a replica's manager.
    pub(crate) fn tell(&mut self, index: usize, event: Event) {
        let now = self.instant_at(self.now);
        let Replica {
            manager,
            cache,
            resource_quotas,
            ..
        } = &mut self.replicas[index];
        let actions = manager.handle(event, now, &ReplicaCache(&cache.read(), resource_quotas));
        self.act(index, actions);
    }

    fn act(&mut self, index: usize, actions: Vec<Action>) {
        self.keep_time(index);
        for action in actions {
            match action {
                Action::Answer(id, outcome) => self.conclude(index, id, outcome),
                Action::StartOver => self.start_over(index),
                call => self.call(index, call),
            }
        }
    }

    fn keep_time(&mut self, index: usize) {
        let replica = &mut self.replicas[index];
        let Some(interval) = replica.manager.tick_interval() else {
            return;
        };
        let due = self.now + interval.as_millis() as Time;
        if replica.next_tick.is_some_and(|next| next <= due) {
            return;
        }
        replica.next_tick = Some(due);
        self.on(index, due - self.now, move |world| {
            if world.replicas[index]
                .next_tick
                .take_if(|next| *next == due)
                .is_some()
            {
                world.tell(index, Event::Tick);
            }
        });
    }
}
