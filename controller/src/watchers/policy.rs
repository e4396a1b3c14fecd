//! Watches on what decides which quotas apply: namespaces, and the quotas themselves.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;

use kquota_client::{Backoff, Collection, QuotaObject, Update};
use kquota_evaluators::{GroupResource, QuotaKind, Uid};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{definition_of, readable};
use crate::{Handle, Observation, in_tree};

pub async fn follow_namespaces(handle: Handle) -> Infallible {
    let kind = GroupResource::NAMESPACES;
    let mut listed = HashMap::new();
    let sink = |update: Update| match update {
        Update::Listing => listed.clear(),
        Update::Item(object) => listed.extend(readable(object).map(|meta| (meta.name.clone(), meta))),
        Update::Listed(version) => handle.write(|cache| {
            let gone: Vec<_> = cache.namespace_names().filter(|name| !listed.contains_key(*name)).cloned().collect();
            gone.iter().for_each(|name| cache.put_namespace(name, None, version, true));
            for (name, meta) in std::mem::take(&mut listed) {
                let own_version = meta.version().unwrap_or(version);
                cache.put_namespace(&name, Some(meta.labels), own_version, true);
            }
            cache.advance_policy(&kind, version);
            cache.observe_policy(&kind, Observation::Synced);
        }),
        Update::Put(object, version) | Update::Deleted(object, version) => {
            let (meta, exists) = (readable(object), matches!(update, Update::Put(..)));
            handle.write(|cache| {
                meta.into_iter()
                    .for_each(|meta| cache.put_namespace(&meta.name, exists.then_some(meta.labels), version, false));
                cache.advance_policy(&kind, version);
            });
        }
        Update::Bookmark(version) => handle.write(|cache| cache.advance_policy(&kind, version)),
        Update::Failed(error) => handle.write(|cache| cache.observe_policy(&kind, Observation::after(error))),
    };
    handle.api().follow(&Collection::new(&kind, "v1", None).metadata_only(true), sink).await
}

pub async fn follow_quotas(handle: Handle, quota_kind: QuotaKind) -> Infallible {
    let kind = quota_kind.resource();
    let read = |object: &RawValue| read_quota(&handle, quota_kind, object);
    let mut listed = HashSet::new();
    // Each listed quota is applied as it comes, under a lock of its own: counting them all at once could take long.
    // The cache is then ahead of its version, which makes it no less safe to trust.
    let mut sink = |update: Update| match update {
        Update::Listing => listed.clear(),
        Update::Item(object) => {
            if let Some((uid, quota)) = read(object) {
                handle.write(|cache| cache.put_quota(&uid, Some(quota), true));
                listed.insert(uid);
            }
        }
        Update::Listed(version) => handle.write(|cache| {
            let gone: Vec<_> = cache.quotas_of_kind(quota_kind).filter(|uid| !listed.contains(*uid)).cloned().collect();
            gone.iter().for_each(|uid| cache.put_quota(uid, None, true));
            cache.advance_policy(&kind, version);
            cache.observe_policy(&kind, Observation::Synced);
        }),
        Update::Put(object, version) | Update::Deleted(object, version) => {
            let (quota, exists) = (read(object), matches!(update, Update::Put(..)));
            handle.write(|cache| {
                quota.into_iter().for_each(|(uid, quota)| cache.put_quota(&uid, exists.then_some(quota), false));
                cache.advance_policy(&kind, version);
            });
        }
        Update::Bookmark(version) => handle.write(|cache| cache.advance_policy(&kind, version)),
        Update::Failed(error) => handle.write(|cache| cache.observe_policy(&kind, Observation::after(error))),
    };
    let quotas = Collection::of_quotas(quota_kind, None);
    let mut backoff = Backoff::default();
    loop {
        let error = handle.api().follow_until_failure(&quotas, &mut backoff, &mut sink).await;
        if quota_kind == QuotaKind::ClusterQuota && error.code() == Some(404) {
            forget_if_undefined(&handle).await;
        } else if quota_kind == QuotaKind::ClusterQuota {
            handle.write(|cache| cache.set_lacks_definition(false));
        }
        sink(Update::Failed(&error));
        tokio::time::sleep(backoff.pause(Some(&error))).await;
    }
}

/// Without the CRD there are no ClusterQuotas, and nothing may wait for them. A 404 alone does not show that: it can
/// come from a proxy, or for a version that is not served, and then the quotas still stand.
async fn forget_if_undefined(handle: &Handle) {
    let definition = definition_of(&GroupResource::CLUSTER_QUOTAS);
    let is_absent = handle.api().list_all::<IgnoredAny>(&definition).await.is_ok_and(|found| found.is_empty());
    if !is_absent {
        return;
    }
    handle.write(|cache| {
        let gone: Vec<_> = cache.quotas_of_kind(QuotaKind::ClusterQuota).cloned().collect();
        for uid in &gone {
            cache.put_quota(uid, None, true);
        }
        cache.set_lacks_definition(true);
    });
}

fn read_quota(handle: &Handle, kind: QuotaKind, object: &RawValue) -> Option<(Uid, QuotaObject)> {
    let meta = readable(object).filter(|meta| !in_tree::is_probe(handle.settings(), meta))?;
    let quota = QuotaObject::read(kind, &meta, object)?;
    if quota.spec().is_err() {
        tracing::warn!(quota = %quota.name(), "the quota is invalid, and is not enforced");
    }
    Some((meta.uid, quota))
}
