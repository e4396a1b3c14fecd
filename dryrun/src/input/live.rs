//! What `--live` reads from a cluster. This crate has no client: it says what it wants, and is
//! handed the objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupKind, GroupResource};
use serde_json::Value;

use super::header::{self, Header};
use super::object::Decoder;
use super::{Body, Definition, Input, Manifest, kinds};

/// What a cluster must be asked about an input.
#[derive(Default)]
#[non_exhaustive]
pub struct Wanted {
    /// The namespaces that the input has objects in.
    pub namespaces: BTreeSet<String>,
    /// The namespaced kinds that the input would change, by group and kind.
    pub object_kinds: BTreeSet<(String, String)>,
    /// The kinds that the input's own quotas limit.
    pub limited: BTreeSet<GroupResource>,
}

impl Wanted {
    /// What this input needs, beside the quotas, defaults and pods that every check reads.
    pub fn of(input: &Input) -> Self {
        let mut wanted = Self::default();
        for Manifest { id, body, .. } in &input.manifests {
            wanted.namespaces.extend(id.namespace.clone());
            wanted.object_kinds.extend(
                id.namespace
                    .is_some()
                    .then(|| (id.group.clone(), id.kind.clone())),
            );
            // They tell which of a Deployment's pods have which template.
            wanted
                .object_kinds
                .extend((id.kind == "Deployment").then(|| (id.group.clone(), "ReplicaSet".into())));
            if let Body::Quota { quota, .. } = body {
                wanted.limited.extend(quota.kinds());
            }
        }
        wanted
    }

    /// The resource that a kind is taken to be, where the cluster will not say.
    pub fn presumed_resource(kind: &GroupKind) -> GroupResource {
        kinds::guess_resource(kind.group(), kind.kind())
    }

    /// Whether more than the metadata of this kind is needed. It never is of a Secret.
    pub fn whole(group: &str, kind: &str) -> bool {
        kinds::builtin(group, kind).is_some_and(|builtin| builtin.is_read_whole())
    }
}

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
}

pub(crate) struct StoredObject {
    pub manifest: Manifest,
    pub footprint: Arc<Footprint>,
    /// A pod that its controller counts: neither finished nor being deleted.
    pub is_running_pod: bool,
    /// For a StatefulSet or a DaemonSet, the label that its up-to-date pods have.
    pub revision_label: Option<(&'static str, String)>,
}

impl Snapshot {
    /// Adds a stored object.
    pub fn add(&mut self, LiveObject { json, footprint }: LiveObject) {
        let is_running_pod = footprint.cost.amounts().get(&"pods".into()).is_some()
            && json["metadata"]["deletionTimestamp"].is_null();
        let revision_label = revision_label(&json);
        if *footprint.cost.kind() == GroupResource::CLUSTER_QUOTAS {
            let exempt = json["status"]["exemptNamespaces"]
                .as_array()
                .into_iter()
                .flatten();
            self.exempt
                .extend(exempt.filter_map(Value::as_str).map(Into::into));
        }
        if let Some(manifest) = decode(json) {
            self.stored.push(StoredObject {
                manifest,
                footprint: footprint.into(),
                is_running_pod,
                revision_label,
            });
        }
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

    /// Whether any ClusterQuota has been added.
    pub fn has_cluster_quotas(&self) -> bool {
        self.stored
            .iter()
            .any(|stored| *stored.footprint.cost.kind() == GroupResource::CLUSTER_QUOTAS)
    }

    /// Has the report warn that the usage in a ClusterQuota's status may be old.
    pub fn may_be_stale(&mut self, reason: String) {
        self.staleness = Some(reason);
    }

    /// Sets the number of nodes, which gives a DaemonSet its pods.
    pub fn count_nodes(&mut self, nodes: u64) {
        self.nodes = Some(nodes);
    }
}

/// What would be a warning in a file is the cluster's business.
fn decode(object: Value) -> Option<Manifest> {
    let Header::Object(kind) = header::read(&object).ok()? else {
        return None;
    };
    Decoder::new(object).manifest(&kind, "", None).ok()
}

fn revision_label(workload: &Value) -> Option<(&'static str, String)> {
    if let Some(revision) = workload["status"]["updateRevision"].as_str() {
        return Some(("controller-revision-hash", revision.into()));
    }
    let generation =
        workload["metadata"]["annotations"]["deprecated.daemonset.template.generation"].as_str()?;
    Some(("pod-template-generation", generation.into()))
}

#[cfg(test)]
mod tests {
    use kquota_evaluators::cost::EVALUATORS;
    use serde_json::json;

    use super::*;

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
                decode(object).unwrap().body,
                Body::Evaluated(_) | Body::Pod(_) | Body::Service { .. } | Body::VolumeClaim(_)
            );
            assert!(
                is_charged,
                "Body::decode must ask the evaluator of {kind:?}"
            );
        }
    }
}
