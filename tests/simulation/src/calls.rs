//! Calls and watches between replicas and the API server, with their faults.

use kquota_evaluators::{GroupResource, Version};
use kquota_ledger::{Action, Event, Failure, LedgerSpec, StoredLedger};

use super::model::Change;
use super::world::{Time, World};

impl World {
    pub fn unlucky(&mut self) -> bool {
        self.rng.u32(0..100) < self.trouble
    }

    fn latency(&mut self) -> Time {
        if self.unlucky() { self.rng.u64(0..1_500) } else { self.rng.u64(1..6) }
    }

    pub fn call(&mut self, replica: usize, action: Action) {
        let failure = match &action {
            Action::Read(quota) => Event::Read(quota.clone(), Err(Failure::Unknown)),
            Action::Write { quota, .. } => Event::Written(quota.clone(), Err(Failure::Unknown)),
            Action::Seed { quota, kind, .. } => Event::Seeded(quota.clone(), kind.clone(), Err(Failure::Unknown)),
            Action::Probe(quota, object) => Event::Probed(quota.clone(), object.clone(), Err(Failure::Unknown)),
            Action::Answer(..) => return,
        };
        let namespaces = self.to_list(replica, &action);
        let spec = self.spec_as_stored(replica, &action);
        let (there, back) = (self.latency(), self.latency() + self.replicas[replica].reply_delay);
        if self.unlucky() {
            // The caller sees an error. The call is lost, or takes effect, perhaps long afterwards.
            self.on(replica, there + back, move |world| world.tell(replica, failure));
            if let Some(delay) = self.rng.choice([None, Some(there), Some(there + 2_000), Some(20_000)]).flatten() {
                self.after(delay, move |world| drop(world.serve(action, &namespaces, spec)));
            }
        } else {
            self.after(there, move |world| {
                let reply = world.serve(action, &namespaces, spec);
                world.on(replica, back, move |world| world.tell(replica, reply));
            });
        }
    }

    fn to_list(&self, replica: usize, action: &Action) -> Vec<&'static str> {
        let Action::Seed { quota, since, .. } = action else { return Vec::new() };
        let (cache, index) = (&self.replicas[replica].cache, self.state.index(quota));
        let members = cache.state.budgets[index].members.iter().copied();
        members.filter(|namespace| Some(cache.joined[index][namespace]) > *since).collect()
    }

    fn spec_as_stored(&mut self, replica: usize, action: &Action) -> LedgerSpec {
        let Action::Write { quota, ledger, .. } = action else { return LedgerSpec::default() };
        let mut spec = self.replicas[replica].desk.spec_to_write(quota).unwrap().clone();
        assert_eq!(spec.ledger(), ledger);
        if self.unlucky() {
            // As an earlier release writes it.
            spec = ledger.clone().into();
        }
        spec
    }

    fn serve(&mut self, action: Action, namespaces: &[&str], spec: LedgerSpec) -> Event {
        match action {
            Action::Read(quota) => Event::Read(quota.clone(), Ok(self.ledgers[self.state.index(&quota)].clone())),
            Action::Write { quota, base, ledger } => {
                self.writes += 1;
                let index = self.state.index(&quota);
                if self.ledgers[index].as_ref().map(|stored| stored.version) != base {
                    return Event::Written(quota, Err(Failure::Conflict));
                }
                let stored = StoredLedger { version: Version(self.version().0 + 1), ledger };
                self.specs.insert(stored.version, spec);
                self.ledgers[index] = Some(stored.clone());
                self.store(Change::Ledger(index, stored));
                self.check_coverage();
                Event::Written(quota, Ok(self.version()))
            }
            Action::Seed { quota, kind, .. } => {
                let objects = self.state.objects.values();
                let listed = objects.filter(|o| o.key.kind == kind && namespaces.contains(&o.key.namespace.as_str()));
                let highest = listed.map(|object| object.version).max().unwrap_or_default();
                Event::Seeded(quota, kind, Ok(highest))
            }
            Action::Probe(quota, key) => {
                let found = self.state.objects.get(&key).map(|object| (object.uid.clone(), object.version));
                Event::Probed(quota, key, Ok(found))
            }
            Action::Answer(..) => Event::Tick,
        }
    }

    pub fn broadcast(&mut self, kind: GroupResource) {
        for replica in 0..self.replicas.len() {
            let lag = self.latency();
            self.deliver(replica, kind.clone(), self.version(), lag);
        }
    }

    /// Brings one watch of one replica up to `version`: event by event, or in one relist that shows none of them.
    fn deliver(&mut self, replica: usize, kind: GroupResource, version: Version, lag: Time) {
        self.on(replica, lag, move |world| {
            let stalled_until = world.replicas[replica].watch_stalled_until.get(&kind).copied().unwrap_or(0);
            if stalled_until > world.now {
                return world.deliver(replica, kind, version, stalled_until - world.now);
            }
            let relists = world.unlucky();
            let end = if relists { world.version() } else { version };
            let mut kept = Vec::new();
            for position in world.replicas[replica].cache.progress[&kind].0..end.0 {
                let change = &world.log[position as usize];
                if change.kind() == kind {
                    match world.replicas[replica].cache.apply(Version(position + 1), change) {
                        Event::Observed { .. } if relists => {}
                        event if relists => kept.push(event),
                        event => world.tell(replica, event),
                    }
                }
            }
            kept.into_iter().chain(relists.then_some(Event::Resynced)).for_each(|event| world.tell(replica, event));
        });
    }
}
