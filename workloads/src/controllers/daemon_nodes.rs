//! A DaemonSet's pods each name one node, so they differ in the pools that they are charged to.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Taint;
use kquota_evaluators::{Footprint, Labels, NodePool};

/// No node has this name, so a pod for it is charged to every pool that it could be in.
pub(super) const UNKNOWN_NODE: &str = "";

/// The nodes of a cluster, as one DaemonSet sees them.
pub(super) struct DaemonNodes {
    /// Those that get a pod. The groups that are in the most pools come first.
    pub groups: Vec<NodeGroup>,
    /// Those with a taint that keeps a new pod off, and lets one stay that is there.
    closed: HashSet<String>,
}

/// The nodes of a DaemonSet that are in the same pools.
pub(super) struct NodeGroup {
    names: HashSet<String>,
    /// As it is made for any of them.
    pub pod: Arc<Footprint>,
}

impl DaemonNodes {
    pub(super) fn of<'n>(
        pod: &Footprint,
        nodes: impl Iterator<Item = (&'n str, &'n Labels, &'n [Taint])>,
        pools: &[&NodePool],
    ) -> Self {
        let mut closed = HashSet::new();
        let mut groups = BTreeMap::new();
        for (name, labels, taints) in nodes {
            let evicts = |taint: &Taint| taint.effect == "NoExecute" && !pod.tolerates(taint);
            if !pod.may_run_on(name, labels) || taints.iter().any(evicts) {
                continue;
            }
            if !is_let_on(pod, labels, taints, pools) {
                closed.insert(name.to_string());
                continue;
            }
            let membership = Vec::from_iter(pools.iter().map(|pool| pool.contains(labels)));
            let pool_count = membership.iter().filter(|is_in| **is_in).count();
            let new = || NodeGroup {
                names: HashSet::new(),
                pod: pod.for_node(name).into(),
            };
            let group = groups
                .entry((Reverse(pool_count), membership))
                .or_insert_with(new);
            group.names.insert(name.to_string());
        }
        Self {
            groups: groups.into_values().collect(),
            closed,
        }
    }

    /// How many get a pod.
    pub(super) fn count(&self) -> u64 {
        self.groups.iter().map(NodeGroup::size).sum()
    }

    /// Whether this pod's node is one of those.
    pub(super) fn want(&self, pod: &Footprint) -> bool {
        self.groups.iter().any(|group| group.has(pod))
    }

    /// Whether its node is not, and the controller leaves it there until a rollout comes to it.
    pub(super) fn put_up_with(&self, pod: &Footprint) -> bool {
        is_on(&self.closed, pod)
    }
}

impl NodeGroup {
    pub(super) fn size(&self) -> u64 {
        self.names.len() as u64
    }

    pub(super) fn has(&self, pod: &Footprint) -> bool {
        is_on(&self.names, pod)
    }
}

fn is_on(nodes: &HashSet<String>, pod: &Footprint) -> bool {
    let mut names = pod.placement.names();
    names.any(|name| nodes.contains(name.as_str()))
}

/// A node has its own taints, and those that its pools name.
fn is_let_on(pod: &Footprint, labels: &Labels, taints: &[Taint], pools: &[&NodePool]) -> bool {
    let mut pools = pools.iter().filter(|pool| pool.contains(labels));
    taints.iter().all(|taint| pod.tolerates(taint))
        && pools.all(|pool| pool.is_tolerated_by(&pod.cost))
}
