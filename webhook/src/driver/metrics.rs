//! Metrics of the ledgers.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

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
    reserved: Arc<Mutex<BTreeMap<Uid, ResourceList>>>,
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
        registry.register_collector(Box::new(Reserved {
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

    pub(super) fn set_reserved(&self, quota: &Uid, reserved: Option<ResourceList>) {
        match reserved {
            Some(reserved) => self.reserved.lock().insert(quota.clone(), reserved),
            None => self.reserved.lock().remove(quota),
        };
    }
}

/// Its series are made at each scrape, from the quotas that exist.
struct Reserved {
    handle: Handle,
    metrics: Metrics,
}

impl fmt::Debug for Reserved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reserved")
    }
}

impl Collector for Reserved {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let quotas = self.handle.observer().snapshot();
        let mut reserved = self.metrics.reserved.lock().clone();
        let mut series = Vec::new();
        for (uid, quota) in &quotas {
            let held = reserved.remove(uid).unwrap_or_default();
            series.push((
                &quota.name,
                quota.status.used.map(|name, _| held.amount(name)),
            ));
        }
        let about = (
            "quota_reserved",
            "Room that replicas hold for requests, apart from what is used.",
        );
        quota_gauges(
            &mut encoder,
            about,
            series.iter().map(|(name, amounts)| (*name, amounts)),
        )
    }
}
