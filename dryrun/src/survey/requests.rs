//! Finds the workloads whose pods a quota on CPU or memory would refuse, however large it is.

use std::collections::{BTreeMap, BTreeSet};

use kquota_evaluators::{ResourceList, ResourceName};

use crate::input::{Body, Snapshot, StoredObject};
use crate::simulate::{Cluster, Expansion, Owners, Role};

/// The LimitRange that a suggestion gives to a namespace with such workloads.
pub const ZERO_REQUESTS: &str = "kquota-zero-requests";

const DEMANDED: [&str; 2] = ["requests.cpu", "requests.memory"];

/// Takes those LimitRanges out, since they would hide the workloads that they are there for. Returns
/// their defaults by namespace.
pub(super) fn set_aside_zero_defaults(snapshot: &mut Snapshot) -> BTreeMap<String, ResourceList> {
    let mut defaults = BTreeMap::new();
    snapshot
        .stored
        .retain(|StoredObject { manifest, .. }| match &manifest.body {
            Body::Setting(setting)
                if manifest.id.kind == "LimitRange" && manifest.id.name == ZERO_REQUESTS =>
            {
                defaults.insert(
                    manifest.id.namespace().to_owned(),
                    setting.default_requests(),
                );
                false
            }
            _ => true,
        });
    defaults
}

/// The requests that each workload leaves out, after the defaults of its namespace.
pub(super) fn missing(
    expansions: &[&Expansion],
    cluster: &Cluster,
    owners: &Owners,
) -> BTreeMap<String, BTreeSet<ResourceName>> {
    let mut missing = BTreeMap::<_, BTreeSet<_>>::new();
    for expansion in expansions.iter().filter(|it| shows_next_pods(it, cluster)) {
        let manifest = expansion.manifest;
        let workload = owners.furthest(manifest).unwrap_or(manifest.source());
        for name in DEMANDED.map(ResourceName::from) {
            if expansion.objects().any(|object| object.leaves_out(&name)) {
                let subject = format!("{}/{}", workload.kind, workload.name);
                missing.entry(subject).or_default().insert(name);
            }
        }
    }
    missing
}

/// A workload's old revisions make no pods. Its pods show what a webhook adds to its template.
fn shows_next_pods(expansion: &Expansion, cluster: &Cluster) -> bool {
    let manifest = expansion.manifest;
    let record = cluster.record_of(&manifest.id);
    matches!(manifest.body, Body::Pod(_)) || record.is_some_and(|it| it.role != Role::Part)
}
