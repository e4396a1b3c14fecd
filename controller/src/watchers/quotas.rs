//! The watch on one kind of quota.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use kquota_api::StoredQuota;
use kquota_client::{Backoff, Change, Collection, Relist, Update};
use kquota_evaluators::{GroupResource, QuotaKind, Version};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::metadata::{definition_of, readable};
use super::version::learn_version;
use crate::cache::Arrival;
use crate::shared_cache::SharedCache;
use crate::{Handle, SyncState, in_tree};

pub(crate) async fn follow_quotas(handle: Handle, kind: QuotaKind) -> Infallible {
    let mut watcher = QuotaWatcher::new(handle.0.cache.clone(), kind, &handle.settings().namespace);
    let quotas = Collection::of_quotas(kind, None);
    let mut backoff = Backoff::default();
    // No quota is known, and so nothing is counted or admitted, until it is known by which rules.
    while let Err(error) = learn_version(&handle).await {
        watcher.apply(Update::Failed(&error));
        tokio::time::sleep(backoff.pause(Some(&error))).await;
    }
    loop {
        let error = handle
            .api()
            .follow_until_failure(&quotas, &mut backoff, &mut |update: Update| {
                watcher.apply(update);
            })
            .await;
        if kind == QuotaKind::ClusterQuota {
            match error.code() {
                Some(404) => forget_if_undefined(&handle).await,
                _ => handle.write(|cache| cache.set_lacks_definition(false)),
            }
        }
        watcher.apply(Update::Failed(&error));
        tokio::time::sleep(backoff.pause(Some(&error))).await;
    }
}

/// Follows the ResourceQuotas that Kubernetes enforces itself, which kquota does not count.
pub(crate) async fn follow_in_tree_quotas(handle: Handle) -> Infallible {
    // A quota counts by the rules of the cluster's version, which a ready cache knows.
    handle.until(|cache| cache.unready().is_none()).await;
    handle
        .resource_quotas()
        .follow(handle.api(), &handle.0.cache)
        .await
}

/// Without the CRD there are no ClusterQuotas, and nothing may wait for them. A 404 alone does not
/// show that: it can come from a proxy, or for a version that is not served, and then the quotas
/// still stand.
async fn forget_if_undefined(handle: &Handle) {
    let definition = definition_of(&GroupResource::CLUSTER_QUOTAS);
    let is_absent = handle
        .api()
        .list_all::<IgnoredAny>(&definition)
        .await
        .is_ok_and(|found| found.is_empty());
    if !is_absent {
        return;
    }
    handle.write(|cache| {
        for uid in cache.quotas_of_kind(QuotaKind::ClusterQuota) {
            cache.remove_quota(&uid);
        }
        cache.set_lacks_definition(true);
    });
}

pub(super) struct QuotaWatcher {
    cache: Arc<SharedCache>,
    kind: QuotaKind,
    /// kquota's own namespace, in which one ResourceQuota is only a canary.
    own_namespace: String,
    relist: Relist<StoredQuota>,
}

impl QuotaWatcher {
    pub(super) fn new(cache: Arc<SharedCache>, kind: QuotaKind, own_namespace: &str) -> Self {
        Self {
            cache,
            kind,
            own_namespace: own_namespace.into(),
            relist: Relist::default(),
        }
    }

    pub(super) fn apply(&mut self, update: Update) {
        let Some(change) = self
            .relist
            .apply(update, |raw| read(self.kind, &self.own_namespace, raw))
        else {
            return;
        };
        let kind = self.kind.resource();
        match change {
            Change::Replaced(listed, version) => self.replace(listed, version),
            Change::Put(quota, version) => self.cache.write(|cache| {
                cache.put_quota(quota, Arrival::Watched);
                cache.advance_membership(&kind, version);
            }),
            Change::Deleted(quota, version) => self.cache.write(|cache| {
                cache.remove_quota(&quota.uid);
                cache.advance_membership(&kind, version);
            }),
            Change::Advanced(version) => self
                .cache
                .write(|cache| cache.advance_membership(&kind, version)),
            Change::Failed(error) => self
                .cache
                .write(|cache| cache.set_membership_state(&kind, SyncState::after(error))),
        }
    }

    fn replace(&self, listed: Vec<StoredQuota>, version: Version) {
        let present: HashSet<_> = listed.iter().map(|quota| quota.uid.clone()).collect();
        // Each is applied under a lock of its own, since counting them all at once could take long.
        // The cache is then ahead of its version, which makes it no less safe to trust.
        for quota in listed {
            self.cache
                .write(|cache| cache.put_quota(quota, Arrival::Listed));
        }
        self.cache.write(|cache| {
            for uid in cache.quotas_of_kind(self.kind) {
                if !present.contains(&uid) {
                    cache.remove_quota(&uid);
                }
            }
            cache.advance_membership(&self.kind.resource(), version);
            cache.set_membership_state(&self.kind.resource(), SyncState::Synced);
        });
    }
}

fn read(kind: QuotaKind, own_namespace: &str, object: &RawValue) -> Option<StoredQuota> {
    let meta = readable(object)?;
    let is_canary = in_tree::is_canary(own_namespace, &meta);
    (!is_canary).then(|| StoredQuota::read(kind, &meta, object))
}
