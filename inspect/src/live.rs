//! Reads what a check needs from a cluster. It only lists, and makes do with a tenant's rights.

use std::collections::BTreeMap;

use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kquota_client::{ApiServer, Collection, Served};
use kquota_dryrun::{Input, LiveObject, Snapshot, Wanted};
use kquota_evaluators::stored::evaluate;
use kquota_evaluators::{GroupKind, GroupResource};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::lists::in_order;
use crate::{Error, server};

/// What is always read, in each of the input's namespaces or from the whole cluster.
const ALWAYS: [GroupResource; 11] = [
    GroupResource::from_static("limitranges"),
    GroupResource::NAMESPACES,
    GroupResource::VOLUME_CLAIMS,
    GroupResource::PODS,
    GroupResource::RESOURCE_QUOTAS,
    GroupResource::from_static("horizontalpodautoscalers.autoscaling"),
    GroupResource::CLUSTER_QUOTAS,
    GroupResource::from_static("runtimeclasses.node.k8s.io"),
    GroupResource::from_static("resourceclaimtemplates.resource.k8s.io"),
    GroupResource::from_static("priorityclasses.scheduling.k8s.io"),
    GroupResource::from_static("storageclasses.storage.k8s.io"),
];
const NODES: GroupResource = GroupResource::from_static("nodes");

/// Reads the quotas, defaults and objects that `input` would meet.
pub async fn read_cluster(api: &ApiServer, input: &Input) -> Result<Snapshot, Error> {
    let wanted = Wanted::of(input);
    let mut snapshot = Snapshot::default();
    let served = discover(api, &wanted, &mut snapshot).await?;

    let mut lists = Vec::new();
    for served in served.values() {
        snapshot.serves(&served.object_kind, served.kind.clone(), served.countable);
        for collection in collections(served, &wanted) {
            lists.push(async move { (served, objects(api, served, &collection).await) });
        }
    }
    let mut results = in_order(lists);
    while let Some((served, result)) = results.next().await {
        for object in or_note(result, &served.kind, &mut snapshot)?.unwrap_or_default() {
            snapshot.add(object);
        }
    }

    if wanted
        .object_kinds
        .iter()
        .any(|(_, kind)| kind == "DaemonSet")
        && let Some(nodes) = or_note(count_nodes(api).await, &NODES, &mut snapshot)?
    {
        snapshot.count_nodes(nodes);
    }
    Ok(snapshot)
}

/// How the cluster serves each kind that is to be read. Those that it does not have are left out.
async fn discover(
    api: &ApiServer,
    wanted: &Wanted,
    snapshot: &mut Snapshot,
) -> Result<BTreeMap<GroupResource, Served>, Error> {
    let mut all = BTreeMap::new();
    for resource in ALWAYS.iter().chain(&wanted.limited) {
        if !all.contains_key(resource)
            && let Some(served) =
                or_note(api.discover(resource).await, resource, snapshot)?.flatten()
        {
            all.insert(served.kind.clone(), served);
        }
    }
    for (group, kind) in &wanted.object_kinds {
        let found = api.discover_object_kind(group, kind).await;
        let resource = Wanted::presumed_resource(&GroupKind::new(group, kind));
        if let Some(served) = or_note(found, &resource, snapshot)?.flatten() {
            all.insert(served.kind.clone(), served);
        }
    }
    Ok(all)
}

async fn count_nodes(api: &ApiServer) -> Result<u64, kquota_client::Error> {
    let nodes = Collection::new(&NODES, "v1", None).metadata_only(true);
    let mut count = 0;
    api.list(&nodes, |page| count += page.len() as u64).await?;
    Ok(count)
}

/// Adds a warning if the snapshot has ClusterQuotas, and kquota is not running in
/// `server_namespace` to count them.
pub async fn note_staleness(api: &ApiServer, server_namespace: &str, snapshot: &mut Snapshot) {
    if snapshot.has_cluster_quotas()
        && let Some(reason) = server::staleness(api, server_namespace).await
    {
        snapshot.may_be_stale(reason);
    }
}

fn collections(served: &Served, wanted: &Wanted) -> Vec<Collection> {
    let kind = &served.kind;
    let is_read_whole = Wanted::whole(kind.group(), &served.object_kind);
    let within =
        |namespace| Collection::new(kind, &served.version, namespace).metadata_only(!is_read_whole);
    if served.countable {
        wanted
            .namespaces
            .iter()
            .map(|namespace| within(Some(namespace.as_str())))
            .collect()
    } else if *kind == GroupResource::NAMESPACES {
        wanted
            .namespaces
            .iter()
            .map(|namespace| within(None).named(namespace))
            .collect()
    } else if ALWAYS.contains(kind) {
        vec![within(None)]
    } else {
        Vec::new()
    }
}

async fn objects(
    api: &ApiServer,
    served: &Served,
    collection: &Collection,
) -> Result<Vec<LiveObject>, kquota_client::Error> {
    let items: Vec<Box<RawValue>> = match collection.name() {
        // A tenant may get its own namespace, although it may not list any.
        Some(name) => Vec::from_iter(api.get(collection, name).await?),
        None => api.list_all(collection).await?,
    };
    let api_version = [served.kind.group(), &served.version].join("/");
    let convert = |raw: &RawValue| {
        let (_, footprint) = evaluate(&served.kind, raw, Timestamp::now()).ok()?;
        let mut json: Value = serde_json::from_str(raw.get()).ok()?;
        json.as_object_mut()?.extend([
            (
                "apiVersion".into(),
                json!(api_version.trim_start_matches('/')),
            ),
            ("kind".into(), json!(served.object_kind)),
        ]);
        Some(LiveObject { json, footprint })
    };
    Ok(items.iter().filter_map(|raw| convert(raw)).collect())
}

/// What the API server refuses or cannot serve is noted in the report. Without its quotas there is
/// nothing to check.
fn or_note<T>(
    result: Result<T, kquota_client::Error>,
    kind: &GroupResource,
    snapshot: &mut Snapshot,
) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error)
            if matches!(error.code(), Some(403 | 503))
                && *kind != GroupResource::RESOURCE_QUOTAS =>
        {
            snapshot.could_not_read(kind.clone(), error.to_string());
            Ok(None)
        }
        Err(error) => Err(Error::Unreadable {
            what: "the cluster".into(),
            reason: error.to_string(),
        }),
    }
}
