//! Each replica's watches, which lag, stall, fail, and list again.

use kquota_client::{Error, Update};
use kquota_controller::Notice;
use kquota_evaluators::{GroupResource, Version};
use kquota_ledger::Event;
use kquota_webhook::simulation::event_of;
use serde_json::value::to_raw_value;

use super::model::{Change, LEDGERS, Time, watched_kinds};
use super::object::CONFIG_MAPS;
use super::world::World;

impl World {
    pub(crate) fn broadcast(&mut self, kind: &GroupResource) {
        for replica in 0..self.replicas.len() {
            let lag = self.latency();
            self.deliver(replica, kind.clone(), self.version(), lag);
        }
    }

    /// As a replica starts: it learns from the quotas what else to list.
    pub(crate) fn list_everything(&mut self, replica: usize) {
        let membership = [GroupResource::NAMESPACES, GroupResource::CLUSTER_QUOTAS];
        let others = watched_kinds().filter(|kind| !membership.contains(kind));
        for kind in membership.iter().cloned().chain(others) {
            self.begin_list(replica, &kind);
            self.replicas[replica].watch(&kind).position = self.version();
            self.update(replica, &kind, Update::Listed(self.version()));
        }
    }

    /// The kind is not synced from now on, until it is listed again after `duration`.
    pub(crate) fn fail_watch(&mut self, replica: usize, kind: GroupResource, duration: Time) {
        let interruption = self.interrupt(replica, &kind);
        self.update(replica, &kind, Update::Failed(&Error::Timeout));
        self.on(replica, duration, move |world| {
            if world.replicas[replica].watch(&kind).interruption == interruption {
                world.relist(replica, kind);
            }
        });
    }

    /// Takes a watch to the present in one list, which shows none of the changes in the gap. The
    /// cache serves requests while the list is being read, and between any two objects that it
    /// takes in.
    pub(crate) fn relist(&mut self, replica: usize, kind: GroupResource) {
        // The list is of an earlier version than the watch had reached.
        if self.is_stale(replica) {
            return self.start_over(replica);
        }
        let interruption = self.interrupt(replica, &kind);
        let version = self.version();
        self.begin_list(replica, &kind);
        let duration = self.latency();
        self.on(replica, duration, move |world| {
            if world.replicas[replica].watch(&kind).interruption != interruption {
                return;
            }
            world.replicas[replica].watch(&kind).position = version;
            if kind != LEDGERS {
                let cache = &mut world.replicas[replica].cache;
                let notices = cache.begin(&kind, Update::Listed(version));
                world.notify(replica, notices);
            }
            world.take_in_list(replica, kind, interruption);
        });
    }

    fn take_in_list(&mut self, replica: usize, kind: GroupResource, interruption: Option<u64>) {
        if self.replicas[replica].watch(&kind).interruption != interruption {
            return;
        }
        let Some(notices) = self.replicas[replica].cache.work_off(&kind) else {
            self.replicas[replica].watch(&kind).interruption = None;
            return self.deliver(replica, kind, self.version(), 0);
        };
        self.notify(replica, notices);
        let pause = self.rng.u64(self.list_pause.clone());
        self.on(replica, pause, move |world| {
            world.take_in_list(replica, kind, interruption);
        });
    }

    pub(crate) fn notify(&mut self, replica: usize, notices: Vec<Notice>) {
        for notice in notices {
            if matches!(notice, Notice::QuotaChanged(_)) {
                self.follow_terms(replica);
                self.date_bindings(replica);
            }
            self.tell(replica, event_of(notice));
        }
    }

    /// Reads the version of namespaces if a quota has come to bind anew. No read could be earlier.
    pub(crate) fn date_bindings(&mut self, replica: usize) {
        let Some(epoch) = self.replicas[replica].cache.last_undated_binding() else {
            return;
        };
        let version = self.version();
        self.replicas[replica].cache.date_bindings(epoch, version);
    }

    /// Lists each kind again whose fields the quotas' Meters now read otherwise, once its watch is not
    /// stalled.
    fn follow_terms(&mut self, replica: usize) {
        for kind in [GroupResource::PODS, CONFIG_MAPS] {
            if !self.replicas[replica].cache.has_other_terms(&kind) {
                continue;
            }
            let stalled = self.replicas[replica].watch(&kind).stalled_until;
            let delay = self.latency() + stalled.saturating_sub(self.now);
            self.on(replica, delay, move |world| {
                if world.replicas[replica].cache.has_other_terms(&kind) {
                    world.relist(replica, kind);
                }
            });
        }
    }

    /// Brings one watch of one replica up to `version`.
    fn deliver(&mut self, replica: usize, kind: GroupResource, version: Version, lag: Time) {
        self.on(replica, lag, move |world| {
            let watch = world.replicas[replica].watch(&kind);
            if watch.interruption.is_some() {
                return;
            }
            if watch.stalled_until > world.now {
                let rest = watch.stalled_until - world.now;
                return world.deliver(replica, kind, version, rest);
            }
            let behind = watch.position.0..version.0;
            if world.unlucky() {
                return world.relist(replica, kind);
            }
            for position in behind {
                world.show(replica, &kind, Version(position + 1));
            }
        });
    }

    fn show(&mut self, replica: usize, kind: &GroupResource, version: Version) {
        self.replicas[replica].watch(kind).position = version;
        let (change, json) = &self.log[version.0 as usize - 1];
        let update = match change {
            _ if change.kind() != *kind => return,
            Change::Ledger(index, stored) => {
                let event = Event::LedgerChanged(
                    self.state.quotas[*index].uid.clone(),
                    Some(stored.clone()),
                );
                return self.tell(replica, event);
            }
            Change::Delete(_) => Update::Deleted(json, version),
            _ => Update::Put(json, version),
        };
        let notices = self.replicas[replica].cache.apply(kind, update);
        self.notify(replica, notices);
    }

    pub(crate) fn interrupt(&mut self, replica: usize, kind: &GroupResource) -> Option<u64> {
        // A watcher takes no further step until it has taken in its last list.
        while let Some(notices) = self.replicas[replica].cache.work_off(kind) {
            self.notify(replica, notices);
        }
        let interruption = Some(self.next_number());
        self.replicas[replica].watch(kind).interruption = interruption;
        interruption
    }

    fn begin_list(&mut self, replica: usize, kind: &GroupResource) {
        if *kind == LEDGERS {
            for index in 0..self.state.quotas.len() {
                let quota = &self.state.quotas[index];
                if quota.ledger.is_some() {
                    self.tell(
                        replica,
                        Event::LedgerChanged(quota.uid.clone(), quota.ledger.clone()),
                    );
                }
            }
            return;
        }
        self.update(replica, kind, Update::Listing);
        for item in self.state.list(kind) {
            self.update(replica, kind, Update::Item(&to_raw_value(&item).unwrap()));
        }
    }

    fn update(&mut self, replica: usize, kind: &GroupResource, update: Update) {
        // Ledgers go straight to the manager.
        if *kind != LEDGERS {
            let notices = self.replicas[replica].cache.apply(kind, update);
            self.notify(replica, notices);
        }
    }
}
