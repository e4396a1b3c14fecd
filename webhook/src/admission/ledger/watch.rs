//! Shows every ledger to the driver, which is how a replica learns of wants and of abandoned holds.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use kquota_api::{Ledger, QuotaLedger};
use kquota_client::Change;
use kquota_controller::Handle;
use kquota_evaluators::Uid;
use kquota_evaluators::stored::Meta;
use kquota_ledger::Event;
use serde_json::value::RawValue;

use super::orphans::{self, KnownLedgers};
use super::{LedgerDriver, store};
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
    let on_change = |change: Change<QuotaLedger>| match change {
        Change::Replaced(listed, _) => {
            watcher.replace(listed);
            readiness.set(None);
        }
        Change::Put(ledger, _) => watcher.put(ledger),
        Change::Deleted(ledger, _) => watcher.remove(ledger.quota_uid()),
        Change::Failed(error) => readiness.set(Some(format!("{}: {error}", Ledger::RESOURCE))),
        _ => {}
    };
    let ledgers = store::ledgers(&handle);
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
    fn replace(&self, listed: Vec<QuotaLedger>) {
        let mut gone: BTreeSet<_> = self.known.lock().keys().cloned().collect();
        for ledger in listed {
            gone.remove(&ledger.quota_uid());
            self.put(ledger);
        }
        for quota in gone {
            self.remove(quota);
        }
    }

    fn put(&self, ledger: QuotaLedger) {
        let quota = ledger.quota_uid();
        self.known
            .lock()
            .entry(quota.clone())
            .or_insert_with(|| ledger.quota_name());
        self.driver.metrics.put_ledger(&quota, &ledger.spec);
        let stored = store::stored(ledger);
        self.driver.tell(Event::LedgerChanged(quota, Some(stored)));
    }

    fn remove(&self, quota: Uid) {
        self.known.lock().remove(&quota);
        self.driver.metrics.remove_ledger(&quota);
        self.driver.tell(Event::LedgerChanged(quota, None));
    }
}

fn parse(raw: &RawValue) -> Option<QuotaLedger> {
    let name = || Meta::of(raw).unwrap_or_default().name;
    let warn = |_: &_| tracing::warn!(ledger = %name(), "a ledger is malformed");
    serde_json::from_str(raw.get()).inspect_err(warn).ok()
}
