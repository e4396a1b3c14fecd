//! The workloads that use the most of a quota, counted from a fresh list.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kquota_client::{ApiServer, Served};
use kquota_controller::{Status, evaluate, weight};
use kquota_evaluators::{Owner, Quota, ResourceList};
use serde_json::value::RawValue;

use super::render::{LARGEST, WorkloadUsage};
use crate::CONCURRENCY;

#[derive(Clone)]
pub struct Largest {
    pub workloads: Vec<WorkloadUsage>,
    /// Why some objects are left out. A tenant may list only its own namespaces of a shared quota.
    pub unread: Option<String>,
}

/// It looks only in the namespaces that status lists, which are the largest.
pub async fn largest(api: &ApiServer, quota: &Quota, status: &Status) -> Largest {
    let mut unread = None;
    let mut note = |error: kquota_client::Error| _ = unread.get_or_insert(error.to_string());
    let in_use =
        status.namespaces.iter().filter(|namespace| namespace.used.iter().any(|(_, amount)| amount.is_positive()));
    let namespaces: Vec<_> =
        in_use.map(|namespace| namespace.name.as_str()).chain(quota.name().namespace.as_deref()).collect();
    let mut totals = BTreeMap::<(&str, Owner), ResourceList>::new();
    for kind in quota.kinds() {
        let Some(served) =
            api.discover(&kind).await.map_err(&mut note).unwrap_or_default().filter(|served| served.countable)
        else {
            continue;
        };
        let lists =
            stream::iter(&namespaces).map(async |namespace| (*namespace, shares(api, quota, &served, namespace).await));
        let lists: Vec<_> = lists.buffered(CONCURRENCY).collect().await;
        for (namespace, shares) in lists {
            let shares = shares.map_err(&mut note).unwrap_or_default();
            shares.into_iter().for_each(|(owner, share)| totals.entry((namespace, owner)).or_default().add(&share));
        }
    }
    let mut ranked: Vec<_> = totals.into_iter().filter(|(_, used)| !used.is_empty()).collect();
    ranked.sort_by_cached_key(|(_, used)| Reverse(weight(used, quota.hard())));
    let usage = |((namespace, Owner { kind, name }), used): ((&str, _), _)| WorkloadUsage {
        namespace: namespace.into(),
        kind,
        name,
        used,
    };
    Largest { workloads: ranked.into_iter().take(LARGEST).map(usage).collect(), unread }
}

async fn shares(
    api: &ApiServer,
    quota: &Quota,
    served: &Served,
    namespace: &str,
) -> Result<Vec<(Owner, ResourceList)>, kquota_client::Error> {
    let share = |raw: &&RawValue| {
        let (meta, object) = evaluate(&served.kind, raw, Timestamp::now()).ok()?;
        let owner =
            meta.owner().unwrap_or_else(|| Owner { kind: served.object_kind.clone(), name: meta.name.to_string() });
        Some((owner, quota.share(&object.cost, &object.labels)))
    };
    let mut shares = Vec::new();
    api.list(&served.collection(Some(namespace)), |page| shares.extend(page.iter().filter_map(share))).await?;
    Ok(shares)
}
