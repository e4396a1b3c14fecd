//! Reads what a check needs from a cluster. It stores nothing, and makes do with a tenant's rights.

mod objects;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kquota_api::{AppliedClusterQuota, MergedViews};
use kquota_client::{Account, ApiServer, Collection, Node, ReadError, Served, in_order};
use kquota_evaluators::{
    FieldTerms, GroupKind, GroupResource, KubernetesVersion, Labels, Meter, cost,
};

use crate::input::KnownMeters;
use crate::{ChangedQuotas, Input, InvalidObject, LiveObject, Snapshot, Wanted};

/// What is always read, in each of the input's namespaces or from the whole cluster.
const ALWAYS: [GroupResource; 11] = [
    GroupResource::RESOURCE_QUOTAS,
    GroupResource::from_static("limitranges"),
    GroupResource::NAMESPACES,
    GroupResource::VOLUME_CLAIMS,
    GroupResource::PODS,
    GroupResource::from_static("horizontalpodautoscalers.autoscaling"),
    GroupResource::CLUSTER_QUOTAS,
    GroupResource::from_static("runtimeclasses.node.k8s.io"),
    GroupResource::from_static("resourceclaimtemplates.resource.k8s.io"),
    GroupResource::PRIORITY_CLASSES,
    GroupResource::STORAGE_CLASSES,
];

/// The version whose rules the cluster applies.
pub async fn kubernetes_version(api: &ApiServer) -> Result<KubernetesVersion, ReadError> {
    api.patient().kubernetes_version().await.map_err(unreadable)
}

/// Reads the quotas, defaults and objects that `input` would meet, and gives `input` the cluster's
/// Meters.
pub async fn read_cluster(api: &ApiServer, input: &mut Input) -> Result<Snapshot, ReadError> {
    let api = &api.patient();
    let mut reader = Reader::read_namespaces(api, input).await?;
    if reader.snapshot.needs_meters(input) {
        let listed = meters(api).await?;
        let stored = reader.snapshot.stored.iter().map(|it| &it.manifest);
        let known = KnownMeters::of_cluster(stored, listed).then(&input.manifests);
        input.use_meters(&known);
        // Only now is it known which fields to read of the objects.
        if input.terms != reader.snapshot.terms {
            reader = Reader::read_namespaces(api, input).await?;
        }
        reader.snapshot.use_meters(&known);
        reader.read(&Wanted::of(input)).await?;
    }
    let wanted = Wanted::of(input);
    reader.read_for_quotas(input, &wanted).await?;

    // They come after the pods, so that a pod's node which is not among them has gone.
    if wanted.needs_nodes() || reader.snapshot.needs_node_labels(input) {
        reader.read_nodes(wanted.needs_nodes()).await?;
    }
    reader.snapshot.link_payers();
    Ok(reader.snapshot)
}

/// `None` if the account may not list them, or the cluster has no such kind.
async fn meters(api: &ApiServer) -> Result<Option<Vec<Arc<Meter>>>, ReadError> {
    match api.meters().await {
        Ok(meters) => Ok(Some(meters)),
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
        Err(error) => Err(unreadable(error)),
    }
}

/// Sends each of the input's pod templates as a dry run, and adds the answers to the snapshot.
pub async fn try_pods(api: &ApiServer, input: &Input, snapshot: &mut Snapshot) {
    let api = &api.patient();
    let trials = input.trial_pods(snapshot);
    let mut answers = in_order(trials.iter().map(async |trial| {
        let pods = Collection::new(&GroupResource::PODS, "v1", Some(trial.namespace()));
        (trial, api.dry_run_create(&pods, trial.json()).await)
    }));
    while let Some((trial, answer)) = answers.next().await {
        match answer {
            Ok(stored) => snapshot.trial_admitted(trial, &stored),
            Err(error) => snapshot.trial_failed(trial, error.code(), error.to_string()),
        }
    }
}

/// Adds a warning if the snapshot has ClusterQuotas, and kquota is not running in
/// `server_namespace` to count them.
pub async fn note_staleness(api: &ApiServer, server_namespace: &str, snapshot: &mut Snapshot) {
    if snapshot.has_cluster_quotas()
        && let Some(reason) = api.patient().staleness(server_namespace).await
    {
        snapshot.may_be_stale(reason);
    }
}

/// Adds the kinds that the input's ClusterQuotas need, and that kquota may not list or watch.
pub async fn note_rights(
    api: &ApiServer,
    server_namespace: &str,
    input: &Input,
    snapshot: &mut Snapshot,
) {
    let mut kinds = Wanted::of(input).watched_by_kquota;
    if kinds.is_empty() {
        return;
    }
    // Every install grants these, so whoever may not ask loses nothing by that.
    let is_shipped = |kind: &GroupResource| {
        kind.has_evaluator() || [GroupResource::NODES, GroupResource::DEVICE_CLASSES].contains(kind)
    };
    let needs_answer = !kinds.iter().all(is_shipped);
    kinds.insert(GroupResource::CLUSTER_QUOTAS);
    let account = Account::ServerIn(server_namespace);
    let forbidden = match api.patient().forbidden_resources(account, kinds).await {
        Ok(forbidden) if forbidden.contains(&GroupResource::CLUSTER_QUOTAS) => Err(format!(
            "kquota is not installed in {server_namespace}, or runs under another account"
        )),
        answer => answer.map_err(|error| error.to_string()),
    };
    if needs_answer || forbidden.is_ok() {
        snapshot.note_forbidden(forbidden);
    }
}

struct Reader<'a> {
    api: &'a ApiServer,
    version: KubernetesVersion,
    snapshot: Snapshot,
    /// The kinds that are to be read, and that the cluster has.
    served: BTreeMap<GroupResource, Served>,
    /// Each kind with the namespace that it has been read for, if it is read for one.
    listed: BTreeSet<(GroupResource, Option<String>)>,
    /// Whether the verdict on the release can do without what is being read now.
    is_optional: bool,
}

impl<'a> Reader<'a> {
    /// Reads the input's own namespaces, and the ClusterQuotas.
    async fn read_namespaces(api: &'a ApiServer, input: &Input) -> Result<Self, ReadError> {
        let mut reader = Reader {
            api,
            version: input.kubernetes_version(),
            snapshot: Snapshot::for_input(input),
            served: BTreeMap::new(),
            listed: BTreeSet::new(),
            is_optional: false,
        };
        let wanted = Wanted::of(input);
        reader.read(&wanted).await?;
        if reader
            .snapshot
            .is_unreadable(&GroupResource::CLUSTER_QUOTAS)
        {
            reader.read_named_quotas(&wanted).await?;
            reader.read_views(&wanted).await?;
        }
        Ok(reader)
    }

    /// Reads all that is wanted, and has not been read yet.
    async fn read(&mut self, wanted: &Wanted) -> Result<(), ReadError> {
        self.discover(wanted).await?;
        let api = self.api;
        let version = self.version;
        let terms = &self.snapshot.terms.clone();
        let mut all: Vec<_> = self.served.values().cloned().collect();
        if self.is_optional {
            all.retain(|served| bears_on_workloads(served, wanted));
        }
        let mut lists = Vec::new();
        for served in &all {
            for (namespace, collection) in collections(served, wanted, terms) {
                if self
                    .listed
                    .insert((served.resource.clone(), namespace.cloned()))
                {
                    lists.push(async move {
                        let listed = objects::list(api, version, served, &collection, terms).await;
                        (served, listed)
                    });
                }
            }
        }
        let mut results = in_order(lists);
        while let Some((served, result)) = results.next().await {
            let objects = self.or_note(result, &served.resource)?;
            self.add_all(objects.unwrap_or_default());
        }
        Ok(())
    }

    fn add_all(&mut self, objects: Vec<Result<LiveObject, InvalidObject>>) {
        for object in objects {
            match object {
                Ok(object) => self.snapshot.add(object),
                Err(invalid) => self.snapshot.could_not_decode(invalid),
            }
        }
    }

    /// Their taints matter only to a DaemonSet.
    async fn read_nodes(&mut self, with_taints: bool) -> Result<(), ReadError> {
        let served = Served {
            resource: GroupResource::NODES,
            version: "v1".into(),
            object_kind: "Node".into(),
            countable: false,
        };
        let nodes = Node::collection().metadata_only(!with_taints);
        let listed = objects::list(
            self.api,
            self.version,
            &served,
            &nodes,
            &FieldTerms::default(),
        )
        .await;
        if let Some(nodes) = self.or_note(listed, &GroupResource::NODES)? {
            self.snapshot.count_nodes(nodes.len() as u64);
            self.add_all(nodes);
        }
        Ok(())
    }

    /// Reads those of the input's ClusterQuotas that the account may get, as a lead may its own.
    async fn read_named_quotas(&mut self, wanted: &Wanted) -> Result<(), ReadError> {
        let Some(served) = self.served.get(&GroupResource::CLUSTER_QUOTAS) else {
            return Ok(());
        };
        for name in &wanted.cluster_quotas {
            let named = Collection::new(&served.resource, &served.version, None).named(name);
            match objects::list(
                self.api,
                self.version,
                served,
                &named,
                &FieldTerms::default(),
            )
            .await
            {
                Ok(mut found) => match found.pop() {
                    Some(Ok(quota)) => self.snapshot.add_named(name, quota),
                    Some(Err(invalid)) => self.snapshot.could_not_decode(invalid),
                    None => {}
                },
                // The report says that ClusterQuotas could not be read.
                Err(error) if matches!(error.code(), Some(403 | 503)) => {}
                Err(error) => return Err(unreadable(error)),
            }
        }
        Ok(())
    }

    /// Takes ClusterQuotas from the AppliedClusterQuotas of the input's namespaces.
    async fn read_views(&mut self, wanted: &Wanted) -> Result<(), ReadError> {
        let api = self.api;
        let lists = wanted.namespaces.iter().map(async |namespace| {
            let views = Collection::of::<AppliedClusterQuota>(Some(namespace));
            api.list_all::<AppliedClusterQuota>(&views).await
        });
        let mut views = Vec::new();
        for listed in in_order(lists).collect::<Vec<_>>().await {
            match listed {
                Ok(listed) => views.extend(listed),
                // The report says that the ClusterQuotas of a namespace without a view are unknown.
                Err(error) if matches!(error.code(), Some(403 | 404 | 503)) => {}
                Err(error) => return Err(unreadable(error)),
            }
        }
        for quota in MergedViews::gather(views) {
            if let Some(reason) = quota.staleness(Timestamp::now()) {
                self.snapshot.may_be_stale(reason);
            }
            let object = LiveObject {
                json: serde_json::json!(quota.to_cluster_quota()),
                footprint: cost::counted(GroupResource::CLUSTER_QUOTAS, Labels::default()),
            };
            self.snapshot
                .add_viewed(object, quota.namespaces(), quota.updated());
        }
        Ok(())
    }

    /// Reads what the input's quotas name, and all that runs in their namespaces.
    async fn read_for_quotas(&mut self, input: &Input, wanted: &Wanted) -> Result<(), ReadError> {
        if !wanted.quotas.is_empty() {
            let quotas = Vec::from_iter(&wanted.quotas);
            self.snapshot
                .take_inventory(self.api.inventory(&quotas).await);
        }
        let mut namespaces = Vec::new();
        let changed_quotas = ChangedQuotas::of(input, &self.snapshot);
        let spans_namespaces = changed_quotas.spans_namespaces();
        self.is_optional = !changed_quotas.has_changes();
        if spans_namespaces || !wanted.watched_by_kquota.is_empty() {
            let kind = GroupResource::NAMESPACES;
            let all = Collection::new(&kind, "v1", None).metadata_only(true);
            match self.api.list_all(&all).await {
                Ok(listed) => {
                    self.snapshot.note_all_namespaces(&listed);
                    namespaces = listed;
                }
                Err(error) if spans_namespaces => _ = self.or_note::<()>(Err(error), &kind)?,
                // Only the lint would have used them.
                Err(_) => {}
            }
        }
        if let Some(wanted) = ChangedQuotas::of(input, &self.snapshot).wanted(&namespaces) {
            self.read(&wanted).await?;
        }
        self.is_optional = false;
        Ok(())
    }

    async fn discover(&mut self, wanted: &Wanted) -> Result<(), ReadError> {
        let classes = self
            .version
            .charges_devices_as_requests()
            .then_some(GroupResource::DEVICE_CLASSES);
        for resource in ALWAYS.iter().chain(&wanted.limited).chain(&classes) {
            if !self.served.contains_key(resource) {
                let found = self.api.discover(resource).await;
                self.add_served(found, resource).await?;
            }
        }
        if !self.served.contains_key(&GroupResource::RESOURCE_QUOTAS) {
            return Err(unreadable(
                "it does not serve ResourceQuotas, as every cluster does",
            ));
        }
        for (group, kind) in &wanted.object_kinds {
            let resource = Wanted::presumed_resource(&GroupKind::new(group, kind));
            if !self.served.contains_key(&resource) {
                let found = self.api.discover_object_kind(group, kind).await;
                self.add_served(found, &resource).await?;
            }
        }
        Ok(())
    }

    async fn add_served(
        &mut self,
        found: Result<Option<Served>, kquota_client::Error>,
        kind: &GroupResource,
    ) -> Result<(), ReadError> {
        if let Some(mut served) = self.or_note(found, kind)?.flatten() {
            // A Meter's paths hold in one version of the kind.
            let terms = self
                .snapshot
                .terms
                .only(|term| *term.resource() == served.resource);
            if !terms.is_empty() {
                let found = self.api.discover_for(&served.resource, &terms).await;
                if let Some((at_version, readable)) = self.or_note(found, kind)?.flatten() {
                    served = at_version;
                    let unread = terms.iter().filter(|term| !readable.contains(term));
                    self.snapshot.unread_terms.extend(unread.cloned());
                }
            }
            self.snapshot.serves(
                &served.object_kind,
                served.resource.clone(),
                served.countable,
            );
            self.served.insert(served.resource.clone(), served);
        }
        Ok(())
    }

    /// What the API server refuses or cannot serve is noted in the report. Without its quotas there
    /// is nothing to check.
    fn or_note<T>(
        &mut self,
        result: Result<T, kquota_client::Error>,
        kind: &GroupResource,
    ) -> Result<Option<T>, ReadError> {
        let error = match result {
            Ok(value) => return Ok(Some(value)),
            Err(error) if matches!(error.code(), Some(403 | 503)) => error,
            Err(error) => return Err(unreadable(error)),
        };
        if self.is_optional {
            self.snapshot
                .could_not_read_other_workloads(error.to_string());
        } else if *kind == GroupResource::RESOURCE_QUOTAS {
            return Err(unreadable(error));
        } else {
            self.snapshot
                .could_not_read(kind.clone(), error.to_string());
        }
        Ok(None)
    }
}

fn unreadable(reason: impl ToString) -> ReadError {
    ReadError::Unreadable {
        what: "the cluster".into(),
        reason: reason.to_string(),
    }
}

/// For any other kind, such as Secrets, the status of an unchanged quota says all that is needed.
fn bears_on_workloads(served: &Served, wanted: &Wanted) -> bool {
    let kind = &served.resource;
    ALWAYS.contains(kind)
        || ["apps", "batch"].contains(&kind.group())
        || kind.resource() == "replicationcontrollers"
        || wanted.by_a_rule(&GroupKind::new(kind.group(), &served.object_kind))
}

/// Each with the namespace that it is read for.
fn collections<'w>(
    served: &Served,
    wanted: &'w Wanted,
    terms: &FieldTerms,
) -> Vec<(Option<&'w String>, Collection)> {
    let kind = &served.resource;
    let is_ruled = wanted.by_a_rule(&GroupKind::new(kind.group(), &served.object_kind));
    let is_metered = !terms.of_kind(kind, &served.version).is_empty();
    let is_read_whole = is_ruled || is_metered || Wanted::whole(kind.group(), &served.object_kind);
    let within =
        |namespace| Collection::new(kind, &served.version, namespace).metadata_only(!is_read_whole);
    let namespaces = wanted.namespaces.iter();
    if served.countable {
        namespaces
            .map(|name| (Some(name), within(Some(name.as_str()))))
            .collect()
    } else if *kind == GroupResource::NAMESPACES {
        namespaces
            .map(|name| (Some(name), within(None).named(name)))
            .collect()
    } else if is_ruled || ALWAYS.contains(kind) || *kind == GroupResource::DEVICE_CLASSES {
        vec![(None, within(None))]
    } else {
        Vec::new()
    }
}
