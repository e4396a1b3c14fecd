//! Metrics of the ledgers.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use kquota_api::Ledger;
use kquota_controller::{Handle, quota_gauges};
use kquota_evaluators::{ResourceList, Uid};
use kquota_ledger::Failure;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;

#[derive(Clone, Default)]
pub(super) struct Metrics {
    writes: Counter,
    conflicts: Counter,
    errors: Counter,
    held: Arc<Mutex<BTreeMap<Uid, Held>>>,
}

/// The room in one quota's ledger.
#[derive(Clone, Default)]
struct Held {
    reserved: ResourceList,
    overdue: ResourceList,
}

impl Metrics {
    pub(super) fn register(handle: Handle, registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register(
            "ledger_writes",
            "Ledger writes sent",
            metrics.writes.clone(),
        );
        registry.register(
            "ledger_conflicts",
            "Ledger writes that lost to another replica",
            metrics.conflicts.clone(),
        );
        registry.register(
            "ledger_errors",
            "Ledger writes that failed otherwise",
            metrics.errors.clone(),
        );
        registry.register_collector(Box::new(ByQuota {
            handle,
            metrics: metrics.clone(),
        }));
        metrics
    }

    pub(super) fn count_write(&self, failure: Option<Failure>) {
        self.writes.inc();
        match failure {
            Some(Failure::Conflict) => _ = self.conflicts.inc(),
            Some(Failure::Unknown) => _ = self.errors.inc(),
            None => {}
        }
    }

    pub(super) fn put_ledger(&self, quota: &Uid, ledger: &Ledger) {
        let held = Held {
            reserved: ledger.reserved(),
            overdue: ledger.overdue_room(),
        };
        self.held.lock().insert(quota.clone(), held);
    }

    pub(super) fn remove_ledger(&self, quota: &Uid) {
        self.held.lock().remove(quota);
    }
}

/// Makes the series at each scrape, from the quotas that exist.
struct ByQuota {
    handle: Handle,
    metrics: Metrics,
}

impl fmt::Debug for ByQuota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ByQuota")
    }
}

impl Collector for ByQuota {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let quotas = self.handle.observer().snapshot();
        let ledgers = self.metrics.held.lock().clone();
        let mut gauge = |name, help, part: fn(&Held) -> &ResourceList| {
            let mut series = Vec::new();
            for (uid, quota) in &quotas {
                let held = ledgers.get(uid).map_or(ResourceList::none(), part);
                let amounts = quota.status.used.map(|name, _| held.amount(name));
                series.push((&quota.name, amounts));
            }
            let series = series.iter().map(|(quota, amounts)| (*quota, amounts));
            quota_gauges(&mut encoder, (name, help), series)
        };
        gauge(
            "quota_reserved",
            "Room that replicas hold for requests, apart from what is used.",
            |held| &held.reserved,
        )?;
        gauge(
            "quota_overdue",
            "Room that is held for objects which were admitted and have not appeared.",
            |held| &held.overdue,
        )
    }
}
