//! Reads what a check needs from a cluster. It only lists, and makes do with a tenant's rights.

use std::collections::BTreeMap;

use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kquota_client::{ApiServer, Collection, Served};
use kquota_dryrun::{Input, LiveObject, Snapshot, Wanted};
use kquota_evaluators::GroupResource;
use kquota_evaluators::stored::evaluate;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::lists::in_order;
use crate::{Error, server};

/// By group and kind: what is always read, in each of the input's namespaces or from the whole cluster.
const ALWAYS: [(&str, &str); 11] = [
    ("", "LimitRange"),
    ("", "Namespace"),
    ("", "PersistentVolumeClaim"),
    ("", "Pod"),
    ("", "ResourceQuota"),
    ("autoscaling", "HorizontalPodAutoscaler"),
    ("kquota.dev", "ClusterQuota"),
    ("node.k8s.io", "RuntimeClass"),
    ("resource.k8s.io", "ResourceClaimTemplate"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("storage.k8s.io", "StorageClass"),
];
const NODES: GroupResource = GroupResource::from_static("nodes");

/// Reads the quotas, defaults and objects that `input` would meet.
pub async fn read_cluster(api: &ApiServer, input: &Input) -> Result<Snapshot, Error> {
    let (wanted, mut snapshot) = (Wanted::of(input), Snapshot::default());
    let mut served = BTreeMap::new();
    for (group, kind) in
        ALWAYS.into_iter().chain(wanted.object_kinds.iter().map(|(group, kind)| (group.as_str(), kind.as_str())))
    {
        let found = api.discover_object_kind(group, kind).await;
        served.extend(
            or_note(found, &GroupResource::new(group, kind), &mut snapshot)?
                .flatten()
                .map(|found| (found.kind.clone(), found)),
        );
    }
    for kind in wanted.limited.iter().filter(|kind| !served.contains_key(*kind)).collect::<Vec<_>>() {
        served.extend(
            or_note(api.discover(kind).await, kind, &mut snapshot)?.flatten().map(|found| (kind.clone(), found)),
        );
    }

    let mut lists = Vec::new();
    for served in served.values() {
        snapshot.serves(&served.object_kind, served.kind.clone(), served.countable);
        lists.extend(collections(served, &wanted).into_iter().map(|collection| (served, collection)));
    }
    let list = async |(served, collection)| (served, objects(api, served, &collection).await);
    let mut results = in_order(lists.into_iter().map(list));
    while let Some((served, result)) = results.next().await {
        or_note(result, &served.kind, &mut snapshot)?.into_iter().flatten().for_each(|object| snapshot.add(object));
    }

    if wanted.object_kinds.iter().any(|(_, kind)| kind == "DaemonSet") {
        let mut count = 0;
        let listed =
            api.list(&Collection::new(&NODES, "v1", None).metadata_only(true), |page| count += page.len() as u64).await;
        or_note(listed, &NODES, &mut snapshot)?.into_iter().for_each(|_| snapshot.count_nodes(count));
    }
    Ok(snapshot)
}

/// Adds a warning if the snapshot has ClusterQuotas, and kquota is not running in `server_namespace` to count them.
pub async fn note_staleness(api: &ApiServer, server_namespace: &str, snapshot: &mut Snapshot) {
    if snapshot.has_cluster_quotas()
        && let Some(reason) = server::staleness(api, server_namespace).await
    {
        snapshot.may_be_stale(reason);
    }
}

fn collections(served: &Served, wanted: &Wanted) -> Vec<Collection> {
    let (kind, whole) = (&served.kind, Wanted::whole(served.kind.group(), &served.object_kind));
    let within = |namespace| Collection::new(kind, &served.version, namespace).metadata_only(!whole);
    match served.object_kind.as_str() {
        _ if served.countable => wanted.namespaces.iter().map(|namespace| within(Some(namespace.as_str()))).collect(),
        // A tenant may read its own namespace, although it may not list them all.
        "Namespace" => wanted.namespaces.iter().map(|namespace| within(None).named(namespace)).collect(),
        object_kind if ALWAYS.contains(&(kind.group(), object_kind)) => vec![within(None)],
        _ => Vec::new(),
    }
}

async fn objects(
    api: &ApiServer,
    served: &Served,
    collection: &Collection,
) -> Result<Vec<LiveObject>, kquota_client::Error> {
    let items: Vec<Box<RawValue>> = match collection.name().filter(|_| served.kind == GroupResource::NAMESPACES) {
        Some(name) => Vec::from_iter(api.get(collection, name).await?),
        None => api.list_all(collection).await?,
    };
    let api_version = [served.kind.group(), &served.version].join("/");
    let convert = |raw: &RawValue| {
        let (_, footprint) = evaluate(&served.kind, raw, Timestamp::now()).ok()?;
        let mut json: Value = serde_json::from_str(raw.get()).ok()?;
        json.as_object_mut()?.extend([
            ("apiVersion".into(), json!(api_version.trim_start_matches('/'))),
            ("kind".into(), json!(served.object_kind)),
        ]);
        Some(LiveObject { json, footprint })
    };
    Ok(items.iter().filter_map(|raw| convert(raw)).collect())
}

/// What the API server refuses or cannot serve is noted in the report. Without its quotas there is nothing to check.
fn or_note<T>(
    result: Result<T, kquota_client::Error>,
    kind: &GroupResource,
    snapshot: &mut Snapshot,
) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.code(), Some(403 | 503)) && *kind != GroupResource::RESOURCE_QUOTAS => {
            snapshot.could_not_read(kind.clone(), error.to_string());
            Ok(None)
        }
        Err(error) => Err(Error::Unreadable { what: "the cluster".into(), reason: error.to_string() }),
    }
}
