//! A manager's calls to the API server, which are slow, fail, and take effect after they have failed.

use kquota_controller::ListPlan;
use kquota_evaluators::{GroupResource, Version};
use kquota_ledger::{Action, Event, Failure, ListScope, StoredLedger};
use serde_json::{Value, from_value};

use super::model::Change;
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
        if matches!(action, Action::WriteLedger { .. }) && self.is_stale(replica) {
            return self.start_over(replica);
        }
        let era = self.era;
        let failure = failure_of(&action);
        let list = self.list_for(replica, &action);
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
                        drop(world.serve(action, list.as_ref()));
                    }
                });
            }
        } else {
            self.after(there, move |world| {
                let reply = if world.era == era {
                    world.serve(action, list.as_ref())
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
        let plan = cache.plan_list(&kind, cache.unlisted(&self.state.quotas[quota].uid, &kind));
        let (there, back) = (self.latency(), self.latency());
        self.after(there, move |world| {
            let highest = world.highest_version(&kind, &plan);
            world.on(replica, back, move |world| {
                world.replicas[replica].cache.note_list(plan, highest);
            });
        });
    }

    fn list_for(&mut self, replica: usize, action: &Action) -> Option<List> {
        let Action::List(quota, kind, scope) = action else {
            return None;
        };
        let cache = &self.replicas[replica].cache;
        let is_shared = *scope == ListScope::Unlisted;
        let namespaces = if is_shared {
            cache.unlisted(quota, kind)
        } else {
            cache.namespaces_of(quota)
        };
        self.listed_namespaces += namespaces.len();
        let plan = cache.plan_list(kind, namespaces);
        Some(List { plan, is_shared })
    }

    fn highest_version(&self, kind: &GroupResource, plan: &ListPlan) -> Version {
        let mut highest = Version(0);
        for (key, object) in &self.state.objects {
            let namespaces = plan.namespaces.as_ref();
            if key.resource == *kind && namespaces.is_none_or(|all| all.contains(&key.namespace)) {
                highest = highest.max(object.version);
            }
        }
        highest
    }

    /// Tells the cache of a list, and returns what the manager hears.
    fn share_list(&mut self, replica: usize, list: Option<List>, reply: Event) -> Event {
        match (list, reply) {
            (Some(List { plan, is_shared }), Event::Listed(quota, kind, Ok(own))) => {
                let of_all = self.replicas[replica].cache.note_list(plan, own);
                let highest = if is_shared { own.max(of_all) } else { own };
                Event::Listed(quota, kind, Ok(highest))
            }
            (_, reply) => reply,
        }
    }

    fn serve(&mut self, action: Action, list: Option<&List>) -> Event {
        match action {
            Action::ReadLedger(quota) => {
                let ledger = self.state.quotas[self.state.index(&quota)].ledger.clone();
                Event::LedgerRead(quota, Ok(ledger))
            }
            Action::WriteLedger {
                quota,
                base,
                ledger,
            } => {
                self.writes += 1;
                let index = self.state.index(&quota);
                if self.state.quotas[index]
                    .ledger
                    .as_ref()
                    .map(|stored| stored.version)
                    != base
                {
                    return Event::LedgerWritten(quota, Err(Failure::Conflict));
                }
                let version = Version(self.version().0 + 1);
                self.store(Change::Ledger(index, StoredLedger { version, ledger }));
                self.check_invariant();
                Event::LedgerWritten(quota, Ok(version))
            }
            Action::List(quota, kind, _) => {
                let highest = self.highest_version(&kind, &list.unwrap().plan);
                Event::Listed(quota, kind, Ok(highest))
            }
            Action::ReadObject(quota, key) => {
                let found = self
                    .state
                    .objects
                    .get(&key)
                    .map(|object| (object.uid.clone(), object.version));
                Event::ObjectRead(quota, key, Ok(found))
            }
            Action::CheckSeen(quota, kind, seen) => {
                let version = |item: &Value| {
                    from_value::<Version>(item["metadata"]["resourceVersion"].clone()).unwrap()
                };
                let highest = self.state.list(&kind).iter().map(version).max();
                let listed = (seen > self.version()).then(|| highest.unwrap_or_default());
                Event::SeenChecked(quota, kind, Ok(listed))
            }
            Action::Answer(..) | Action::StartOver => panic!("no call"),
        }
    }
}

fn failure_of(action: &Action) -> Event {
    let failure = Failure::Unknown;
    match action {
        Action::ReadLedger(quota) => Event::LedgerRead(quota.clone(), Err(failure)),
        Action::WriteLedger { quota, .. } => Event::LedgerWritten(quota.clone(), Err(failure)),
        Action::List(quota, kind, _) => Event::Listed(quota.clone(), kind.clone(), Err(failure)),
        Action::ReadObject(quota, object) => {
            Event::ObjectRead(quota.clone(), object.clone(), Err(failure))
        }
        Action::CheckSeen(quota, kind, _) => {
            Event::SeenChecked(quota.clone(), kind.clone(), Err(failure))
        }
        Action::Answer(..) | Action::StartOver => panic!("no call"),
    }
}
