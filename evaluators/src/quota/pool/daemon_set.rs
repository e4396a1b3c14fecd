//! The nodes that a DaemonSet makes pods for, and those pods.

use k8s_openapi::api::core::v1::Taint;
use smol_str::SmolStr;

use super::rule::keeps_pods_out;
use crate::cost::footprint::Traits;
use crate::{Footprint, Labels};

impl Footprint {
    /// Whether the pod's `nodeName`, its selector and its affinity allow a node. Taints play no part.
    pub fn may_run_on(&self, name: &str, labels: &Labels) -> bool {
        let Traits::Pod(pod) = &self.cost.traits else {
            return false;
        };
        let is_this = |named: Option<&SmolStr>| named.is_none_or(|named| named == name);
        let mut selector = pod.constraints.selector.iter();
        let mut terms = self.placement.alternatives(&pod.constraints);
        is_this(self.placement.node.as_ref())
            && selector.all(|(key, value)| labels.get(key) == Some(value))
            && terms.any(|(named, term)| is_this(named) && term.matches(labels))
    }

    /// Whether a taint that a node has lets the pod on.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let Traits::Pod(pod) = &self.cost.traits else {
            return false;
        };
        let value = taint.value.as_deref().unwrap_or_default();
        !keeps_pods_out(&taint.key, &taint.effect)
            || pod
                .constraints
                .tolerates(&taint.key, Some(value), &taint.effect)
    }

    /// The pod as a DaemonSet makes it for one node: with an affinity that allows no other.
    #[must_use]
    pub fn for_node(&self, name: &str) -> Self {
        let mut pod = self.clone();
        if let Traits::Pod(traits) = &mut pod.cost.traits {
            let terms = self.placement.alternatives(&traits.constraints);
            pod.placement.named = terms.map(|(_, term)| (name.into(), term.clone())).collect();
            traits.constraints.terms = Some(Vec::new());
        }
        pod
    }
}
