//! A DaemonSet's pods each name one node, so they differ in the pools that they are charged to.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use kquota_evaluators::{Footprint, Labels};

use super::Environment;

/// No node has this name, so a pod for it is charged to every pool that it could be in.
pub(super) const UNKNOWN_NODE: &str = "";

/// The nodes of a DaemonSet that are in the same pools.
pub(crate) struct NodeGroup {
    names: HashSet<String>,
    /// As it is made for any of them.
    pub pod: Arc<Footprint>,
}

impl NodeGroup {
    /// Those in the most pools come first. `None` unless it is known which nodes there are.
    pub(super) fn all(pod: &Footprint, environment: &Environment) -> Option<Vec<Self>> {
        if !environment.has_all_nodes {
            return None;
        }
        let nodes = environment.labelled_nodes.iter();
        let mut groups = BTreeMap::new();
        for (name, labels) in
            nodes.filter(|(name, labels)| gets_a_pod(name, labels, pod, environment))
        {
            let membership = Vec::from_iter(environment.pools().map(|it| it.contains(labels)));
            let pools = membership.iter().filter(|is_in| **is_in).count();
            let new = || Self {
                names: HashSet::new(),
                pod: pod.for_node(name).into(),
            };
            let group = groups
                .entry((Reverse(pools), membership))
                .or_insert_with(new);
            group.names.insert(name.to_string());
        }
        Some(groups.into_values().collect())
    }

    pub(super) fn size(&self) -> u64 {
        self.names.len() as u64
    }

    pub(super) fn has(&self, pod: &Footprint) -> bool {
        let mut nodes = pod.placement.names();
        nodes.any(|name| self.names.contains(name.as_str()))
    }
}

/// A node has its own taints, and those that its pools name.
fn gets_a_pod(name: &str, labels: &Labels, pod: &Footprint, environment: &Environment) -> bool {
    let taints = environment
        .node_taints
        .get(name)
        .copied()
        .unwrap_or_default();
    let mut pools = environment.pools().filter(|pool| pool.contains(labels));
    pod.may_run_on(name, labels)
        && taints.iter().all(|taint| pod.tolerates(taint))
        && pools.all(|pool| pool.is_tolerated_by(&pod.cost))
}
