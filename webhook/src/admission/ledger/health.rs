//! Checks the ledgers that have failed a call, so that a quota is not `Ready` while it can admit
//! nothing.
//!
//! Requests alone would not do: one failure may be chance, and none may come after the fault has
//! gone.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kquota_controller::LedgerHealth;
use kquota_evaluators::Uid;
use tokio::time::sleep;

use super::{LedgerDriver, store};

const INTERVAL: Duration = Duration::from_secs(2);

pub(crate) async fn check_failing_ledgers(driver: Arc<LedgerDriver>) -> Infallible {
    let handle = &driver.handle;
    let mut checked = BTreeSet::<Uid>::new();
    loop {
        sleep(INTERVAL).await;
        let mut failing = std::mem::take(&mut *driver.failed.lock());
        failing.extend(handle.read().reported_ledgers());
        failing.retain(|quota| handle.read().quota(quota).is_some());
        for quota in checked.difference(&failing) {
            handle.set_ledger_health(quota, None);
        }
        for quota in &failing {
            let health = match store::check_writable(handle, quota).await {
                Err(error) if !error.is_conflict() => {
                    driver.failed.lock().insert(quota.clone());
                    LedgerHealth::Unwritable(error.to_string())
                }
                _ => LedgerHealth::Writable,
            };
            handle.set_ledger_health(quota, Some(health));
        }
        checked = failing;
    }
}
