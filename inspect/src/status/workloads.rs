//! The workloads that use the most of a quota, counted from a fresh list.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kquota_client::{ApiServer, Served, Status};
use kquota_evaluators::stored::evaluate;
use kquota_evaluators::{Owner, Quota, ResourceList, weight};
use serde_json::value::RawValue;

use super::render::{LARGEST, WorkloadUsage};
use crate::lists::in_order;

#[derive(Clone)]
pub(super) struct Largest {
    pub workloads: Vec<WorkloadUsage>,
    /// Why some objects are left out. A tenant may list only its own namespaces of a shared quota.
    pub unread: Option<String>,
}

/// It looks only in the namespaces that status lists, which are the largest.
pub(super) async fn largest(api: &ApiServer, quota: &Quota, status: &Status) -> Largest {
    let mut unread = None;
    let in_use = status
        .namespaces
        .iter()
        .filter(|namespace| is_in_use(&namespace.used));
    let mut namespaces: Vec<_> = in_use.map(|namespace| namespace.name.as_str()).collect();
    namespaces.extend(quota.name().namespace.as_deref());

    let mut totals = BTreeMap::<(&str, Owner), ResourceList>::new();
    for kind in quota.kinds() {
        let served = or_note(api.discover(&kind).await, &mut unread);
        let Some(served) = served.filter(|served| served.countable) else {
            continue;
        };
        let lists = namespaces
            .iter()
            .map(|namespace| shares(api, quota, &served, namespace));
        let lists: Vec<_> = in_order(lists).collect().await;
        for (namespace, shares) in namespaces.iter().zip(lists) {
            for (owner, share) in or_note(shares, &mut unread) {
                totals.entry((namespace, owner)).or_default().add(&share);
            }
        }
    }
    let mut ranked: Vec<_> = totals
        .into_iter()
        .filter(|(_, used)| !used.is_empty())
        .collect();
    ranked.sort_by_cached_key(|(_, used)| Reverse(weight(used, quota.hard())));
    let usage = |((namespace, Owner { kind, name }), used): ((&str, _), _)| WorkloadUsage {
        namespace: namespace.into(),
        kind,
        name,
        used,
    };
    Largest {
        workloads: ranked.into_iter().take(LARGEST).map(usage).collect(),
        unread,
    }
}

fn is_in_use(used: &ResourceList) -> bool {
    used.iter().any(|(_, amount)| amount.is_positive())
}

/// What cannot be read counts as nothing, and the first reason for that is kept.
fn or_note<T: Default>(result: Result<T, kquota_client::Error>, unread: &mut Option<String>) -> T {
    result.unwrap_or_else(|error| {
        unread.get_or_insert(error.to_string());
        T::default()
    })
}

async fn shares(
    api: &ApiServer,
    quota: &Quota,
    served: &Served,
    namespace: &str,
) -> Result<Vec<(Owner, ResourceList)>, kquota_client::Error> {
    let share = |raw: &&RawValue| {
        let (meta, object) = evaluate(&served.kind, raw, Timestamp::now()).ok()?;
        let owner = meta.owner().unwrap_or_else(|| Owner {
            kind: served.object_kind.clone(),
            name: meta.name.to_string(),
        });
        Some((owner, quota.share(&object.cost, &object.labels)))
    };
    let mut shares = Vec::new();
    api.list(&served.collection(Some(namespace)), |page| {
        shares.extend(page.iter().filter_map(share));
    })
    .await?;
    Ok(shares)
}
