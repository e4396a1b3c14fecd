//! Reads and writes QuotaLedger objects.

use kquota_client::{Error, QuotaLedger, compare_and_swap, post_params, version_of};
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
    if let Some(base) = base {
        return compare_and_swap(&api(handle), quota.as_str(), base, "spec", &spec)
            .await
            .map(Some);
    }
    let name = handle
        .read()
        .quota(quota)
        .map(|tracked| tracked.quota().name().clone());
    let Some(name) = name else { return Ok(None) };
    let ledger = QuotaLedger::for_quota(quota, &name, spec)?;
    let created = api(handle).create(&post_params(), &ledger).await?;
    version_of(&created).map(Some)
}
