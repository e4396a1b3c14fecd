//! Follows quotas and ledgers in the background, and keeps only their latest state.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use kquota_api::{AppliedClusterQuota, Ledger, QuotaLedger, StoredQuota};
use kquota_client::{ApiServer, Change, Collection};
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{QuotaKind, Uid};
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::task::JoinSet;

/// A collection's objects by the UID of their quota, or why they cannot be read.
pub(super) type Objects<T> = Result<BTreeMap<Uid, T>, String>;

/// One watch, which ends when this is dropped.
pub(super) struct Watched<T> {
    /// `None` until the first list has ended.
    latest: watch::Receiver<Option<Objects<T>>>,
    _task: JoinSet<Infallible>,
}

pub(super) fn quotas(
    api: &ApiServer,
    kind: QuotaKind,
    namespace: Option<&str>,
    name: Option<&str>,
) -> Watched<Arc<StoredQuota>> {
    let mut collection = Collection::of_quotas(kind, namespace);
    if let Some(name) = name {
        collection = collection.named(name);
    }
    Watched::start(api.clone(), collection, move |raw| {
        let object = StoredQuota::read(kind, &Meta::of(raw).ok()?, raw);
        Some((object.uid.clone(), Some(object.into())))
    })
}

pub(super) fn views(
    api: &ApiServer,
    namespace: Option<&str>,
    name: Option<&str>,
) -> Watched<AppliedClusterQuota> {
    let mut collection = Collection::of::<AppliedClusterQuota>(namespace);
    if let Some(name) = name {
        collection = collection.named(name);
    }
    Watched::start(api.clone(), collection, |raw| {
        Some((
            Meta::of(raw).ok()?.uid,
            serde_json::from_str(raw.get()).ok(),
        ))
    })
}

pub(super) fn ledgers(api: &ApiServer, namespace: &str) -> Watched<Ledger> {
    Watched::start(
        api.clone(),
        Collection::of::<QuotaLedger>(Some(namespace)),
        |raw| {
            let quota = Meta::of(raw).ok()?.name.as_str().into();
            let ledger = serde_json::from_str::<QuotaLedger>(raw.get()).ok();
            Some((quota, ledger.map(|ledger| ledger.spec)))
        },
    )
}

impl<T: Clone + Send + Sync + 'static> Watched<T> {
    /// `read` gives an object's key, and its value if it has one that can be shown.
    fn start(
        api: ApiServer,
        collection: Collection,
        read: impl Fn(&RawValue) -> Option<(Uid, Option<T>)> + Send + 'static,
    ) -> Self {
        let (sender, latest) = watch::channel(None);
        let on_change =
            move |change: Change<_>| _ = sender.send_if_modified(|latest| apply(latest, change));
        let mut task = JoinSet::new();
        task.spawn(async move { api.follow_as(&collection, read, on_change).await });
        Self {
            latest,
            _task: task,
        }
    }

    /// Waits for the first list, if that has not ended.
    pub(super) async fn latest(&mut self) -> Objects<T> {
        let known = self
            .latest
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|known| known.clone());
        known.unwrap_or(Err("the watch ended".into()))
    }

    pub(super) async fn changed(&mut self) {
        // The sender lives in the task.
        let _ = self.latest.changed().await;
    }
}

/// Returns whether anything may be different.
fn apply<T>(latest: &mut Option<Objects<T>>, change: Change<(Uid, Option<T>)>) -> bool {
    match (change, &mut *latest) {
        (Change::Replaced(listed, _), _) => {
            let shown = listed
                .into_iter()
                .filter_map(|(uid, value)| Some((uid, value?)));
            *latest = Some(Ok(shown.collect()));
        }
        (Change::Put((uid, Some(value)), _), Some(Ok(objects))) => _ = objects.insert(uid, value),
        (Change::Put((uid, None), _) | Change::Deleted((uid, _), _), Some(Ok(objects))) => {
            _ = objects.remove(&uid);
        }
        // A cluster without kquota's CRDs has none of their objects.
        (Change::Failed(error), _) if error.code() == Some(404) => {
            *latest = Some(Ok(BTreeMap::new()));
        }
        (Change::Failed(error), _) => *latest = Some(Err(error.to_string())),
        _ => return false,
    }
    true
}
