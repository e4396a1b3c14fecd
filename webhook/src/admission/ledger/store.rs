//! Reads and writes QuotaLedger objects.

use kquota_client::{
    Error, QuotaLedger, compare_and_swap, dry_run_params, post_params, try_patch, version_of,
};
use kquota_controller::Handle;
use kquota_evaluators::{Uid, Version};
use kquota_ledger::LedgerSpec;

pub(super) fn api(handle: &Handle) -> kube::Api<QuotaLedger> {
    handle.api().namespaced(&handle.settings().namespace)
}

pub(super) async fn read(
    handle: &Handle,
    quota: &Uid,
) -> Result<Option<(Version, QuotaLedger)>, Error> {
    let Some(ledger) = api(handle).get_opt(quota.as_str()).await? else {
        return Ok(None);
    };
    Ok(Some((version_of(&ledger)?, ledger)))
}

/// Write: a compare-and-swap on `base`, or a create. `None` if there is no quota left to create it
/// for.
pub(super) async fn write(
    handle: &Handle,
    quota: &Uid,
    base: Option<Version>,
    spec: LedgerSpec,
) -> Result<Option<Version>, Error> {
    // Never over: a replica that knows a state which a restore has undone must gain no room by it.
    handle.api().confirm_versions().await?;
    if let Some(base) = base {
        return compare_and_swap(&api(handle), quota.as_str(), base, "spec", &spec)
            .await
            .map(Some);
    }
    let Some(ledger) = new_ledger(handle, quota, spec)? else {
        return Ok(None);
    };
    let created = api(handle).create(&post_params(), &ledger).await?;
    version_of(&created).map(Some)
}

/// Reads a ledger, and makes a dry run of the write that would follow.
pub(super) async fn try_out(handle: &Handle, quota: &Uid) -> Result<(), Error> {
    handle.api().confirm_versions().await?;
    if read(handle, quota).await?.is_some() {
        return try_patch(&api(handle), quota.as_str()).await;
    }
    if let Some(ledger) = new_ledger(handle, quota, LedgerSpec::default())? {
        api(handle).create(&dry_run_params(), &ledger).await?;
    }
    Ok(())
}

/// `None` if the quota is gone.
fn new_ledger(
    handle: &Handle,
    quota: &Uid,
    spec: LedgerSpec,
) -> Result<Option<QuotaLedger>, Error> {
    let cache = handle.read();
    let name = cache.quota(quota).map(|tracked| tracked.quota().name());
    let ledger = name.map(|name| QuotaLedger::for_quota(quota, name, spec));
    Ok(ledger.transpose()?)
}
