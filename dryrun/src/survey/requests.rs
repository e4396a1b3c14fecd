//! Finds the workloads whose pods a quota on CPU or memory would refuse, however large it is.

use std::collections::{BTreeMap, BTreeSet};

use kquota_evaluators::ResourceName;

use crate::input::Body;
use crate::simulate::{Cluster, Expansion, Owners, Role};

const DEMANDED: [&str; 2] = ["requests.cpu", "requests.memory"];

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
