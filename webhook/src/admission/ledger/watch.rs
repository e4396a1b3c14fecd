//! Shows every ledger to the driver, which is how a replica learns of wants and of abandoned holds.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use kquota_client::{Change, Collection, QuotaLedger, version_of};
use kquota_controller::{Handle, Meta};
use kquota_evaluators::{Uid, Version};
use kquota_ledger::{Event, Ledger};
use serde_json::value::RawValue;

use super::LedgerDriver;
use super::orphans::{self, KnownLedgers};
use crate::readiness::Readiness;

pub(crate) async fn follow_ledgers(
    handle: Handle,
    driver: Arc<LedgerDriver>,
    readiness: Readiness,
) -> Infallible {
    let watcher = LedgerWatcher {
        driver,
        known: KnownLedgers::default(),
    };
    let on_change = |change: Change<(Version, QuotaLedger)>| match change {
        Change::Replaced(listed, _) => {
            watcher.replace(&listed);
            readiness.set(None);
        }
        Change::Put((version, ledger), _) => watcher.put(version, &ledger),
        Change::Deleted((_, ledger), _) => watcher.remove(ledger.quota_uid()),
        Change::Failed(error) => readiness.set(Some(format!("{}: {error}", Ledger::KIND))),
        _ => {}
    };
    let ledgers = Collection::of::<QuotaLedger>(Some(&handle.settings().namespace));
    tokio::select! {
        never = handle.api().follow_as(&ledgers, parse, on_change) => never,
        never = orphans::collect(&handle, &watcher.known) => never,
    }
}

struct LedgerWatcher {
    driver: Arc<LedgerDriver>,
    known: KnownLedgers,
}

impl LedgerWatcher {
    fn replace(&self, listed: &[(Version, QuotaLedger)]) {
        let mut gone: BTreeSet<_> = self.known.lock().keys().cloned().collect();
        for (version, ledger) in listed {
            gone.remove(&ledger.quota_uid());
            self.put(*version, ledger);
        }
        for quota in gone {
            self.remove(quota);
        }
    }

    fn put(&self, version: Version, ledger: &QuotaLedger) {
        let quota = ledger.quota_uid();
        self.known
            .lock()
            .entry(quota.clone())
            .or_insert_with(|| ledger.quota_name());
        self.driver.metrics.put_ledger(&quota, &ledger.spec);
        let stored = self.driver.learn(&quota, version, &ledger.spec);
        self.driver.tell(Event::LedgerChanged(quota, Some(stored)));
    }

    fn remove(&self, quota: Uid) {
        self.known.lock().remove(&quota);
        self.driver.metrics.remove_ledger(&quota);
        self.driver.tell(Event::LedgerChanged(quota, None));
    }
}

fn parse(raw: &RawValue) -> Option<(Version, QuotaLedger)> {
    let Ok(ledger) = serde_json::from_str(raw.get()) else {
        tracing::warn!(ledger = %Meta::of(raw).unwrap_or_default().name, "a ledger is malformed");
        return None;
    };
    Some((version_of(&ledger).ok()?, ledger))
}
