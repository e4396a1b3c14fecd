//! A desk's calls to the API server, which are slow, fail, and take effect after they have failed.

use kquota_controller::ListPlan;
use kquota_evaluators::{GroupResource, Version};
use kquota_ledger::{Action, Event, Failure, LedgerSpec, StoredLedger};
use serde_json::{Value, from_value};

use super::model::Change;
use super::replica::Replica;
use super::world::World;

/// A consistent list on its way.
struct List {
    plan: ListPlan,
    /// Whether earlier lists stand in for the namespaces that it leaves out.
    is_shared: bool,
}

impl World {
    pub(crate) fn call(&mut self, replica: usize, action: Action) {
        // The client confirms the cluster's versions before the first write after an outage.
        if matches!(action, Action::Write { .. }) && self.is_stale(replica) {
            return self.start_over(replica);
        }
        let era = self.era;
        let failure = failure_of(&action);
        let list = self.list_for(replica, &action);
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
                    if world.era == era {
                        drop(world.serve(action, list.as_ref(), spec));
                    }
                });
            }
        } else {
            self.after(there, move |world| {
                let reply = if world.era == era {
                    world.serve(action, list.as_ref(), spec)
                } else {
                    failure
                };
                world.on(replica, back, move |world| {
                    let reply = world.share_list(replica, list, reply);
                    world.tell(replica, reply);
                });
            });
        }
    }

    /// Lists a quota's namespaces with no request waiting, as the controller does for a long list.
    pub(crate) fn list_ahead(&mut self, replica: usize, quota: usize, kind: GroupResource) {
        let cache = &self.replicas[replica].cache;
        let plan = cache.plan_list(&kind, cache.unlisted(&self.state.budgets[quota].uid, &kind));
        let (there, back) = (self.latency(), self.latency());
        self.after(there, move |world| {
            let highest = world.highest_version(&kind, &plan);
            world.on(replica, back, move |world| {
                world.replicas[replica].cache.note_list(plan, highest);
            });
        });
    }

    fn list_for(&mut self, replica: usize, action: &Action) -> Option<List> {
        let Action::Seed { quota, kind, since } = action else {
            return None;
        };
        let Replica { desk, cache, .. } = &self.replicas[replica];
        let is_shared = !desk.needs_fresh_list(quota, kind);
        let namespaces = if is_shared {
            cache.unlisted(quota, kind)
        } else {
            cache.joined_after(quota, *since)
        };
        self.listed_namespaces += namespaces.len();
        let plan = cache.plan_list(kind, namespaces);
        Some(List { plan, is_shared })
    }

    fn highest_version(&self, kind: &GroupResource, plan: &ListPlan) -> Version {
        let mut highest = Version(0);
        for (key, object) in &self.state.objects {
            let namespaces = plan.namespaces.as_ref();
            if key.kind == *kind && namespaces.is_none_or(|all| all.contains(&key.namespace)) {
                highest = highest.max(object.version);
            }
        }
        highest
    }

    /// Tells the cache of a list, and returns what the desk hears.
    fn share_list(&mut self, replica: usize, list: Option<List>, reply: Event) -> Event {
        match (list, reply) {
            (Some(List { plan, is_shared }), Event::Seeded(quota, kind, Ok(own))) => {
                let of_all = self.replicas[replica].cache.note_list(plan, own);
                let highest = if is_shared { own.max(of_all) } else { own };
                Event::Seeded(quota, kind, Ok(highest))
            }
            (_, reply) => reply,
        }
    }

    fn spec_as_stored(&mut self, replica: usize, action: &Action) -> LedgerSpec {
        let Action::Write { quota, ledger, .. } = action else {
            return LedgerSpec::default();
        };
        let spec = self.replicas[replica]
            .desk
            .spec_to_write(quota)
            .unwrap()
            .clone();
        assert_eq!(spec.ledger(), ledger);
        spec
    }

    fn serve(&mut self, action: Action, list: Option<&List>, spec: LedgerSpec) -> Event {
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
                let highest = self.highest_version(&kind, &list.unwrap().plan);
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
            Action::Audit(quota, kind, seen) => {
                let version = |item: &Value| {
                    from_value::<Version>(item["metadata"]["resourceVersion"].clone()).unwrap()
                };
                let highest = self.state.list(&kind).iter().map(version).max();
                let listed = (seen > self.version()).then(|| highest.unwrap_or_default());
                Event::Audited(quota, kind, Ok(listed))
            }
            Action::Answer(..) | Action::StartOver => panic!("no call"),
        }
    }
}

fn failure_of(action: &Action) -> Event {
    let failure = Failure::Unknown;
    match action {
        Action::Read(quota) => Event::Read(quota.clone(), Err(failure)),
        Action::Write { quota, .. } => Event::Written(quota.clone(), Err(failure)),
        Action::Seed { quota, kind, .. } => {
            Event::Seeded(quota.clone(), kind.clone(), Err(failure))
        }
        Action::Probe(quota, object) => Event::Probed(quota.clone(), object.clone(), Err(failure)),
        Action::Audit(quota, kind, _) => Event::Audited(quota.clone(), kind.clone(), Err(failure)),
        Action::Answer(..) | Action::StartOver => panic!("no call"),
    }
}
