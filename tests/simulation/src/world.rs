//! The simulated cluster: a clock, an API server, replicas, and the requests of clients.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_evaluators::{GroupResource, ObjectKey, Owner, ResourceList, Uid, Version, demands};
use kquota_ledger::{
    Action, Charge, Desk, Event, Holdup, LedgerSpec, Outcome, Request, StoredLedger, Ticket, Workload,
};

use super::cache::Cache;
use super::model::{Budget, Change, Object, State};

/// Milliseconds since the start.
pub type Time = u64;
pub const DEADLINE: Time = 3_000;
type Step = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub rng: fastrand::Rng,
    pub now: Time,
    start: Instant,
    agenda: BTreeMap<(Time, u64), Step>,
    sequence: u64,
    pub state: State,
    /// Change `n` has version `n + 1`.
    pub log: Vec<Change>,
    pub ledgers: Vec<Option<StoredLedger>>,
    /// Every version of every ledger, with what was stored beside it.
    pub specs: BTreeMap<Version, LedgerSpec>,
    /// Killed replicas stay in the list, and a restart adds a new one.
    pub replicas: Vec<Replica>,
    pub attempts: Vec<Attempt>,
    /// The chance, in percent, of each fault in a call or a watch.
    pub trouble: u32,
    /// Per quota, the growth of objects that were admitted under another policy and stored under the present one.
    pub excused: Vec<BTreeMap<Uid, ResourceList>>,
    pub checks_coverage: bool,
    pub violation: Option<String>,
    pub writes: usize,
}

pub struct Replica {
    pub desk: Desk,
    pub cache: Cache,
    pub alive: bool,
    pub paused_until: Time,
    pub watch_stalled_until: BTreeMap<GroupResource, Time>,
    pub reply_delay: Time,
    next_tick: Option<Time>,
}

/// One request from a client.
pub struct Attempt {
    pub replica: usize,
    pub object: Object,
    pub old: Option<Object>,
    pub workload: Workload,
    /// How long after admission the API server stores it; `None` for never.
    pub commit_delay: Option<Time>,
    pub sent: Time,
    /// Each quota's stamp in the replica's view, and what the request claimed of it.
    pub stamps: Vec<(Version, Version)>,
    pub claims: Vec<Charge>,
    pub outcome: Option<(Outcome, Time)>,
    pub holdup: Option<Holdup>,
    pub committed: Option<Result<Version, ()>>,
}

impl World {
    pub fn new(seed: u64, replicas: usize, budgets: Vec<Budget>) -> Self {
        let count = budgets.len();
        let mut world = Self {
            rng: fastrand::Rng::with_seed(seed),
            now: 0,
            start: Instant::now(),
            agenda: BTreeMap::new(),
            sequence: 0,
            state: State { objects: BTreeMap::new(), budgets, used: vec![ResourceList::default(); count] },
            log: Vec::new(),
            ledgers: vec![None; count],
            specs: BTreeMap::new(),
            replicas: Vec::new(),
            attempts: Vec::new(),
            trouble: 0,
            excused: vec![BTreeMap::new(); count],
            checks_coverage: true,
            violation: None,
            writes: 0,
        };
        (0..replicas).for_each(|_| world.start_replica());
        world
    }

    pub fn version(&self) -> Version {
        Version(self.log.len() as u64)
    }

    pub fn start_replica(&mut self) {
        let index = self.replicas.len();
        self.replicas.push(Replica {
            desk: Desk::new(index.to_string()),
            cache: Cache::listed(&self.state, self.version()),
            alive: true,
            paused_until: 0,
            watch_stalled_until: BTreeMap::new(),
            reply_delay: 0,
            next_tick: None,
        });
        for quota in 0..self.ledgers.len() {
            if let Some(stored) = self.ledgers[quota].clone() {
                self.tell(index, Event::LedgerChanged(self.state.budgets[quota].uid.clone(), Some(stored)));
            }
        }
    }

    pub fn after(&mut self, delay: Time, step: impl FnOnce(&mut Self) + 'static) {
        self.sequence += 1;
        self.agenda.insert((self.now + delay, self.sequence), Box::new(step));
    }

    /// Runs `step` in a replica: never if it is dead, and late if it is paused.
    pub fn on(&mut self, replica: usize, delay: Time, step: impl FnOnce(&mut Self) + 'static) {
        self.after(delay, move |world| match &world.replicas[replica] {
            Replica { alive: false, .. } => {}
            Replica { paused_until, .. } if *paused_until > world.now => {
                world.on(replica, paused_until - world.now, step)
            }
            _ => step(world),
        });
    }

    pub fn run(&mut self, duration: Time) {
        let end = self.now + duration;
        while let Some(entry) =
            self.agenda.first_entry().filter(|entry| entry.key().0 <= end && self.violation.is_none())
        {
            self.now = entry.key().0;
            entry.remove()(self);
        }
        self.now = end;
    }

    fn instant(&self) -> Instant {
        self.start + Duration::from_millis(self.now)
    }

    pub fn tell(&mut self, index: usize, event: Event) {
        let now = self.instant();
        let replica = &mut self.replicas[index];
        if let Event::LedgerChanged(quota, Some(stored)) | Event::Read(quota, Ok(Some(stored))) = &event {
            replica.desk.learn_spec(quota, stored.version, &self.specs[&stored.version]);
        }
        let actions = replica.desk.handle(event, now, &replica.cache);
        self.act(index, actions);
    }

    fn act(&mut self, index: usize, actions: Vec<Action>) {
        let replica = &mut self.replicas[index];
        let due = replica.desk.tick_interval().map(|interval| self.now + interval.as_millis() as Time);
        if let Some(due) = due.filter(|due| replica.next_tick.is_none_or(|next| *due < next)) {
            replica.next_tick = Some(due);
            self.on(index, due - self.now, move |world| {
                if world.replicas[index].next_tick.take_if(|next| *next == due).is_some() {
                    world.tell(index, Event::Tick);
                }
            });
        }
        for action in actions {
            match action {
                Action::Answer(ticket, outcome) => {
                    self.attempts[ticket.0 as usize].holdup = self.replicas[index].desk.take_holdup(ticket);
                    self.answered(ticket.0 as usize, outcome);
                }
                call => self.call(index, call),
            }
        }
    }

    pub fn create(
        &mut self,
        replica: usize,
        key: ObjectKey,
        (cpu, batch): (usize, bool),
        commit_delay: Option<Time>,
    ) -> usize {
        let uid = self.attempts.len().to_string().as_str().into();
        self.send(replica, Object { key, uid, version: Version(0), cpu, batch }, None, commit_delay)
    }

    pub fn send(&mut self, replica: usize, object: Object, old: Option<Object>, commit_delay: Option<Time>) -> usize {
        let id = self.attempts.len();
        let workload = Workload::object("Pod", &object.key.name);
        let (stamps, claims) = Default::default();
        self.attempts.push(Attempt {
            replica,
            object,
            old,
            workload,
            commit_delay,
            sent: self.now,
            stamps,
            claims,
            outcome: None,
            holdup: None,
            committed: None,
        });
        self.on(replica, 0, move |world| world.evaluate(id));
        id
    }

    /// What the webhook does with a review.
    fn evaluate(&mut self, id: usize) {
        let attempt = &mut self.attempts[id];
        let cache = &self.replicas[attempt.replica].cache;
        let budgets = cache.state.budgets.iter().enumerate();
        let covering = budgets.filter(|(_, budget)| budget.members.contains(attempt.object.key.namespace.as_str()));
        let quotas = covering.filter(|(_, budget)| budget.is_enforced()).map(|(index, budget)| (index, &*budget.quota));
        attempt.claims = (demands(quotas, attempt.object.footprint(), attempt.old.as_ref().map(Object::footprint))
            .into_iter())
        .map(|demand| Charge {
            quota: cache.state.budgets[demand.key].uid.clone(),
            epoch: cache.epochs[demand.key],
            amount: demand.amount,
        })
        .collect();
        attempt.stamps = cache.state.budgets.iter().map(|budget| budget.stamp).collect();
        let request = Request {
            object: attempt.object.key.clone(),
            uid: attempt.object.uid.clone(),
            replaces: attempt.old.as_ref().map(|old| old.version),
            claims: attempt.claims.clone(),
            deadline: self.start + Duration::from_millis(attempt.sent + DEADLINE),
        };
        let (index, workload) = (attempt.replica, attempt.workload.clone());
        let now = self.instant();
        let replica = &mut self.replicas[index];
        let actions = replica.desk.request(Ticket(id as u64), request, workload, now, &replica.cache);
        self.act(index, actions);
    }

    fn answered(&mut self, id: usize, outcome: Outcome) {
        if outcome == Outcome::Outdated {
            return self.on(self.attempts[id].replica, 0, move |world| world.evaluate(id));
        }
        if let Some(delay) = self.attempts[id].commit_delay.filter(|_| outcome == Outcome::Admitted) {
            self.after(delay, move |world| world.commit(id));
        }
        self.attempts[id].outcome = Some((outcome, self.now));
        self.check_coverage();
    }

    fn commit(&mut self, id: usize) {
        let Attempt { object, old, .. } = &self.attempts[id];
        if self.state.objects.get(&object.key).map(|stored| stored.version) != old.as_ref().map(|old| old.version) {
            self.attempts[id].committed = Some(Err(()));
            return;
        }
        self.store(Change::Put(object.clone()));
        self.attempts[id].committed = Some(Ok(self.version()));
        self.check_limits(id);
    }

    /// Makes a request that has just been sent that of a Deployment.
    pub fn own(&mut self, id: usize, deployment: &str, revision: &str) {
        let owner = Owner { kind: "Deployment".into(), name: deployment.into() };
        self.attempts[id].workload = Workload::controller(&owner, revision);
    }

    pub fn delete(&mut self, key: &ObjectKey) {
        if let Some(object) = self.state.objects.get(key).cloned() {
            self.excused.iter_mut().for_each(|excused| drop(excused.remove(&object.uid)));
            self.store(Change::Delete(object));
        }
    }

    pub fn store(&mut self, change: Change) {
        if let Change::Quota(index, _) | Change::Membership(index, ..) = &change {
            self.excused[*index].clear();
        }
        let kind = change.kind();
        self.state.apply(Version(self.version().0 + 1), &change);
        self.log.push(change);
        self.broadcast(kind);
    }

    pub fn was_admitted(&self, id: usize) -> bool {
        matches!(self.attempts[id].outcome, Some((Outcome::Admitted, _)))
    }
}
