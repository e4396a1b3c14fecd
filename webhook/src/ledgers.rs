//! QuotaLedger objects: reading, writing, watching, and deleting those whose quota is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kquota_client::{Collection, Patch, Update};
use kquota_controller::{Handle, Meta};
use kquota_evaluators::{QuotaKind, QuotaName, Uid, Version};
use kquota_ledger::{Event, Ledger, LedgerSpec};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::Admission;
use crate::health::Readiness;

/// Names the ledger's quota, as JSON.
const QUOTA_ANNOTATION: &str = "kquota.dev/quota";
const COLLECT_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Object {
    metadata: Header,
    spec: LedgerSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    name: Uid,
    resource_version: Version,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

pub fn collection(handle: &Handle) -> Collection {
    Collection::new(&Ledger::KIND, Ledger::VERSION, Some(&handle.settings().namespace))
}

pub async fn read(handle: &Handle, quota: &Uid) -> Result<Option<(Version, LedgerSpec)>, kquota_client::Error> {
    let object: Option<Object> = handle.api().get(&collection(handle), quota.as_str()).await?;
    Ok(object.map(|object| (object.metadata.resource_version, object.spec)))
}

/// A compare-and-swap on `base`, or a create. `None` if there is no quota left to create it for.
pub async fn write(
    handle: &Handle,
    quota: &Uid,
    base: Option<Version>,
    ledger: &LedgerSpec,
) -> Result<Option<Version>, kquota_client::Error> {
    if let Some(base) = base {
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": base},
            {"op": "add", "path": "/spec", "value": ledger},
        ]);
        return handle.api().patch(&collection(handle), quota.as_str(), Patch::Json, &patch).await.map(Some);
    }
    let Some(name) = handle.read().quota(quota).map(|tracked| tracked.quota().name().clone()) else { return Ok(None) };
    let mut metadata = json!({"name": quota, "annotations": {QUOTA_ANNOTATION: serde_json::to_string(&name)?}});
    // An owner in another namespace counts as absent, and the garbage collector would delete a live ledger.
    if let QuotaName { kind: kind @ QuotaKind::ClusterQuota, name, .. } = name {
        metadata["ownerReferences"] =
            json!([{"apiVersion": kind.api_version(), "kind": kind, "name": name, "uid": quota}]);
    }
    let object =
        json!({"apiVersion": "kquota.dev/v1alpha1", "kind": "QuotaLedger", "metadata": metadata, "spec": ledger});
    handle.api().create(&collection(handle), &object).await.map(Some)
}

/// Shows every ledger to the gate, which is how a replica learns of wants and of abandoned holds.
pub async fn follow(handle: Handle, admission: Arc<Admission>, readiness: Readiness) -> Infallible {
    let known = Mutex::new(BTreeMap::<Uid, Option<QuotaName>>::new());
    let mut unlisted = BTreeSet::new();
    let changed = |quota: Uid, object: Option<Object>| {
        match &object {
            Some(Object { metadata, .. }) => {
                let name = || serde_json::from_str(metadata.annotations.get(QUOTA_ANNOTATION)?).ok();
                known.lock().entry(quota.clone()).or_insert_with(name);
            }
            None => _ = known.lock().remove(&quota),
        }
        admission.metrics.set_reserved(&quota, object.as_ref().map(|object| object.spec.ledger().reserved()));
        let stored = object.map(|object| admission.gate.learn(&quota, object.metadata.resource_version, &object.spec));
        admission.gate.tell(Event::LedgerChanged(quota, stored));
    };
    let sink = |update: Update| match update {
        Update::Listing => unlisted = known.lock().keys().cloned().collect(),
        Update::Item(raw) | Update::Put(raw, _) | Update::Deleted(raw, _) => match parse(raw) {
            Some(object) => {
                unlisted.remove(&object.metadata.name);
                changed(object.metadata.name.clone(), (!matches!(update, Update::Deleted(..))).then_some(object));
            }
            None => tracing::warn!(ledger = %Meta::of(raw).unwrap_or_default().name, "a ledger is malformed"),
        },
        Update::Listed(_) => {
            std::mem::take(&mut unlisted).into_iter().for_each(|quota| changed(quota, None));
            readiness.set(None);
        }
        Update::Bookmark(_) => {}
        Update::Failed(error) => readiness.set(Some(format!("{}: {error}", Ledger::KIND))),
    };
    let ledgers = collection(&handle);
    tokio::select! {
        never = handle.api().follow(&ledgers, sink) => never,
        never = collect(&handle, &known) => never,
    }
}

fn parse(raw: &RawValue) -> Option<Object> {
    serde_json::from_str(raw.get()).ok()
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
async fn delete_if_orphaned(handle: &Handle, uid: &Uid, name: &QuotaName) -> Result<(), kquota_client::Error> {
    let quotas = Collection::of_quotas(name.kind, name.namespace.as_deref()).metadata_only(true).named(&name.name);
    let found: Vec<Box<RawValue>> = handle.api().list_all(&quotas).await?;
    if found.iter().any(|quota| Meta::of(quota).map_or(true, |meta| meta.uid == *uid)) {
        return Ok(());
    }
    match handle.api().delete(&collection(handle), uid.as_str()).await {
        Err(error) if error.code() == Some(404) => Ok(()),
        result => result,
    }
}
