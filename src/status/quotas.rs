//! `kquota status`: quotas as their status and their ledgers show them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use k8s_openapi::jiff::Timestamp;
use kquota_client::{ApiServer, AppliedClusterQuota, Collection, ViewedQuota};
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{GroupResource, Labels, QuotaKind, Uid};
use kquota_ledger::LedgerSpec;
use serde_json::value::RawValue;

use kquota_client::{liveness, unreadable::Error};

use super::render::{QuotaView, View};
use super::watch::{self, Found, Objects, ValidQuota, Watched};
use super::workloads::{self, Largest};

/// No event shows that kquota has stopped, so a watch looks this often.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

/// Which quotas to show.
#[derive(Clone)]
#[non_exhaustive]
pub(super) struct Query {
    /// With a name, the quota's largest namespaces and workloads are shown too.
    pub name: Option<String>,
    /// Where to look for ResourceQuotas; `None` for everywhere.
    pub namespace: Option<String>,
    /// Have the table leave out the ClusterQuotas that do not cover `namespace`.
    pub only_covering: bool,
    /// kquota's own namespace, which holds the ledgers.
    pub ledger_namespace: String,
}

impl Query {
    /// Every quota in the cluster.
    pub(super) fn new(ledger_namespace: String) -> Self {
        Self {
            name: None,
            namespace: None,
            only_covering: false,
            ledger_namespace,
        }
    }
}

/// Follows the quotas in the background, and keeps only their latest state. A slow reader skips
/// what it missed.
pub(super) struct Statuses {
    api: ApiServer,
    query: Query,
    cluster_quotas: Watched<Found>,
    /// Followed only once the ClusterQuotas could not be read.
    views: Option<Watched<AppliedClusterQuota>>,
    resource_quotas: Watched<Found>,
    ledgers: Watched<LedgerSpec>,
    /// Listing a quota's objects is costly, so it is done again only when the usage changes.
    workloads: BTreeMap<Uid, (Arc<ValidQuota>, Largest)>,
}

impl Statuses {
    /// Starts the watches. It must be called within a tokio runtime.
    pub(super) fn follow(api: ApiServer, query: Query) -> Self {
        let api = api.patient();
        let name = query.name.as_deref();
        Self {
            cluster_quotas: watch::quotas(&api, QuotaKind::ClusterQuota, None, name),
            resource_quotas: watch::quotas(
                &api,
                QuotaKind::ResourceQuota,
                query.namespace.as_deref(),
                name,
            ),
            ledgers: watch::ledgers(&api, &query.ledger_namespace),
            views: None,
            workloads: BTreeMap::new(),
            api,
            query,
        }
    }

    /// Waits until something may have changed since the last view.
    pub(super) async fn changed(&mut self) {
        let views_changed = OptionFuture::from(self.views.as_mut().map(Watched::changed));
        tokio::select! {
            Some(()) = views_changed => {}
            () = self.cluster_quotas.changed() => {}
            () = self.resource_quotas.changed() => {}
            () = self.ledgers.changed() => {}
            () = tokio::time::sleep(LOOK_AGAIN) => {}
        }
    }

    /// The quotas as they are now.
    pub(super) async fn view(&mut self) -> Result<View, Error> {
        let mut warnings = Vec::new();
        let found = self.quotas(&mut warnings).await?;
        let ledgers = self.ledgers().await;
        let mut staleness = None;
        if found.iter().any(|(_, found)| {
            found.quota.name().kind == QuotaKind::ClusterQuota && found.viewed_at.is_none()
        }) {
            staleness = liveness::staleness(&self.api, &self.query.ledger_namespace).await;
        }

        let covered = self.namespace_to_cover().await;
        let mut quotas = Vec::new();
        for (uid, found) in found {
            let ledger = ledgers
                .as_ref()
                .map(|ledgers| ledgers.get(&uid).cloned().unwrap_or_default());
            // A view does not lead to its quota's ledger.
            let ledger = if found.viewed_at.is_some() {
                None
            } else {
                ledger
            };
            let mut view = QuotaView::new(&found, ledger.as_ref());
            if let Some((name, labels)) = &covered {
                view.is_in_table = found.quota.covers_namespace(name, labels);
            }
            if self.query.name.is_some() {
                let Largest { workloads, unread } = self.workloads(uid, &found).await;
                view.add_detail(&found.status, workloads);
                if let Some(reason) = unread {
                    warnings.push(unreadable("all of the quota's objects", reason).to_string());
                }
            }
            quotas.push(view);
        }
        warnings.extend(staleness);
        Ok(View { quotas, warnings })
    }

    /// `None` if they are not known. A namespace that is not kquota's has none either, and that
    /// must not read as nothing reserved.
    async fn ledgers(&mut self) -> Option<BTreeMap<Uid, LedgerSpec>> {
        let ledgers = self.ledgers.latest().await.ok()?;
        let namespace = &self.query.ledger_namespace;
        if ledgers.is_empty() && !liveness::has_run_in(&self.api, namespace).await {
            return None;
        }
        Some(ledgers)
    }

    /// With its labels. If those cannot be read, no quota is left out.
    async fn namespace_to_cover(&self) -> Option<(String, Labels)> {
        if !self.query.only_covering {
            return None;
        }
        let name = self.query.namespace.clone()?;
        let namespaces = Collection::new(&GroupResource::NAMESPACES, "v1", None);
        let namespace: Box<RawValue> = self.api.get(&namespaces, &name).await.ok()??;
        Some((name, Meta::of(&namespace).ok()?.labels))
    }

    /// In the order of their names. A tenant may be allowed to read only one kind, and gets a
    /// warning for the other.
    async fn quotas(
        &mut self,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(Uid, Arc<ValidQuota>)>, Error> {
        let (quotas, unread) = match (
            self.cluster_quotas(warnings).await,
            self.resource_quotas.latest().await,
        ) {
            (Ok(mut quotas), Ok(more)) => {
                quotas.extend(more);
                (quotas, None)
            }
            (Err(reason), Ok(quotas)) => (quotas, Some(unreadable("ClusterQuotas", reason))),
            (Ok(quotas), Err(reason)) => (quotas, Some(unreadable("ResourceQuotas", reason))),
            (Err(_), Err(reason)) => return Err(unreadable("ResourceQuotas", reason)),
        };
        if let Some(name) = &self.query.name
            && quotas.is_empty()
        {
            return Err(unread.unwrap_or(Error::NotFound(name.clone())));
        }
        warnings.extend(unread.map(|error| error.to_string()));
        let mut valid = Vec::new();
        for (uid, found) in quotas {
            match found {
                Ok(quota) => valid.push((uid, quota)),
                Err(warning) => warnings.push(warning),
            }
        }
        valid.sort_by(|(_, a), (_, b)| a.quota.name().cmp(b.quota.name()));
        Ok(valid)
    }

    /// Whoever may not read them gets those that the namespace's AppliedClusterQuotas show.
    async fn cluster_quotas(&mut self, warnings: &mut Vec<String>) -> Objects<Found> {
        let reason = match self.cluster_quotas.latest().await {
            Ok(quotas) => return Ok(quotas),
            Err(reason) => reason,
        };
        let Query {
            namespace, name, ..
        } = &self.query;
        let follow = || watch::views(&self.api, namespace.as_deref(), name.as_deref());
        let views = self.views.get_or_insert_with(follow).latest().await;
        let viewed = ViewedQuota::gather(views.unwrap_or_default().into_values());
        // No view may mean no quota, or a kquota that has written none.
        if viewed.is_empty() {
            return Err(reason);
        }
        warnings.extend(
            viewed
                .iter()
                .find_map(|quota| quota.staleness(Timestamp::now())),
        );
        Ok(viewed.iter().filter_map(watch::viewed).collect())
    }

    async fn workloads(&mut self, uid: Uid, found: &Arc<ValidQuota>) -> Largest {
        if let Some((counted_at, largest)) = self.workloads.get(&uid)
            && counted_at == found
        {
            return largest.clone();
        }
        let largest = workloads::largest(&self.api, &found.quota, &found.status).await;
        self.workloads.insert(uid, (found.clone(), largest.clone()));
        largest
    }
}

fn unreadable(what: &str, reason: String) -> Error {
    Error::Unreadable {
        what: what.into(),
        reason,
    }
}
