//! A desk's calls to the API server, which are slow, fail, and take effect after they have failed.

use kquota_evaluators::{ObjectKey, Version};
use kquota_ledger::{Action, Event, Failure, LedgerSpec, StoredLedger};

use super::model::Change;
use super::world::World;

impl World {
    pub(crate) fn call(&mut self, replica: usize, action: Action) {
        let failure = match &action {
            Action::Read(quota) => Event::Read(quota.clone(), Err(Failure::Unknown)),
            Action::Write { quota, .. } => Event::Written(quota.clone(), Err(Failure::Unknown)),
            Action::Seed { quota, kind, .. } => {
                Event::Seeded(quota.clone(), kind.clone(), Err(Failure::Unknown))
            }
            Action::Probe(quota, object) => {
                Event::Probed(quota.clone(), object.clone(), Err(Failure::Unknown))
            }
            Action::Answer(..) => return,
        };
        let namespaces = self.to_list(replica, &action);
        let spec = self.spec_as_stored(replica, &action);
        let there = self.latency();
        let back = self.latency() + self.replicas[replica].reply_delay;
        if self.unlucky() {
            // The caller sees an error. The call is lost, or takes effect, perhaps long afterwards.
            self.on(replica, there + back, move |world| {
                world.tell(replica, failure);
            });
            if let Some(delay) = self
                .rng
                .choice([None, Some(there), Some(there + 2_000), Some(20_000)])
                .flatten()
            {
                self.after(delay, move |world| {
                    drop(world.serve(action, &namespaces, spec));
                });
            }
        } else {
            self.after(there, move |world| {
                let reply = world.serve(action, &namespaces, spec);
                world.on(replica, back, move |world| world.tell(replica, reply));
            });
        }
    }

    fn to_list(&self, replica: usize, action: &Action) -> Vec<String> {
        let Action::Seed { quota, since, .. } = action else {
            return Vec::new();
        };
        self.replicas[replica]
            .cache
            .joined_after(quota, *since)
            .into_iter()
            .map(Into::into)
            .collect()
    }

    fn spec_as_stored(&mut self, replica: usize, action: &Action) -> LedgerSpec {
        let Action::Write { quota, ledger, .. } = action else {
            return LedgerSpec::default();
        };
        let mut spec = self.replicas[replica]
            .desk
            .spec_to_write(quota)
            .unwrap()
            .clone();
        assert_eq!(spec.ledger(), ledger);
        if self.unlucky() {
            // As an earlier release writes it.
            spec = ledger.clone().into();
        }
        spec
    }

    fn serve(&mut self, action: Action, namespaces: &[String], spec: LedgerSpec) -> Event {
        match action {
            Action::Read(quota) => {
                let ledger = self.state.budgets[self.state.index(&quota)].ledger.clone();
                Event::Read(quota, Ok(ledger))
            }
            Action::Write {
                quota,
                base,
                ledger,
            } => {
                self.writes += 1;
                let index = self.state.index(&quota);
                if self.state.budgets[index]
                    .ledger
                    .as_ref()
                    .map(|stored| stored.version)
                    != base
                {
                    return Event::Written(quota, Err(Failure::Conflict));
                }
                let version = Version(self.version().0 + 1);
                self.specs.insert(version, spec);
                self.store(Change::Ledger(index, StoredLedger { version, ledger }));
                self.check_invariant();
                Event::Written(quota, Ok(version))
            }
            Action::Seed { quota, kind, .. } => {
                let is_listed = |key: &ObjectKey| {
                    key.kind == kind && namespaces.iter().any(|name| *name == key.namespace)
                };
                let listed = self
                    .state
                    .objects
                    .values()
                    .filter(|object| is_listed(&object.key));
                let highest = listed
                    .map(|object| object.version)
                    .max()
                    .unwrap_or_default();
                Event::Seeded(quota, kind, Ok(highest))
            }
            Action::Probe(quota, key) => {
                let found = self
                    .state
                    .objects
                    .get(&key)
                    .map(|object| (object.uid.clone(), object.version));
                Event::Probed(quota, key, Ok(found))
            }
            Action::Answer(..) => Event::Tick,
        }
    }
}
