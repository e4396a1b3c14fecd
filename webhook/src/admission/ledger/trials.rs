//! Tries the ledgers that are in doubt, so that a quota is not `Ready` while it can admit nothing.
//!
//! Requests alone would not do: one failure may be chance, and none may come after the fault has
//! gone.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kquota_controller::LedgerTrial;
use kquota_evaluators::Uid;
use tokio::time::sleep;

use super::{LedgerDriver, store};

const INTERVAL: Duration = Duration::from_secs(2);

pub(crate) async fn try_doubted_ledgers(driver: Arc<LedgerDriver>) -> Infallible {
    let handle = &driver.handle;
    let mut tried = BTreeSet::<Uid>::new();
    loop {
        sleep(INTERVAL).await;
        let mut doubted = std::mem::take(&mut *driver.failed.lock());
        doubted.extend(handle.read().reported_ledgers());
        doubted.retain(|quota| handle.read().quota(quota).is_some());
        for quota in tried.difference(&doubted) {
            handle.set_ledger_trial(quota, None);
        }
        for quota in &doubted {
            let trial = match store::try_out(handle, quota).await {
                Err(error) if !error.is_conflict() => {
                    driver.failed.lock().insert(quota.clone());
                    LedgerTrial::Failed(error.to_string())
                }
                _ => LedgerTrial::Passed,
            };
            handle.set_ledger_trial(quota, Some(trial));
        }
        tried = doubted;
    }
}
