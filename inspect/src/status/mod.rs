//! `kquota status`: quotas as their status and their ledgers show them.

mod render;
mod workloads;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kquota_controller::{Meta, Status};
use kquota_evaluators::{Quota, QuotaKind, Uid};
use kquota_ledger::{Ledger, LedgerSpec};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::task::JoinSet;

use kquota_client::{ApiServer, Collection, Update};
use render::QuotaView;
pub use render::View;
use workloads::Largest;

use crate::{Error, server};

/// No event shows that kquota has stopped, so a watch looks this often.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

/// Which quotas to show.
#[derive(Clone)]
#[non_exhaustive]
pub struct Query {
    /// With a name, the quota's largest namespaces and workloads are shown too.
    pub name: Option<String>,
    /// Where to look for ResourceQuotas; `None` for everywhere.
    pub namespace: Option<String>,
    /// kquota's own namespace, which holds the ledgers.
    pub ledger_namespace: String,
}

impl Query {
    /// Every quota in the cluster.
    pub fn new(ledger_namespace: String) -> Self {
        Self { name: None, namespace: None, ledger_namespace }
    }
}

/// A collection's objects or why they cannot be read; `None` until that is known.
type Latest<T> = Option<Result<BTreeMap<Uid, T>, String>>;

#[derive(PartialEq)]
struct Stored {
    quota: Quota,
    status: Status,
    /// Whether the status is of an earlier spec.
    outdated: bool,
}

/// Follows the quotas in the background, and keeps only their latest state. A slow reader skips what it missed.
pub struct Statuses {
    api: ApiServer,
    query: Query,
    quotas: [watch::Receiver<Latest<Arc<Stored>>>; 2],
    ledgers: watch::Receiver<Latest<(Uid, LedgerSpec)>>,
    /// Listing a quota's objects is costly, so it is done again only when the usage changes.
    workloads: BTreeMap<Uid, (Arc<Stored>, Largest)>,
    _followers: JoinSet<Infallible>,
}

impl Statuses {
    pub fn follow(api: ApiServer, query: Query) -> Self {
        let mut followers = JoinSet::new();
        let quotas = [(QuotaKind::ClusterQuota, None), (QuotaKind::ResourceQuota, query.namespace.as_deref())].map(
            |(kind, namespace)| {
                let all = Collection::of_quotas(kind, namespace);
                let read = move |meta: &Meta, raw: &RawValue| {
                    let (quota, status) = (kquota_controller::quota(kind, meta, raw).ok()?, Status::of(raw));
                    let outdated = status.observed_generation.is_some_and(|observed| Some(observed) < meta.generation);
                    Some(Arc::new(Stored { quota, status, outdated }))
                };
                follow(&mut followers, &api, query.name.iter().fold(all, |all, name| all.named(name)), read)
            },
        );
        let ledgers = Collection::new(&Ledger::KIND, Ledger::VERSION, Some(&query.ledger_namespace));
        let ledgers = follow(&mut followers, &api, ledgers, |meta, raw| {
            #[derive(Deserialize)]
            struct Object {
                spec: LedgerSpec,
            }
            Some((meta.name.as_str().into(), serde_json::from_str::<Object>(raw.get()).ok()?.spec))
        });
        Self { api, query, quotas, ledgers, workloads: BTreeMap::new(), _followers: followers }
    }

    /// Waits until something may have changed since the last view.
    pub async fn changed(&mut self) {
        let [cluster, namespaced] = &mut self.quotas;
        tokio::select! {
            _ = cluster.changed() => {}
            _ = namespaced.changed() => {}
            _ = self.ledgers.changed() => {}
            () = tokio::time::sleep(LOOK_AGAIN) => {}
        }
    }

    pub async fn view(&mut self) -> Result<View, Error> {
        let (mut stored, mut unreadable) = (Vec::new(), Vec::new());
        for (kind, latest) in ["ClusterQuotas", "ResourceQuotas"].into_iter().zip(&mut self.quotas) {
            match first_known(latest).await {
                Ok(quotas) => stored.extend(quotas),
                Err(reason) => unreadable.push(Error::Unreadable { what: kind.into(), reason }),
            }
        }
        if unreadable.len() == self.quotas.len() {
            return Err(unreadable.remove(1));
        }
        if let Some(name) = self.query.name.as_ref().filter(|_| stored.is_empty()) {
            return Err(unreadable.pop().unwrap_or(Error::NotFound(name.clone())));
        }
        let ledgers =
            first_known(&mut self.ledgers).await.map(|ledgers| ledgers.into_values().collect::<BTreeMap<_, _>>());
        stored.sort_by(|(_, a), (_, b)| a.quota.name().cmp(b.quota.name()));
        let mut staleness = None;
        if stored.iter().any(|(_, stored)| stored.quota.name().kind == QuotaKind::ClusterQuota) {
            staleness = server::staleness(&self.api, &self.query.ledger_namespace).await;
        }
        let mut quotas = Vec::new();
        for (uid, stored) in stored {
            let ledger = ledgers.as_ref().ok().map(|ledgers| ledgers.get(&uid).cloned().unwrap_or_default());
            let mut view = QuotaView::new(&stored, ledger.as_ref());
            if self.query.name.is_some() {
                let Largest { workloads, unread } = self.workloads(uid, &stored).await;
                view.add_detail(&stored.status, workloads);
                unreadable.extend(
                    unread.map(|reason| Error::Unreadable { what: "all of the quota's objects".into(), reason }),
                );
            }
            quotas.push(view);
        }
        Ok(View { quotas, warnings: unreadable.iter().map(ToString::to_string).chain(staleness).collect() })
    }

    async fn workloads(&mut self, uid: Uid, stored: &Arc<Stored>) -> Largest {
        if let Some((_, largest)) = self.workloads.get(&uid).filter(|(counted_at, _)| counted_at == stored) {
            return largest.clone();
        }
        let largest = workloads::largest(&self.api, &stored.quota, &stored.status).await;
        self.workloads.insert(uid, (stored.clone(), largest.clone()));
        largest
    }
}

async fn first_known<T: Clone>(latest: &mut watch::Receiver<Latest<T>>) -> Result<BTreeMap<Uid, T>, String> {
    let known = latest.wait_for(Option::is_some).await.ok().and_then(|known| known.clone());
    known.unwrap_or(Err("the watch ended".into()))
}

fn follow<T: Send + Sync + 'static>(
    followers: &mut JoinSet<Infallible>,
    api: &ApiServer,
    collection: Collection,
    read: impl Fn(&Meta, &RawValue) -> Option<T> + Send + Sync + 'static,
) -> watch::Receiver<Latest<T>> {
    let ((sender, receiver), api) = (watch::channel(None), api.clone());
    followers.spawn(async move {
        let mut listed = BTreeMap::new();
        let entry = |raw: &RawValue| Meta::of(raw).ok().map(|meta| (read(&meta, raw), meta.uid));
        let sink = |update: Update| match update {
            Update::Listing => listed.clear(),
            Update::Item(raw) => listed.extend(entry(raw).and_then(|(value, uid)| Some((uid, value?)))),
            Update::Listed(_) => _ = sender.send_replace(Some(Ok(std::mem::take(&mut listed)))),
            Update::Put(raw, _) | Update::Deleted(raw, _) => sender.send_modify(|latest| {
                if let (Some(Ok(objects)), Some((value, uid))) = (latest, entry(raw)) {
                    objects.remove(&uid);
                    objects.extend(value.filter(|_| matches!(update, Update::Put(..))).map(|value| (uid, value)));
                }
            }),
            Update::Bookmark(_) => {}
            // A cluster without kquota's CRDs has none of their objects.
            Update::Failed(error) if error.code() == Some(404) => _ = sender.send_replace(Some(Ok(BTreeMap::new()))),
            Update::Failed(error) => _ = sender.send_replace(Some(Err(error.to_string()))),
        };
        api.follow(&collection, sink).await
    });
    receiver
}
