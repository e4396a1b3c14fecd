//! Whether an object can land in a pool.

use serde_json::Value;
use smol_str::SmolStr;

use crate::cost::footprint::Traits;
use crate::cost::placement::{Constraints, Placement, Term};
use crate::{Cost, Labels, Nodes};

/// A checked `spec.nodePool`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodePool {
    labels: Labels,
    /// Only those that keep pods out.
    taints: Vec<PoolTaint>,
    denies_unpinned: bool,
}

/// A taint that every node of a pool has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolTaint {
    /// The taint's key.
    pub key: String,
    /// The taint's value. Without one, a toleration of any value counts.
    pub value: Option<String>,
    /// The taint's effect, such as `NoSchedule`.
    pub effect: String,
}

/// Where an object stands to a pool. It is charged unless it is `Outside`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landing {
    /// It is on another node, or can land on none of the pool's.
    Outside,
    /// It is a pod that could land both in the pool and outside it.
    Unpinned,
    /// It may land in the pool, and a `nodeSelector` would make that no clearer.
    Possible,
    /// It is on one of the pool's nodes.
    Bound,
}

/// Where labels and names allow a pod to land.
#[derive(Clone, Copy, Default)]
struct Reach {
    inside: bool,
    outside: bool,
}

impl NodePool {
    /// The pool of the nodes that have all these labels. `denies_unpinned` refuses a pod that could
    /// land both in the pool and outside it.
    pub fn new(labels: Labels, mut taints: Vec<PoolTaint>, denies_unpinned: bool) -> Self {
        taints.retain(|taint| keeps_pods_out(&taint.key, &taint.effect));
        Self {
            labels,
            taints,
            denies_unpinned,
        }
    }

    /// What a node must have to be in it.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// Whether a node with these labels is in it.
    pub fn contains(&self, node: &Labels) -> bool {
        let mut wanted = self.labels.iter();
        wanted.all(|(key, value)| node.get(key) == Some(value))
    }

    pub(crate) fn denies_unpinned(&self) -> bool {
        self.denies_unpinned
    }

    /// Whether both charge the same pods.
    pub(crate) fn selects_like(&self, other: &Self) -> bool {
        self.labels == other.labels && self.taints == other.taints
    }

    /// Where an object of this cost stands, as far as `nodes` can tell.
    pub fn landing(&self, cost: &Cost, placement: &Placement, nodes: &Nodes) -> Landing {
        let node = placement.node.as_ref();
        if let Some(labels) = node.and_then(|name| nodes.labels_of(name)) {
            return if self.contains(labels) {
                Landing::Bound
            } else {
                Landing::Outside
            };
        }
        let has_lost_its_node = placement
            .scheduled_on()
            .is_some_and(|name| nodes.is_gone(name));
        let Traits::Pod(pod) = &cost.traits else {
            // A claim says nothing of the node that its devices will be found on.
            return if has_lost_its_node {
                Landing::Outside
            } else {
                Landing::Possible
            };
        };

        let reach = self.reach(&pod.constraints, placement, nodes);
        // A node that goes away must not raise a charge, so only a pod that can have been nowhere
        // else keeps one.
        if has_lost_its_node {
            let was_inside = reach.inside && !reach.outside;
            return if was_inside {
                Landing::Bound
            } else {
                Landing::Outside
            };
        }
        // Only the scheduler heeds taints, and it never sees a pod that is created with a node.
        let is_kept_out = node.is_none() && !self.is_tolerated(&pod.constraints);
        if is_kept_out || !reach.inside {
            return Landing::Outside;
        }
        if reach.outside && node.is_none() && !names_one_node(&pod.constraints, placement) {
            Landing::Unpinned
        } else {
            Landing::Possible
        }
    }

    /// Whether the taints that all its nodes have let a pod of this cost on.
    pub fn is_tolerated_by(&self, cost: &Cost) -> bool {
        matches!(&cost.traits, Traits::Pod(pod) if self.is_tolerated(&pod.constraints))
    }

    fn is_tolerated(&self, constraints: &Constraints) -> bool {
        self.taints.iter().all(|PoolTaint { key, value, effect }| {
            constraints.tolerates(key, value.as_deref(), effect)
        })
    }

    /// Terms are alternatives, so the pod can land wherever any of them allows.
    fn reach(&self, constraints: &Constraints, placement: &Placement, nodes: &Nodes) -> Reach {
        let mut reach = Reach::default();
        for (name, term) in placement.alternatives(constraints) {
            let mut own = self.reach_by_labels(&constraints.selector, term);
            if let Some(node) = name.and_then(|name| nodes.labels_of(name)) {
                own.inside &= self.contains(node);
                own.outside &= !self.contains(node);
            }
            reach.inside |= own.inside;
            reach.outside |= own.outside;
        }
        reach
    }

    /// Only the pool's own labels are asked about. It may gain a node with any others.
    fn reach_by_labels(&self, selector: &Labels, term: &Term) -> Reach {
        let is_allowed = |(key, value): (&str, &str)| {
            selector.get(key).is_none_or(|own| own == value) && term.allows(key, Some(value))
        };
        let is_demanded = |(key, value): (&str, &str)| {
            selector.get(key) == Some(value) || term.demands(key, value)
        };
        Reach {
            inside: self.labels.iter().all(is_allowed),
            outside: !self.labels.iter().all(is_demanded),
        }
    }

    /// For the author of a pod that is [`Landing::Unpinned`].
    pub(crate) fn advice(&self) -> String {
        let pairs = self.labels.iter();
        let pairs = pairs.map(|(key, value)| format!("{key}: {}", Value::from(value)));
        let keys = self.labels.iter().map(|(key, _)| key);
        format!(
            "the pod could land both in this node pool and outside it: nodeSelector {{{}}} would \
             pin it there, and one with another value of {} would rule the pool out",
            Vec::from_iter(pairs).join(", "),
            Vec::from_iter(keys).join(" or ")
        )
    }
}

/// Whether every term of its affinity names the same node, as those of a DaemonSet's pod do.
fn names_one_node(constraints: &Constraints, placement: &Placement) -> bool {
    let mut names = placement.alternatives(constraints).map(|(name, _)| name);
    let first: Option<&SmolStr> = names.next().flatten();
    first.is_some() && names.all(|name| name == first)
}

/// Whether a pod that does not tolerate such a taint can never be scheduled on its node.
/// Kubernetes' own taints come and go with a node's conditions.
pub(super) fn keeps_pods_out(key: &str, effect: &str) -> bool {
    effect != "PreferNoSchedule" && !key.starts_with("node.kubernetes.io/")
}
