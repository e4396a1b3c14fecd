//! A DaemonSet's pods each name one node, so they differ in the pools that they are charged to.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Taint;
use kquota_evaluators::{Footprint, Labels, NodePool};

/// No node has this name, so a pod for it is charged to every pool that it could be in.
pub(super) const UNKNOWN_NODE: &str = "";

/// The nodes of a DaemonSet that are in the same pools.
pub(super) struct NodeGroup {
    names: HashSet<String>,
    /// As it is made for any of them.
    pub pod: Arc<Footprint>,
}

impl NodeGroup {
    /// Those in the most pools come first.
    pub(super) fn all<'n>(
        pod: &Footprint,
        nodes: impl Iterator<Item = (&'n str, &'n Labels, &'n [Taint])>,
        pools: &[&NodePool],
    ) -> Vec<Self> {
        let mut groups = BTreeMap::new();
        for (name, labels, taints) in nodes {
            if !pod.may_run_on(name, labels) || !is_let_on(pod, labels, taints, pools) {
                continue;
            }
            let membership = Vec::from_iter(pools.iter().map(|pool| pool.contains(labels)));
            let pool_count = membership.iter().filter(|is_in| **is_in).count();
            let new = || Self {
                names: HashSet::new(),
                pod: pod.for_node(name).into(),
            };
            let group = groups
                .entry((Reverse(pool_count), membership))
                .or_insert_with(new);
            group.names.insert(name.to_string());
        }
        groups.into_values().collect()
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
fn is_let_on(pod: &Footprint, labels: &Labels, taints: &[Taint], pools: &[&NodePool]) -> bool {
    let mut pools = pools.iter().filter(|pool| pool.contains(labels));
    taints.iter().all(|taint| pod.tolerates(taint))
        && pools.all(|pool| pool.is_tolerated_by(&pod.cost))
}
