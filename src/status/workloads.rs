//! The workloads that use the most of a quota, counted from a fresh list.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kquota_client::{ApiServer, Served, Status};
use kquota_evaluators::stored::evaluate_on;
use kquota_evaluators::{Footprint, KubernetesVersion, Owner, Quota, ResourceList, Uid, weight};
use serde_json::value::RawValue;

use super::render::{LARGEST, WorkloadUsage};
use kquota_client::charging as surroundings;
use kquota_client::lists::in_order;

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

    let version = or_note(api.kubernetes_version().await, &mut unread);
    let quota = &quota.on(version);
    let mut objects = Vec::new();
    for kind in quota.kinds() {
        let served = or_note(api.discover(&kind).await, &mut unread);
        let Some(served) = served.filter(|served| served.countable) else {
            continue;
        };
        let lists = namespaces
            .iter()
            .map(|namespace| list(api, version, &served, namespace));
        for listed in in_order(lists).collect::<Vec<_>>().await {
            objects.extend(or_note(listed, &mut unread));
        }
    }

    let classes = or_note(surroundings::device_classes(api, quota).await, &mut unread);
    classes.charge_all(objects.iter_mut().map(|it| (&it.uid, &mut it.footprint)));
    // They come after the pods, so that a pod's node which is not among them has gone.
    let mut nodes = or_note(surroundings::nodes(api, quota).await, &mut unread);
    let mut totals = BTreeMap::<(&str, Owner), ResourceList>::new();
    for object in objects {
        if let Some(node) = object.footprint.placement.scheduled_on() {
            nodes.note_absent(node);
        }
        let total = totals.entry((object.namespace, object.owner)).or_default();
        total.add(&quota.share_of(&object.footprint, &nodes));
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

struct Listed<'n> {
    namespace: &'n str,
    uid: Uid,
    owner: Owner,
    footprint: Footprint,
}

async fn list<'n>(
    api: &ApiServer,
    version: KubernetesVersion,
    served: &Served,
    namespace: &'n str,
) -> Result<Vec<Listed<'n>>, kquota_client::Error> {
    let read = |raw: &RawValue| {
        let (meta, footprint) = evaluate_on(version, &served.kind, raw, Timestamp::now()).ok()?;
        let owner = meta.owner().unwrap_or_else(|| Owner {
            kind: served.object_kind.clone(),
            name: meta.name.to_string(),
        });
        Some(Listed {
            namespace,
            uid: meta.uid,
            owner,
            footprint,
        })
    };
    let mut objects = Vec::new();
    api.list(&served.collection(Some(namespace)), |raw| {
        objects.extend(read(raw));
    })
    .await?;
    Ok(objects)
}
