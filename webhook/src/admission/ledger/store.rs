//! Reads and writes QuotaLedger objects.

use kquota_api::{Ledger, QuotaLedger};
use kquota_client::{Collection, Error};
use kquota_controller::Handle;
use kquota_evaluators::{Uid, Version};
use kquota_ledger::StoredLedger;

pub(crate) fn ledgers(handle: &Handle) -> Collection {
    Collection::of::<QuotaLedger>(Some(&handle.settings().namespace))
}

pub(super) fn stored(object: QuotaLedger) -> StoredLedger {
    StoredLedger {
        version: Version::of(&object.metadata),
        ledger: object.spec,
    }
}

pub(super) async fn read(handle: &Handle, quota: &Uid) -> Result<Option<StoredLedger>, Error> {
    let name = quota.to_string();
    let object = handle.api().get(&ledgers(handle), &name).await?;
    Ok(object.map(stored))
}

/// A compare-and-swap on `base`, or a create. `None` if there is no quota left to create it for.
pub(super) async fn write(
    handle: &Handle,
    quota: &Uid,
    base: Option<Version>,
    ledger: Ledger,
) -> Result<Option<Version>, Error> {
    let (api, ledgers) = (handle.api(), &ledgers(handle));
    // Never over: a replica must gain no room by a state that a restore of etcd has undone.
    api.confirm_versions().await?;
    if let Some(base) = base {
        let name = quota.to_string();
        let written = api.compare_and_swap(ledgers, &name, base, "spec", &ledger);
        return written.await.map(Some);
    }
    match new_object(handle, quota, ledger)? {
        Some(object) => api.create(ledgers, &object).await.map(Some),
        None => Ok(None),
    }
}

/// Reads a ledger, and makes a dry run of the write that would follow.
pub(super) async fn check_writable(handle: &Handle, quota: &Uid) -> Result<(), Error> {
    let (api, ledgers) = (handle.api(), &ledgers(handle));
    api.confirm_versions().await?;
    if read(handle, quota).await?.is_some() {
        api.dry_run_patch(ledgers, &quota.to_string()).await?;
    } else if let Some(object) = new_object(handle, quota, Ledger::default())? {
        api.dry_run_create(ledgers, &object).await?;
    }
    Ok(())
}

/// `None` if the quota is gone.
fn new_object(handle: &Handle, quota: &Uid, ledger: Ledger) -> Result<Option<QuotaLedger>, Error> {
    let cache = handle.read();
    let name = cache.quota(quota).map(|tracked| tracked.quota().name());
    let object = name.map(|name| QuotaLedger::for_quota(quota, name, ledger));
    Ok(object.transpose()?)
}
