//! The workloads that use the most of a quota, counted from a fresh list.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures::StreamExt;
use kquota_api::Status;
use kquota_client::{ApiServer, Charged, in_order};
use kquota_evaluators::{
    ChargeContext, KubernetesVersion, Owner, Quota, ResourceList, largest_fraction,
};

use super::report::{LARGEST, WorkloadUsage};

#[derive(Clone)]
pub(super) struct Largest {
    pub workloads: Vec<WorkloadUsage>,
    /// Why some objects are left out. A tenant may list only its own namespaces of a shared quota.
    pub unread: Option<String>,
}

/// It looks only in the namespaces that status lists, which are the largest.
pub(super) async fn largest(
    api: &ApiServer,
    quota: &Quota,
    status: &Status,
    version: KubernetesVersion,
) -> Largest {
    let mut unread = None;
    let in_use = status
        .namespaces
        .iter()
        .filter(|namespace| is_in_use(&namespace.used));
    let mut namespaces: Vec<_> = in_use.map(|namespace| namespace.name.as_str()).collect();
    namespaces.extend(quota.name().namespace.as_deref());

    let context = or_note(
        api.charge_context(quota, version).await.map(Some),
        &mut unread,
    );
    let context = &context.unwrap_or(ChargeContext::new(version));
    let mut totals = BTreeMap::<(&str, Owner), ResourceList>::new();
    for resource in quota.resources() {
        let served = api.discover_counted(quota, &resource).await;
        let Some(served) = &or_note(served, &mut unread) else {
            continue;
        };
        let lists = namespaces.iter().map(async |namespace| {
            let mut charges = Vec::new();
            let take = |Charged { meta, amount }| {
                let owner = meta.owner().unwrap_or_else(|| Owner {
                    kind: served.object_kind.clone(),
                    name: meta.name.into(),
                });
                charges.push(((*namespace, owner), amount));
            };
            api.recount(quota, served, Some(namespace), context, take)
                .await?;
            Ok(charges)
        });
        for listed in in_order(lists).collect::<Vec<_>>().await {
            for (workload, amount) in or_note(listed, &mut unread) {
                totals.entry(workload).or_default().add(&amount);
            }
        }
    }
    let mut ranked: Vec<_> = totals
        .into_iter()
        .filter(|(_, used)| !used.is_empty())
        .collect();
    ranked.sort_by_cached_key(|(_, used)| Reverse(largest_fraction(used, quota.hard())));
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
