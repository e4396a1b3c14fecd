//! One simulated replica: its production parts, and the faults that it is under.

use std::collections::BTreeMap;

use kquota_controller::{Replay, ResourceQuotas};
use kquota_evaluators::{GroupResource, Version};
use kquota_ledger::{RequestId, ReservationManager};
use kquota_webhook::simulation::{Pending, Write};

use super::model::{DEPLOYMENTS, Time, Versions, watched_kinds};
use super::object::kubernetes_version;

pub(crate) struct Replica {
    pub manager: ReservationManager,
    pub cache: Replay,
    pub resource_quotas: ResourceQuotas,
    pub watches: BTreeMap<GroupResource, Watch>,
    /// The requests that its manager has yet to answer.
    pub asking: BTreeMap<RequestId, Asking>,
    pub alive: bool,
    /// How many restores there had been when it started.
    pub era: u32,
    /// Whether a restore has since undone a change to the quotas.
    pub is_misled: bool,
    pub paused_until: Time,
    /// How much longer than usual replies take to reach it.
    pub reply_delay: Time,
    pub next_tick: Option<Time>,
}

pub(crate) struct Asking {
    pub attempt: usize,
    pub write: Write,
    pub pending: Pending,
}

#[derive(Default)]
pub(crate) struct Watch {
    /// It has shown every change up to this.
    pub position: Version,
    pub stalled_until: Time,
    /// While it is down or listing, it shows no change. The number tells one such time from the
    /// next.
    pub interruption: Option<u64>,
}

impl Replica {
    pub(crate) fn new(name: String, era: u32) -> Self {
        let mut cache = Replay::default();
        cache.learn_version(kubernetes_version());
        Self {
            manager: ReservationManager::new(name),
            cache,
            watches: watched_kinds()
                .map(|kind| (kind, Watch::default()))
                .collect(),
            asking: BTreeMap::new(),
            resource_quotas: ResourceQuotas::default(),
            alive: true,
            era,
            is_misled: false,
            paused_until: 0,
            reply_delay: 0,
            next_tick: None,
        }
    }

    pub(crate) fn watch(&mut self, kind: &GroupResource) -> &mut Watch {
        self.watches.get_mut(kind).unwrap()
    }

    pub(crate) fn watched(&self) -> Versions {
        Versions {
            quotas: self.watches[&GroupResource::CLUSTER_QUOTAS].position,
            namespaces: self.watches[&GroupResource::NAMESPACES].position,
            workloads: self.watches[&DEPLOYMENTS].position,
        }
    }
}
