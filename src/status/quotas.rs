//! `kquota status`: quotas as their status and their ledgers show them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::OptionFuture;
use futures::stream::FuturesUnordered;
use k8s_openapi::jiff::Timestamp;
use kquota_api::{AppliedClusterQuota, Ledger, MergedViews, StoredQuota};
use kquota_client::{ApiServer, ReadError};
use kquota_evaluators::{KubernetesVersion, QuotaKind, Uid};

use super::covered::CoveredNamespace;
use super::query::{Detail, Query};
use super::report::{QuotaReport, Report};
use super::valid::ValidQuota;
use super::watch::{self, Watched};
use super::workloads::{self, Largest};

/// No event shows that kquota has stopped, so a watch looks this often.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

/// Follows the quotas in the background, and keeps only their latest state. A slow reader skips
/// what it missed.
pub(super) struct Statuses {
    api: ApiServer,
    query: Query,
    /// Read once, when the first quotas are known.
    version: Option<KubernetesVersion>,
    cluster_quotas: Watched<Arc<StoredQuota>>,
    /// The ClusterQuotas that a lead has rights to. Followed only once all could not be read.
    own_quotas: Option<Vec<Watched<Arc<StoredQuota>>>>,
    /// Followed only once the ClusterQuotas could not be read.
    views: Option<Watched<AppliedClusterQuota>>,
    resource_quotas: Watched<Arc<StoredQuota>>,
    ledgers: Watched<Ledger>,
    /// Listing a quota's objects is costly, so it is done again only when the usage changes.
    workloads: BTreeMap<Uid, (ValidQuota, Largest)>,
}

impl Statuses {
    /// Starts the watches, and gives the first report. A name that no quota has may be a member's.
    pub(super) async fn start(api: &ApiServer, query: Query) -> Result<(Self, Report), ReadError> {
        let for_member = query.for_member();
        let mut statuses = Self::follow(api, query);
        let error = match statuses.report().await {
            Ok(report) => return Ok((statuses, report)),
            Err(error) => error,
        };
        let Some(query) = for_member else {
            return Err(error);
        };
        let mut statuses = Self::follow(api, query);
        // The first error also says if quotas could not be read.
        let report = statuses.report().await.map_err(|_| error)?;
        Ok((statuses, report))
    }

    fn follow(api: &ApiServer, query: Query) -> Self {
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
            own_quotas: None,
            views: None,
            version: None,
            workloads: BTreeMap::new(),
            api,
            query,
        }
    }

    /// Waits until something may have changed since the last report.
    pub(super) async fn changed(&mut self) {
        let views_changed = OptionFuture::from(self.views.as_mut().map(Watched::changed));
        let own = self.own_quotas.iter_mut().flatten();
        let mut own_changes: FuturesUnordered<_> = own.map(Watched::changed).collect();
        tokio::select! {
            Some(()) = views_changed => {}
            Some(()) = own_changes.next() => {}
            () = self.cluster_quotas.changed() => {}
            () = self.resource_quotas.changed() => {}
            () = self.ledgers.changed() => {}
            () = tokio::time::sleep(LOOK_AGAIN) => {}
        }
    }

    /// The quotas as they are now.
    pub(super) async fn report(&mut self) -> Result<Report, ReadError> {
        let covered = self.namespace_to_cover().await?;
        let mut warnings = Vec::new();
        let (stored, viewed) = self.quotas(&mut warnings).await?;
        let version = self.version(&mut warnings).await;
        let stored = stored.iter().map(|it| ValidQuota::of_stored(it, version));
        let viewed = viewed
            .iter()
            .filter_map(|it| ValidQuota::of_views(it, version));
        let mut found = Vec::new();
        for checked in stored.chain(viewed) {
            match checked {
                Ok(quota) => found.push(quota),
                Err(warning) => warnings.push(warning),
            }
        }
        found.sort_by(|a, b| a.quota.name().cmp(b.quota.name()));

        let ledgers = self.ledgers().await;
        let mut staleness = None;
        if found.iter().any(|found| {
            found.quota.name().kind == QuotaKind::ClusterQuota && found.viewed_at.is_none()
        }) {
            staleness = self.api.staleness(&self.query.ledger_namespace).await;
        }

        let mut quotas = Vec::new();
        for found in found {
            let ledger = ledgers
                .as_ref()
                .map(|ledgers| ledgers.get(&found.uid).cloned().unwrap_or_default());
            // A view does not lead to its quota's ledger.
            let ledger = if found.viewed_at.is_some() {
                None
            } else {
                ledger
            };
            let mut report = QuotaReport::new(&found, ledger.as_ref());
            if let Some(namespace) = &covered {
                report.is_shown = namespace.may_be_covered_by(&found);
            }
            if self.query.detail >= Detail::Parts {
                report.add_parts(&found.status);
            }
            if self.query.detail >= Detail::Workloads {
                let Largest { workloads, unread } = self.workloads(&found, version).await;
                report.workloads = Some(workloads);
                if let Some(reason) = unread {
                    warnings.push(unreadable("all of the quota's objects", reason).to_string());
                }
            }
            quotas.push(report);
        }
        if let Some(member) = &self.query.member {
            for quota in &mut quotas {
                quota.keep_member(member);
            }
            quotas.retain(|quota| !quota.members.is_empty());
            if quotas.is_empty() {
                return Err(ReadError::NotFound(member.clone()));
            }
        }
        warnings.extend(staleness);
        Ok(Report { quotas, warnings })
    }

    /// `None` if they are not known. A namespace that is not kquota's has none either, and that
    /// must not read as nothing reserved.
    async fn ledgers(&mut self) -> Option<BTreeMap<Uid, Ledger>> {
        let ledgers = self.ledgers.latest().await.ok()?;
        let namespace = &self.query.ledger_namespace;
        if ledgers.is_empty() && !matches!(self.api.lease(namespace).await, Ok(Some(_))) {
            return None;
        }
        Some(ledgers)
    }

    async fn namespace_to_cover(&self) -> Result<Option<CoveredNamespace>, ReadError> {
        match &self.query.namespace {
            Some(name) if self.query.only_covering => {
                CoveredNamespace::read(&self.api, name).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The stored quotas, and the ClusterQuotas that are known only from their views. A tenant may be
    /// allowed to read only one kind, and gets a warning for the other.
    async fn quotas(
        &mut self,
        warnings: &mut Vec<String>,
    ) -> Result<(Vec<Arc<StoredQuota>>, Vec<MergedViews>), ReadError> {
        let mut stored = Vec::new();
        let mut viewed = Vec::new();
        let mut unread = None;
        match self.cluster_quotas.latest().await {
            Ok(quotas) => stored.extend(quotas.into_values()),
            Err(reason) => {
                stored = self.own_quotas().await;
                viewed = self.views(&stored).await;
                // No view may mean no quota, or a kquota that has written none.
                let has_none = stored.is_empty() && viewed.is_empty();
                unread = has_none.then(|| unreadable("ClusterQuotas", reason));
            }
        }
        // A lead who asks for its own quotas need not have rights in any namespace.
        let has_own = !stored.is_empty()
            && (self.query.name.is_some()
                || self.query.member.is_some()
                || self.own_quotas.is_some());
        let is_answered = has_own && !self.query.only_covering;
        match self.resource_quotas.latest().await {
            Ok(quotas) => stored.extend(quotas.into_values()),
            Err(_) if is_answered => {}
            Err(reason) if unread.is_some() => return Err(unreadable("ResourceQuotas", reason)),
            Err(reason) => unread = Some(unreadable("ResourceQuotas", reason)),
        }
        if let Some(name) = &self.query.name
            && stored.is_empty()
            && viewed.is_empty()
        {
            return Err(unread.unwrap_or(ReadError::NotFound(name.clone())));
        }
        warnings.extend(
            viewed
                .iter()
                .find_map(|views| views.staleness(Timestamp::now())),
        );
        warnings.extend(unread.map(|error| error.to_string()));
        Ok((stored, viewed))
    }

    /// Only the list of a named quota's workloads depends on the version.
    async fn version(&mut self, warnings: &mut Vec<String>) -> KubernetesVersion {
        if self.version.is_none() && self.query.detail >= Detail::Workloads {
            match self.api.kubernetes_version().await {
                Ok(version) => self.version = Some(version),
                Err(error) => warnings
                    .push(unreadable("the cluster's version", error.to_string()).to_string()),
            }
        }
        self.version.unwrap_or_default()
    }

    /// The ClusterQuotas that the account may watch by name.
    async fn own_quotas(&mut self) -> Vec<Arc<StoredQuota>> {
        if self.own_quotas.is_none() && self.query.name.is_none() {
            let kind = QuotaKind::ClusterQuota;
            let names = self.api.watchable_names(&kind.resource()).await;
            let follow = |name: &String| watch::quotas(&self.api, kind, None, Some(name));
            self.own_quotas = Some(names.iter().flatten().map(follow).collect());
        }
        let mut quotas = Vec::new();
        for watched in self.own_quotas.iter_mut().flatten() {
            quotas.extend(watched.latest().await.unwrap_or_default().into_values());
        }
        quotas
    }

    /// The views of other quotas than those that are `known`.
    async fn views(&mut self, known: &[Arc<StoredQuota>]) -> Vec<MergedViews> {
        let Query {
            namespace, name, ..
        } = &self.query;
        let follow = || watch::views(&self.api, namespace.as_deref(), name.as_deref());
        let views = self.views.get_or_insert_with(follow).latest().await;
        let mut views = views.unwrap_or_default();
        views.retain(|_, view| {
            known
                .iter()
                .all(|it| view.metadata.name.as_deref() != Some(&it.name.name))
        });
        MergedViews::gather(views.into_values())
    }

    async fn workloads(&mut self, found: &ValidQuota, version: KubernetesVersion) -> Largest {
        if let Some((counted_at, largest)) = self.workloads.get(&found.uid)
            && counted_at == found
        {
            return largest.clone();
        }
        let largest = workloads::largest(&self.api, &found.quota, &found.status, version).await;
        self.workloads
            .insert(found.uid.clone(), (found.clone(), largest.clone()));
        largest
    }
}

fn unreadable(what: &str, reason: String) -> ReadError {
    ReadError::Unreadable {
        what: what.into(),
        reason,
    }
}
