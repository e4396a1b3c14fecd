//! QuotaLedger objects: reading, writing, watching, and deleting those whose quota is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kquota_client::{Change, Collection, Error, QuotaLedger, compare_and_swap, post_params, version_of};
use kquota_controller::{Handle, Meta};
use kquota_evaluators::{QuotaName, Uid, Version};
use kquota_ledger::{Event, Ledger, LedgerSpec};
use kube::api::DeleteParams;
use parking_lot::Mutex;
use serde_json::value::RawValue;

use crate::Admission;
use crate::readiness::Readiness;

const COLLECT_INTERVAL: Duration = Duration::from_secs(2);

pub fn api(handle: &Handle) -> kube::Api<QuotaLedger> {
    handle.api().namespaced(&handle.settings().namespace)
}

pub async fn read(handle: &Handle, quota: &Uid) -> Result<Option<(Version, QuotaLedger)>, Error> {
    let Some(ledger) = api(handle).get_opt(quota.as_str()).await? else { return Ok(None) };
    Ok(Some((version_of(&ledger)?, ledger)))
}

/// A compare-and-swap on `base`, or a create. `None` if there is no quota left to create it for.
pub async fn write(
    handle: &Handle,
    quota: &Uid,
    base: Option<Version>,
    spec: LedgerSpec,
) -> Result<Option<Version>, Error> {
    if let Some(base) = base {
        return compare_and_swap(&api(handle), quota.as_str(), base, "spec", &spec).await.map(Some);
    }
    let name = handle.read().quota(quota).map(|tracked| tracked.quota().name().clone());
    let Some(name) = name else { return Ok(None) };
    let ledger = QuotaLedger::for_quota(quota, &name, spec)?;
    let created = api(handle).create(&post_params(), &ledger).await?;
    version_of(&created).map(Some)
}

/// Shows every ledger to the gate, which is how a replica learns of wants and of abandoned holds.
pub async fn follow(handle: Handle, admission: Arc<Admission>, readiness: Readiness) -> Infallible {
    let known = Mutex::new(BTreeMap::<Uid, Option<QuotaName>>::new());
    let changed = |quota: Uid, found: Option<(Version, QuotaLedger)>| {
        match &found {
            Some((_, ledger)) => _ = known.lock().entry(quota.clone()).or_insert_with(|| ledger.quota_name()),
            None => _ = known.lock().remove(&quota),
        }
        admission.metrics.set_reserved(&quota, found.as_ref().map(|(_, ledger)| ledger.spec.ledger().reserved()));
        let stored = found.map(|(version, ledger)| admission.gate.learn(&quota, version, &ledger.spec));
        admission.gate.tell(Event::LedgerChanged(quota, stored));
    };
    let on_change = |change: Change<(Version, QuotaLedger)>| match change {
        Change::Replaced(listed, _) => {
            let mut gone: BTreeSet<_> = known.lock().keys().cloned().collect();
            for found in listed {
                gone.remove(&found.1.quota_uid());
                changed(found.1.quota_uid(), Some(found));
            }
            for quota in gone {
                changed(quota, None);
            }
            readiness.set(None);
        }
        Change::Put(found, _) => changed(found.1.quota_uid(), Some(found)),
        Change::Deleted((_, ledger), _) => changed(ledger.quota_uid(), None),
        Change::Failed(error) => readiness.set(Some(format!("{}: {error}", Ledger::KIND))),
        _ => {}
    };
    let ledgers = Collection::of::<QuotaLedger>(Some(&handle.settings().namespace));
    tokio::select! {
        never = handle.api().follow_as(&ledgers, parse, on_change) => never,
        never = collect(&handle, &known) => never,
    }
}

fn parse(raw: &RawValue) -> Option<(Version, QuotaLedger)> {
    let Ok(ledger) = serde_json::from_str(raw.get()) else {
        tracing::warn!(ledger = %Meta::of(raw).unwrap_or_default().name, "a ledger is malformed");
        return None;
    };
    Some((version_of(&ledger).ok()?, ledger))
}

async fn collect(handle: &Handle, known: &Mutex<BTreeMap<Uid, Option<QuotaName>>>) -> Infallible {
    loop {
        tokio::time::sleep(COLLECT_INTERVAL).await;
        if !*handle.leading().borrow() || handle.read().unready().is_some() {
            continue;
        }
        let orphans: Vec<_> = (known.lock().iter())
            .filter_map(|(uid, name)| Some((uid, name.as_ref()?)))
            .filter(|(uid, name)| {
                handle.settings().quota_kinds().contains(&name.kind) && handle.read().quota(uid).is_none()
            })
            .map(|(uid, name)| (uid.clone(), name.clone()))
            .collect();
        for (uid, name) in orphans {
            if let Err(error) = delete_if_orphaned(handle, &uid, &name).await {
                tracing::warn!(quota = %name, %error, "cannot delete the ledger of a deleted quota");
            }
        }
    }
}

/// The cache may be behind, so only a consistent read shows that the quota is gone.
async fn delete_if_orphaned(handle: &Handle, uid: &Uid, name: &QuotaName) -> Result<(), Error> {
    let quotas = Collection::of_quotas(name.kind, name.namespace.as_deref()).metadata_only(true).named(&name.name);
    let found: Vec<Box<RawValue>> = handle.api().list_all(&quotas).await?;
    if found.iter().any(|quota| Meta::of(quota).map_or(true, |meta| meta.uid == *uid)) {
        return Ok(());
    }
    match api(handle).delete(uid.as_str(), &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        result => Ok(result.map(drop)?),
    }
}
