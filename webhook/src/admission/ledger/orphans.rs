//! Deletes the ledgers whose quota is gone.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use kquota_client::{Collection, Error};
use kquota_controller::Handle;
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{QuotaName, Uid};
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::store;

const INTERVAL: Duration = Duration::from_secs(2);

/// Every ledger that the watch shows, by its quota's UID, with that quota's name if it gives one.
pub(super) type KnownLedgers = Mutex<BTreeMap<Uid, Option<QuotaName>>>;

pub(super) async fn collect(handle: &Handle, known: &KnownLedgers) -> Infallible {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if !handle.is_leading() || handle.read().unready().is_some() {
            continue;
        }
        for (uid, name) in missing_from_cache(handle, known) {
            if let Err(error) = delete_if_orphaned(handle, &uid, &name).await {
                tracing::warn!(quota = %name, %error, "cannot delete the ledger of a deleted quota");
            }
        }
    }
}

fn missing_from_cache(handle: &Handle, known: &KnownLedgers) -> Vec<(Uid, QuotaName)> {
    let mut missing = Vec::new();
    for (uid, name) in known.lock().iter() {
        let Some(name) = name else { continue };
        let is_watched = handle.settings().quota_kinds().contains(&name.kind);
        if is_watched && handle.read().quota(uid).is_none() {
            missing.push((uid.clone(), name.clone()));
        }
    }
    missing
}

/// The cache may be behind, so only a consistent read shows that the quota is gone.
async fn delete_if_orphaned(handle: &Handle, uid: &Uid, name: &QuotaName) -> Result<(), Error> {
    let quotas = Collection::of_quotas(name.kind, name.namespace.as_deref())
        .metadata_only(true)
        .named(&name.name);
    let found: Vec<Box<RawValue>> = handle.api().list_all(&quotas).await?;
    if found
        .iter()
        .any(|quota| Meta::of(quota).map_or(true, |meta| meta.uid == *uid))
    {
        return Ok(());
    }
    handle
        .api()
        .delete(&store::ledgers(handle), &uid.to_string())
        .await
}
