//! Keeps the pods' addresses up to date, and says who connects from one.

use std::net::IpAddr;

use kquota_evaluators::{GroupResource, PodNetwork};

use super::addresses::Caller;
use super::{Cache, SyncState};

impl Cache {
    /// Who connects from an address. While the watch on pods is failing, it goes by what that
    /// showed last.
    pub fn caller(&self, address: IpAddr) -> Caller {
        if self.awaits_pod_addresses() {
            return Caller::Unknown;
        }
        self.addresses.caller(address)
    }

    /// Whether the addresses are needed, and the first list of pods is still to come. Without the
    /// right to list pods it never would, and to wait would close every `Deny` quota's namespaces.
    pub fn awaits_pod_addresses(&self) -> bool {
        let pods = self.resources.get(&GroupResource::PODS);
        self.needs_pod_addresses
            && pods.is_none_or(|pods| {
                let is_syncing = matches!(pods.watch.sync_state, SyncState::Syncing(_));
                is_syncing && !pods.watch.was_listed()
            })
    }

    pub(super) fn follow_addresses(&mut self, namespace: &str, old: &PodNetwork, new: &PodNetwork) {
        if old == new {
            return;
        }
        let owner = if self.is_exempt(namespace) {
            Caller::Cluster
        } else {
            Caller::Tenant
        };
        self.addresses.count(new, owner, 1);
        self.addresses.count(old, owner, -1);
    }
}
