//! What `--live` has read from a cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::lint::Inventory;
use kquota_evaluators::{
    FieldError, FieldTerm, FieldTerms, Footprint, GroupResource, KubernetesVersion, Labels,
    QuotaKind, ResourceList, Uid, cost,
};
use kquota_workloads::{Fingerprint, LatestRevision, StoredRevision, Template};
use serde::Deserialize;
use serde_json::Value;

use super::header::{self, Header};
use super::ruled::{Context, Family};
use super::{Definition, Input, KnownMeters, Manifest, QuotaManifest, Rules};
use crate::finding::{Position, Severity};

/// An object as a cluster has it.
pub struct LiveObject {
    /// With its `apiVersion` and `kind`.
    pub json: Value,
    /// What it is charged now.
    pub footprint: Footprint,
}

/// What was read from a cluster.
#[derive(Default)]
pub struct Snapshot {
    pub(crate) stored: Vec<StoredObject>,
    pub(crate) served: Vec<Definition>,
    /// With the reason for each.
    pub(crate) unreadable: BTreeMap<GroupResource, String>,
    pub(crate) nodes: Option<u64>,
    /// The namespaces that the server exempts, as the status of its quotas gives them.
    pub(crate) exempt: BTreeSet<String>,
    pub(crate) staleness: Option<String>,
    /// The namespaces whose ClusterQuotas are known from their AppliedClusterQuotas.
    pub(crate) viewed: BTreeSet<String>,
    /// The ClusterQuotas that were read by name, by an account that may not list them.
    pub(crate) read_by_name: BTreeSet<String>,
    /// When the oldest of the AppliedClusterQuotas was written.
    pub(crate) viewed_at: Option<Timestamp>,
    /// What rules make of the stored objects.
    pub(crate) made: Vec<Manifest>,
    pub(crate) invalid: Vec<InvalidObject>,
    /// Why not all the workloads under an unchanged quota of the input could be read.
    pub(crate) unread_workloads: Option<String>,
    /// By the manifest whose pod was tried.
    pub(crate) trials: HashMap<Position, Trial>,
    /// The kinds and the classes that the input's quotas name.
    pub(crate) inventory: Inventory,
    /// Why it is not known which kinds kquota may list, if that matters.
    pub(crate) unknown_rights: Option<String>,
    /// The labels of every namespace, if the input has a ClusterQuota and they could be read.
    pub(crate) all_namespaces: Option<BTreeMap<String, Labels>>,
    rules: Rules,
    version: KubernetesVersion,
    /// The terms of Meters with which its objects are read.
    pub(crate) terms: FieldTerms,
    /// Those of them that are for another version of their kind than the one that has been read.
    pub(crate) unread_terms: Vec<Arc<FieldTerm>>,
}

/// A stored object that could not be decoded.
pub struct InvalidObject {
    /// Such as `Deployment`.
    pub kind: String,
    /// `None` if its kind has none.
    pub namespace: Option<String>,
    /// Empty if not even that could be read.
    pub name: String,
    /// What is wrong with it.
    pub reason: String,
}

impl InvalidObject {
    /// Such as `Deployment shop/web`.
    pub(crate) fn subject(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{} {namespace}/{}", self.kind, self.name),
            None => format!("{} {}", self.kind, self.name),
        }
    }
}

/// What the API server answered to the dry run of a pod.
pub(crate) enum Trial {
    Admitted(Box<Template>),
    /// A quota had no room for these amounts. What else the pod would ask for is not known.
    TooLarge(ResourceList),
    Refused(String),
    /// The answer says nothing about the pod that a controller would make.
    Void(String),
}

pub(crate) struct StoredObject {
    pub manifest: Manifest,
    pub footprint: Arc<Footprint>,
    uid: Uid,
    /// Of a ReplicaSet or a ControllerRevision.
    pub revision: Option<StoredRevision>,
    pub is_being_deleted: bool,
    pub latest_revision: Option<LatestRevision>,
}

impl Snapshot {
    /// An empty one, which reads custom resources by the same rules as `input`, and has its version
    /// of Kubernetes.
    pub fn for_input(input: &Input) -> Self {
        Self {
            rules: input.rules.clone(),
            version: input.version,
            terms: input.terms.clone(),
            ..Self::default()
        }
    }

    /// Adds a stored object.
    pub fn add(&mut self, LiveObject { json, footprint }: LiveObject) {
        let revision = match json["kind"].as_str() {
            Some("ControllerRevision" | "ReplicaSet") => StoredRevision::of(&json, Fingerprint::of),
            _ => None,
        };
        let is_being_deleted = !json["metadata"]["deletionTimestamp"].is_null();
        let latest_revision = LatestRevision::of(&json);
        if *footprint.cost.resource() == GroupResource::CLUSTER_QUOTAS {
            let exempt = json["status"]["exemptNamespaces"]
                .as_array()
                .into_iter()
                .flatten();
            self.exempt
                .extend(exempt.filter_map(Value::as_str).map(Into::into));
        }
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let kind = text(&json["kind"]).unwrap_or_default();
        let namespace = text(&json["metadata"]["namespace"]);
        let name = text(&json["metadata"]["name"]).unwrap_or_default();
        let uid = Uid::from(json["metadata"]["uid"].as_str().unwrap_or_default());
        let mut manifests = match decode(json, &self.rules, self.version, &self.terms) {
            Ok(manifests) => manifests.into_iter(),
            Err(error) => {
                return self.could_not_decode(InvalidObject {
                    kind,
                    namespace,
                    name,
                    reason: error.to_string(),
                });
            }
        };
        if let Some(manifest) = manifests.next() {
            self.stored.push(StoredObject {
                manifest,
                footprint: footprint.into(),
                uid,
                revision,
                is_being_deleted,
                latest_revision,
            });
        }
        self.made.extend(manifests);
    }

    /// Notes such an object, so that it is not left out in silence.
    pub fn could_not_decode(&mut self, object: InvalidObject) {
        self.invalid.push(object);
    }

    /// Notes that some workloads under the input's quotas, none of which it changes, are missing.
    pub fn could_not_read_other_workloads(&mut self, reason: String) {
        self.unread_workloads.get_or_insert(reason);
    }

    /// Links each claim that was made for a pod to that pod, once all objects have been added.
    pub fn link_payers(&mut self) {
        let stored = self.stored.iter_mut();
        cost::link_payers(stored.map(|it| (&it.uid, Arc::make_mut(&mut it.footprint))));
    }

    /// Whether a stored quota, or one of `input`, has a node pool, so that nodes must be added.
    pub fn needs_node_labels(&self, input: &Input) -> bool {
        self.quotas_with(input)
            .any(|written| written.quota.node_pool().is_some())
    }

    /// Whether a stored quota, or one of `input`, names a Meter.
    pub(crate) fn needs_meters(&self, input: &Input) -> bool {
        let mut quotas = self.quotas_with(input);
        quotas.any(|written| written.quota.meter_names().next().is_some())
    }

    pub(crate) fn use_meters(&mut self, known: &KnownMeters) {
        let stored = self.stored.iter_mut().map(|stored| &mut stored.manifest);
        known.give_to(stored, self.version);
    }

    /// The stored quotas, and those of `input`.
    fn quotas_with<'a>(&'a self, input: &'a Input) -> impl Iterator<Item = &'a QuotaManifest> {
        let stored = self.stored.iter().map(|stored| &stored.manifest);
        stored
            .chain(&input.manifests)
            .filter_map(|it| it.body.quota())
    }

    /// Adds a ClusterQuota that was read by its name.
    pub fn add_named(&mut self, name: &str, quota: LiveObject) {
        self.add(quota);
        self.read_by_name.insert(name.into());
    }

    /// Adds a ClusterQuota that was made from the AppliedClusterQuotas of these namespaces, unless it has
    /// been read whole.
    pub fn add_viewed(
        &mut self,
        quota: LiveObject,
        namespaces: Vec<String>,
        written: Option<Timestamp>,
    ) {
        if !self
            .read_by_name
            .contains(quota.json["metadata"]["name"].as_str().unwrap_or_default())
        {
            self.add(quota);
        }
        self.viewed.extend(namespaces);
        self.viewed_at = self.viewed_at.into_iter().chain(written).min();
    }

    /// Whether a stored quota is only what AppliedClusterQuotas show of it.
    pub(crate) fn is_from_views(&self, stored: &QuotaManifest) -> bool {
        let is_ours =
            stored.quota.name().kind == QuotaKind::ClusterQuota && stored.foreign.is_none();
        is_ours && !self.viewed.is_empty() && !self.is_read_by_name(stored)
    }

    /// Whether the account has rights to this stored quota, and not to all.
    pub(crate) fn is_read_by_name(&self, stored: &QuotaManifest) -> bool {
        let name = stored.quota.name();
        name.namespace.is_none() && self.read_by_name.contains(name.name.as_str())
    }

    /// Notes what discovery says of a Kind.
    pub fn serves(&mut self, kind: &str, resource: GroupResource, namespaced: bool) {
        self.served.push(Definition {
            kind: kind.into(),
            resource,
            namespaced,
        });
    }

    /// Notes that objects of this kind may be missing, so that they are not taken for zero.
    pub fn could_not_read(&mut self, kind: GroupResource, reason: String) {
        self.unreadable.insert(kind, reason);
    }

    /// Whether [`Snapshot::could_not_read`] has been told of this kind.
    pub fn is_unreadable(&self, kind: &GroupResource) -> bool {
        self.unreadable.contains_key(kind)
    }

    /// Whether any ClusterQuota has been added as it is stored, and not from views.
    pub fn has_cluster_quotas(&self) -> bool {
        (self.viewed.is_empty() || !self.read_by_name.is_empty())
            && self
                .stored
                .iter()
                .any(|stored| *stored.footprint.cost.resource() == GroupResource::CLUSTER_QUOTAS)
    }

    /// Has the report warn that the usage in a ClusterQuota's status may be old.
    pub fn may_be_stale(&mut self, reason: String) {
        self.staleness = Some(reason);
    }

    /// Sets what is known of the kinds and the classes that the input's quotas name.
    pub fn take_inventory(&mut self, inventory: Inventory) {
        self.inventory = inventory;
    }

    /// Notes the kinds that kquota may not list or watch, or why they are not known.
    pub fn note_forbidden(&mut self, kinds: Result<BTreeSet<GroupResource>, String>) {
        match kinds {
            Ok(kinds) => self.inventory.forbidden = kinds,
            Err(reason) => self.unknown_rights = Some(reason),
        }
    }

    /// Notes that these Namespace objects are all that the cluster has.
    pub fn note_all_namespaces(&mut self, namespaces: &[Value]) {
        let labelled = namespaces.iter().filter_map(|namespace| {
            let metadata = &namespace["metadata"];
            let labels = Labels::deserialize(&metadata["labels"]).ok()?;
            Some((metadata["name"].as_str()?.into(), labels))
        });
        self.all_namespaces = Some(labelled.collect());
    }

    /// Sets the number of nodes, which gives a DaemonSet its pods.
    pub fn count_nodes(&mut self, nodes: u64) {
        self.nodes = Some(nodes);
    }
}

/// What would be a warning in a file is the cluster's business.
fn decode(
    object: Value,
    rules: &Rules,
    version: KubernetesVersion,
    terms: &FieldTerms,
) -> Result<Vec<Manifest>, FieldError> {
    let Header::Object(kind) = header::read(&object)? else {
        return Ok(Vec::new());
    };
    let mut family = Family::new(Context {
        rules,
        namespace: "",
        keeps_pods: false,
        deployer: None,
        is_stored: true,
        version,
        terms,
    });
    family.decode(&kind, object, None)?;
    // A quantity that cannot be read has become zero, which must not pass for the real one.
    let mut problems = family.problems.into_iter();
    match problems.find(|(severity, _)| *severity == Severity::Error) {
        Some((_, error)) => Err(error),
        None => Ok(family.manifests),
    }
}

#[cfg(test)]
mod tests {
    use kquota_evaluators::cost::EVALUATORS;
    use serde_json::json;

    use super::*;
    use crate::input::{Body, kinds};

    /// A kind that `check` reads for another purpose, such as a Job, does not reach the registry.
    #[test]
    fn check_charges_every_kind_that_has_an_evaluator() {
        for kind in EVALUATORS.iter().map(|evaluator| evaluator.kind()) {
            let object = json!({
                "apiVersion": kinds::builtin(kind.group(), kind.kind()).unwrap().api_version(),
                "kind": kind.kind(),
                "metadata": {"name": "x"},
                "spec": {"containers": [{"name": "app"}]},
            });
            let is_charged = matches!(
                decode(
                    object,
                    &Rules::default(),
                    Default::default(),
                    &Default::default()
                )
                .unwrap()[0]
                    .body,
                Body::Evaluated(_) | Body::Pod(_) | Body::Service { .. } | Body::VolumeClaim(_)
            );
            assert!(
                is_charged,
                "Body::decode must ask the evaluator of {kind:?}"
            );
        }
    }
}
